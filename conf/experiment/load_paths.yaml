# Which caches serve each load operator, and which counters see each L2 eviction policy.
questions: [load_paths]
grid:
  workload: [read]
  load: [ca, cg, nc, volatile]
  eviction: [normal, first, last]
  footprint: [1MiB, 4MiB, 1.25xL2, 4xL2]
  exclude:
    - {load: [ca, nc, volatile], eviction: [first, last]}
counters: [default, reads, eviction]
