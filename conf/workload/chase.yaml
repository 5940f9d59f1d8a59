description: Latency of dependent loads or atomics, one to a 128-byte line
pattern: chase
source: chase.cu
kernel: chase
parameters:
  load: {default: ca, values: [ca, cg, nc, volatile]}
  access: {default: load, values: [load, atomic]}
let:
  lines: footprint // 128
  cold: cache_control == 'all'
  # L1 starts every launch empty, so the launch fills it first. Many laps keep that a small part of its loads.
  l1_lines: lines if not cold and access == 'load' and load in ('ca', 'nc') and footprint < 2 ** 20 else 0
  laps: max(24, cdiv(1024, lines)) if footprint <= 2 ** 18 else 4
  # A cold chase stops after one lap, since a second would be warm.
  hops: min(lines, 1024) if cold else laps * lines if l1_lines else 1024
  # Lines touched longer ago than this have left every cache.
  warm_lines: min(2 * lines, 4 * cache_bytes // 128)
requires:
  - {that: footprint >= 128, reason: chase needs at least 128 bytes}
defines: {LOAD: load, ATOMIC: access == 'atomic'}
buffers:
  chain: {size: footprint}
  trail: {size: 24, aperture: device}
args: [chain, lines, l1_lines, hops, trail]
blocks: 1
threads: 1024
setup: {kernel: link, args: [chain, lines, trail], blocks: sms}
warm_up: {kernel: lap, args: [chain, lines, warm_lines, errors]}
check: {kernel: verify, args: [chain, lines, hops, trail, errors], threads: 1}
self_timed: {buffer: trail, accesses: hops}
expect:
  # One more load finds where the last launch stopped.
  l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum: 1 + (l1_lines + hops if access == 'load' else 0)
