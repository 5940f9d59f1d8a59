description: Atomic throughput, with one 32-bit atomic on each 32-byte sector
pattern: atomic
source: atomic.cu
kernel: atomic
parameters:
  op: {default: add, values: [add, cas, red]}
  loops: {default: 1, min: 1, max: 1000000}
let:
  count: footprint // 32
requires:
  - {that: footprint >= 32, reason: atomic needs at least 32 bytes}
defines: {OP: op}
buffers:
  words: {size: footprint}
args: [words, count, loops, errors]
blocks: sms
threads: 1024
setup: {kernel: fill, args: [words, count]}
check: {kernel: verify, args: [words, count, loops, errors]}
repeat: loops
repeat_count: sustained_loops
bytes_moved: 4 * count * loops
expect:
  lts__t_sectors_srcunit_tex.sum: count * loops
