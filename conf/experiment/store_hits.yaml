# Store hits against DRAM write-back as the footprint passes L2, and what "% of peak" is a percentage of.
questions: [store_hits]
grid:
  workload: [write]
  cache_control: [all]
  footprint: [0.02xL2, 0.1xL2, 0.25xL2, 0.5xL2, 0.75xL2, 1xL2, 1.5xL2, 2xL2, 4xL2, 8xL2]
counters: [default, stores, peaks]
