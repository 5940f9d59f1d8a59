description: Latency of dependent loads or atomics, one to a 128-byte line
source: chase.cu
kernel: chase
parameters:
  load: {default: ca, values: [ca, cg, nc, volatile]}
  access: {default: load, values: [load, atomic]}
let:
  lines: footprint // 128
  cold: cache_control == 'all'
  # A cold chase stops after one lap, since a second would be warm.
  hops: min(lines, 1024) if cold else 1024
  # Lines touched longer ago than this have left every cache.
  warm_lines: 0 if cold else min(lines, 4 * cache_bytes // 128)
requires:
  - {that: footprint >= 128, reason: chase needs at least 128 bytes}
defines: {LOAD: load, ATOMIC: access == 'atomic'}
buffers:
  chain: {size: footprint}
  clock: {size: 24, aperture: device}
args: [chain, lines, warm_lines, hops, clock]
blocks: 1
threads: 1024
setup: {kernel: link, args: [chain, lines], blocks: sms}
check: {kernel: verify, args: [chain, lines, hops, clock, errors], threads: 1}
self_timed: {buffer: clock, accesses: hops}
expect:
  l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum: warm_lines + hops if access == 'load' else 0
