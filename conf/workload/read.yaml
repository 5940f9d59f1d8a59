description: Read bandwidth, with 16 bytes a thread and access
source: read.cu
kernel: read
parameters:
  load: {default: cg, values: [ca, cg, nc, volatile]}
  eviction: {default: normal, values: [first, normal, last]}
  stride: {default: 1, min: 1}
  # L1 does not outlive a launch, so loads that it keeps need several loops to show it.
  loops: {default: 1, default_from: "16 if load in ('ca', 'nc') and cache_control == 'none' else 1", min: 1, max: 1000000}
let:
  count: cdiv(footprint // 16, stride)
  sectors: (cdiv(count, 2) if stride == 1 else count) * loops
  past_l1: load in ('cg', 'volatile')
  # Overlapping loads are merged on their way to L2, so those that pass L1 overlap only when not counted.
  overlap: steady and count <= 4096 * sms if past_l1 else loops > 1 and count <= 16384 * sms
  # SMs that share a row would be merged too, unless L1 serves them.
  evenly: steady and (count >= 32 * sms or not past_l1)
requires:
  - {that: footprint >= 16, reason: read needs at least 16 bytes}
  - {that: eviction == 'normal' or load != 'volatile', reason: volatile loads take no eviction policy}
  - {that: eviction == 'normal' or compute_capability >= 80, reason: eviction policies need compute capability 8.0}
defines: {LOAD: load, STRIDE: stride, EVICTION: eviction, HINTED: eviction != 'normal'}
buffers:
  data: {size: footprint}
args: [data, count, loops, overlap, evenly, checking, errors]
blocks: sms
threads: 1024
setup: {kernel: fill, args: [data, count]}
check: {kernel: verify, args: [count, loops, overlap, errors]}
repeat: loops
repeat_when: past_l1 or loops > 1
bytes_moved: 16 * count * loops
link_bytes: 16 * count * loops if past_l1 and aperture == 'sysmem' else max(0, 16 * count - cache_bytes) * loops
expect:
  l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum: sectors
  # A negative value predicts nothing: here L1 decides how much reaches L2.
  lts__t_sectors_srcunit_tex_op_read.sum: sectors if past_l1 or loops == 1 else -1
