# A GPU's whole memory system: every cache and path, TLBs, and latency under load.
questions: [atlas]
grid:  # These points only start it: the search chooses the others from what it has measured.
  workload:  [latency, stream, sm_latency, banks,  loaded_latency, hot_set]
  aperture:  [device,  device, device,     device, device,         device]
  footprint: [4KiB,    32KiB,  34KiB,      4KiB,   1xL2,           1MiB]
  path:      [ca,      shared, cg,         shared, cg,             cg]
  spacing:   [128,     4,      128,        4,      128,            128]
  direction: [read,    read,   read,       read,   read,           read]
  width:     [8,       16,     8,          4,      16,             16]
  zip: [workload, aperture, footprint, path, spacing, direction, width]
refine: true
counters: [atlas]
