# Whether pinned host memory is cached in L1 or L2, and what its atomics and writes count as.
questions: [sysmem_caching]
grid:
  workload: [read, chase, atomic, write]
  aperture: [device, sysmem]
  load: [ca, cg, nc, volatile]
  access: [load, atomic]
  footprint: [128, 64KiB, 4MiB]  # 128 bytes are 32 floats: one request of four sectors.
  exclude:
    - {workload: [read, chase, atomic], footprint: 128}
    - {workload: chase, load: [nc, volatile]}
    - {access: atomic, load: ca}
    - {workload: atomic, footprint: 4MiB}
counters: [default, reads, stores, atomics, sysmem]
