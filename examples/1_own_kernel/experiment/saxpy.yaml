# cachesweep run --config-dir examples/1_own_kernel experiment=saxpy
grid:
  workload: [saxpy]
  aperture: [device, sysmem]
  block: [128, 512]
  footprint: [1MiB..256MiB]
