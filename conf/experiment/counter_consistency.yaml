# Whether the counters add up, and what a second kernel finds, with ncu's kernel replay beside ours.
questions: [counter_consistency]
grid:
  workload: [read, copy]
  load: [ca]
  loops: [1]
  cache_control: [all, none]
  profiler: [cupti, ncu_kernel_replay]
  footprint: [1MiB, 0.16xL2, 4xL2]
counters: [default, reads]
