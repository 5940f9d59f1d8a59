# Each cache level's size, latency and bandwidth.
questions: [hierarchy]
grid:
  workload: [chase, read]
  load: [ca, cg]
  footprint: [16KiB..1MiB:13, 1MiB..256MiB:25]
refine: true
