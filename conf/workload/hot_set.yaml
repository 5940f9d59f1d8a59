description: Reads a hot set again after a stream of `passing` times L2's size has gone through L2
pattern: read
source: hot_set.cu
kernel: read
parameters:
  eviction: {default: last, values: [first, normal, last]}
  passing: {default: 4.0, min: 0}
let:
  count: footprint // 16
  passing_count: int(passing * l2_bytes) // 16
requires:
  - {that: footprint >= 16, reason: hot_set needs at least 16 bytes}
  - {that: eviction == 'normal' or compute_capability >= 80, reason: eviction policies need compute capability 8.0}
defines: {LOAD: "'cg'", STRIDE: 1, EVICTION: eviction, HINTED: eviction != 'normal'}
buffers:
  hot: {size: footprint}
  stream: {size: 16 * passing_count, aperture: device}
args: [hot, count, 1, false, errors]
blocks: sms
threads: 1024
setup: {kernel: fill, args: [hot, count]}
before:
  - {kernel: read}
  - {kernel: pass, args: [stream, passing_count, null], blocks: 2 * sms}
bytes_moved: 16 * count
expect:
  lts__t_sectors_srcunit_tex_op_read.sum: cdiv(count, 2)
