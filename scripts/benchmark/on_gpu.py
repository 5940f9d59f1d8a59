"""The suites that need a GPU."""

import time
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
from stopwatch import HERE, Timed, ours, report, timed

import cachesweep


def grid(points: int) -> list[str]:
    return ["cluster=local", "grid.workload=read", "grid.load=cg", f"grid.footprint=64KiB..256MiB:{points}"]


def sweep(points: int, scratch: Path, *overrides: str) -> Timed:
    return ours(f"cachesweep, {points} points {' '.join(overrides)}", ["run", *grid(points), *overrides], scratch)


def against_nsight_python(scratch: Path) -> None:
    if not find_spec("nsight"):
        raise SystemExit("This suite needs nsight-python: pip install '.[peers]'")
    sweep(2, scratch, "name=first-run-fills-the-caches")
    theirs = {}
    for points in (100, 1000):
        theirs[points] = timed(
            f"nsight-python, {points} points", [HERE / "peer_nsight.py", *grid(points)], scratch
        ).seconds
        report("faster", f"{theirs[points] / sweep(points, scratch).seconds:.1f}x")
    for override in ("grid.cache_control=all", "profiler=ncu"):
        report("faster", f"{theirs[1000] / sweep(1000, scratch, override).seconds:.2f}x")
    report("ncu, each further point", f"{1000 * (theirs[1000] - theirs[100]) / 900:.1f} ms")


def counter_cost(scratch: Path) -> None:
    """Inside the worker: the flush, the priming launch, every pass and the decoding."""
    from peer_nsight import trials_for

    from orchestrator.measure.counting import Counting

    for control in ("none", "all"):
        job, trials = trials_for([*grid(1000), f"grid.cache_control={control}"])
        counting, seconds = Counting(trials[0].workspace), []
        for some in (trials[:1], trials[::10], trials):
            start = time.perf_counter()
            counting.count(job, some, lambda _: None)
            seconds.append(time.perf_counter() - start)
        report(f"CUPTI, cache_control={control}", f"{(seconds[2] - seconds[1]) / 0.9:.2f} ms each further point")
        report("  100 points", f"{seconds[1]:.2f} s")


def growth(scratch: Path) -> None:
    report("10,000 points over 1,000", f"{sweep(10_000, scratch).seconds / sweep(1000, scratch).seconds:.1f}x")


def hardware_limits(scratch: Path) -> None:
    hierarchy = ours("the default sweep", ["run", "cluster=local"], scratch)
    print((hierarchy.cwd / "output").read_text())
    wide = ["grid.workload=[read,write,copy]", "grid.load=[ca,cg]", "grid.aperture=[device,sysmem]"]
    rows = cachesweep.load(sweep(2, scratch, *wide, "grid.footprint=[16MiB,256MiB]").sweep)
    print(rows[["workload", "load", "aperture", "footprint", "bandwidth_gbps", "l1_hit_pct"]].to_string(index=False))
    for control, points in (("none", 1000), ("all", 200)):
        runs = (cachesweep.load(sweep(points, scratch, f"grid.cache_control={control}").sweep) for _ in range(2))
        both = pd.merge(*runs, on="footprint")
        close = (both.bandwidth_gbps_x / both.bandwidth_gbps_y - 1).abs() <= 0.02
        large = close[both.footprint >= 4 * 2**20]
        report("two runs within 2%", f"{close.mean():.1%} of points; {large.mean():.1%} from 4 MiB up")
