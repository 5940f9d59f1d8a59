description: One SM's latency to lines in L2 that an SM has just loaded
pattern: chase
source: latency.cu
kernel: latency
parameters:
  sm: {default: 0, min: 0}
  loaded_by: {default: 0, min: 0}
let:
  count: footprint // 128
  jump: coprime(count, 0.618 * count)
  hops: min(1024, (count - 16) // 16 * 16)
requires:
  - {that: hops >= 16 and count < 2 ** 31, reason: sm_latency needs 4 KiB to 256 GiB}
  - {that: "max(sm, loaded_by) < sms", reason: this GPU has no SM of that number}
defines: {PATH: "'cg'", NARROW_LINKS: 0, TEXTURE: 0, CLUSTERED: 0}
buffers:
  chain: {size: footprint}
  trail: {size: 24, aperture: device}
args: [chain, 128, count, jump, 0, hops, false, sm, 0, 0, 0, 0, trail, errors]
blocks: sms
threads: 1024
setup: {kernel: link, args: [chain, 128, count, jump, 0, 0, trail]}
before: {kernel: lap, args: [chain, 128, count, jump, count, loaded_by, 0, errors]}
check: {kernel: has_run, args: [trail, errors], blocks: 1, threads: 1}
self_timed: {buffer: trail, accesses: hops}
expect:
  lts__t_sectors_srcunit_tex_op_read.sum: hops + 16
