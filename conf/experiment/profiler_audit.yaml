# The same points through CUPTI and through ncu.
questions: [profiler_audit]
grid:
  workload: [read, write]
  aperture: [device, sysmem]
  cache_control: [all, none]
  profiler: [cupti, ncu]
  footprint: [64KiB, 1MiB, 0.16xL2, 4xL2]
