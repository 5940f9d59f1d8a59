description: Read bandwidth, with 16 bytes a thread and access
pattern: read
source: read.cu
kernel: read
parameters:
  load: {default: cg, values: [ca, cg, nc, volatile]}
  eviction: {default: normal, values: [first, normal, last]}
  stride: {default: 1, min: 1}
  loops: {default: 1, min: 1, max: 1000000}
let:
  count: cdiv(footprint // 16, stride)
  sectors: (cdiv(count, 2) if stride == 1 else count) * loops
  past_l1: load in ('cg', 'volatile')
  # Loads of one address that overlap are merged on their way to L2, so only those that L1 serves may.
  overlap: not past_l1 and loops > 1 and count <= 16384 * sms
  fits_l1: not past_l1 and footprint <= 0.9 * sms * shared_bytes_per_sm
requires:
  - {that: footprint >= 16, reason: read needs at least 16 bytes}
  - {that: eviction == 'normal' or load != 'volatile', reason: volatile loads take no eviction policy}
  - {that: eviction == 'normal' or compute_capability >= 80, reason: eviction policies need compute capability 8.0}
defines: {LOAD: load, STRIDE: stride, EVICTION: eviction, HINTED: eviction != 'normal'}
buffers:
  data: {size: footprint}
args: [data, count, loops, overlap, errors]
blocks: sms
threads: 1024
setup: {kernel: fill, args: [data, count]}
repeat: loops
# L1 starts every launch empty, and is so fast that it takes thousands of loops for the first to weigh nothing.
repeat_count: max(4096, cdiv(2 ** 32, max(footprint, 512 * sms))) if fits_l1 else sustained_loops
bytes_moved: 16 * count * loops
link_bytes: 16 * count * loops if past_l1 and aperture == 'sysmem' else max(0, 16 * count - cache_bytes) * loops
expect:
  l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum: sectors
  # A negative value predicts nothing: here L1 decides how much reaches L2.
  lts__t_sectors_srcunit_tex_op_read.sum: sectors if past_l1 or loops == 1 else -1
