"""Runs a sweep, loads its results and explains a profiler's metric. With no GPU it uses the recording."""

import cachesweep

sweep = cachesweep.run("grid.workload=read", "grid.load=cg", "grid.footprint=[8MiB,256MiB]", quiet=True)
print(sweep.findings[0].summary)

results = cachesweep.load(sweep.path)
print(results[["footprint", "source", "bandwidth_gbps", "l2_hit_pct"]])

# `explain` takes an .ncu-rep, CSV or text file in the same way.
print(cachesweep.explain("l2_tex_read_hit_rate").to_json())
