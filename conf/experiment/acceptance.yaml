# PASS or FAIL for each node.
questions: [acceptance]
profiler: none
vitals: true
grid:  # Each column of the lists is one figure.
  workload:  [read,   write,  read,    chase,   chase,  chase,  transfer, transfer, transfer, transfer,  transfer,  transfer,    transfer,    transfer,   transfer]
  topology:  [each,   each,   each,    each,    each,   each,   each,     each,     each,     all_pairs, all_pairs, all_to_host, all_to_host, all_to_one, one_to_all]
  aperture:  [device, device, device,  device,  device, sysmem, sysmem,   sysmem,   sysmem,   peer,      peer,      sysmem,      sysmem,      peer,       peer]
  footprint: [8xL2,   8xL2,   0.25xL2, 0.25xL2, 8xL2,   2MiB,   256MiB,   256MiB,   256MiB,   256MiB,    256MiB,    256MiB,      256MiB,      256MiB,     256MiB]
  engine:    [sm,     sm,     sm,      sm,      sm,     sm,     copy,     copy,     copy,     sm,        copy,      copy,        copy,        copy,       copy]
  direction: [read,   write,  read,    read,    read,   read,   read,     write,    both,     read,      write,     read,        write,       write,      write]
  load: [cg]
  zip: [workload, topology, aperture, footprint, engine, direction]
