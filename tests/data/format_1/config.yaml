name: null
questions: [hierarchy]
grid:
  workload: [read, chase]
  topology: [single]
  aperture: [device, peer]
  cache_control: [none]
  footprint: [8MiB, 256MiB]
  load: cg
refine: true
counters: [default]
peer_counters: [peer]
timing: {noise_pct: 0.5, budget_ms: 10, min_samples: 4, timeout_s: 60}
output_dir: ./sweeps
profiler: {name: auto, ncu_path: ncu, clock_control: none}
cluster: {kind: auto}
tracking: {enabled: false}
