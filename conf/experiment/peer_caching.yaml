# Which counters see peer traffic on each kind of link, and which cache holds peer data.
questions: [peer_caching]
grid:
  workload: [read, write, chase]
  topology: [nvlink, pcie]
  aperture: [peer]
  load: [ca, cg]
  footprint: [64KiB, 4MiB, 4xL2]
counters: [default, reads]
