defaults:
  - _self_
  - profiler: auto
  - cluster: auto
  - tracking: mlflow
  - experiment@_global_: hierarchy

name: null  # The experiment's name, unless given.
tags: {}  # Your own labels for the sweep, as in tags.commit=4f2a9c.
questions: []

grid:
  workload: [read]
  topology: [single]
  aperture: null  # Peer memory for a topology of several GPUs, sysmem for all_to_host, else device memory.
  cache_control: [none]
  footprint: null
refine: false
vitals: false  # Adds NVML's readings of ECC, links and throttling to the rows of single GPUs.

counters: [default]
peer_counters: [peer]  # Added at points that use peer memory.

timing:
  noise_pct: 0.5
  budget_ms: 10
  min_samples: 5
  timeout_s: 60

expect:  # What the cluster should have.
  nodes: null  # How many, or a list of host names.
  gpus_per_node: null
  baseline: null  # A saved acceptance sweep, whose figures it should reach.

output_dir: ./sweeps
