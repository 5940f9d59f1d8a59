description: Write bandwidth, with 16 bytes a thread and access
pattern: write
source: write.cu
kernel: write
parameters:
  stride: {default: 1, min: 1}
  loops: {default: 1, min: 1, max: 1000000}
let:
  count: cdiv(footprint // 16, stride)
  # Where L2 takes every store. In a shorter buffer, an SM would meet its own stores again too soon.
  stays_in_l2: aperture == 'device' and count >= 4096 and footprint <= l2_bytes // 4
requires:
  - {that: footprint >= 16, reason: write needs at least 16 bytes}
defines: {STRIDE: stride}
buffers:
  data: {size: footprint}
args: [data, count, loops, stays_in_l2 and loops > 1]
blocks: sms
threads: 1024
setup: {kernel: clear, args: [data, count]}
check: {kernel: verify, args: [data, count, errors]}
repeat: loops
repeat_when: count > 32  # One request has no rate to sustain, and is there to be counted.
repeat_count: max(sustained_loops, cdiv(2 ** 28, footprint)) if stays_in_l2 else sustained_loops
bytes_moved: 16 * count * loops
link_bytes: 16 * count * loops if aperture == 'sysmem' else max(0, 16 * count - cache_bytes) * loops
expect:
  lts__t_sectors_srcunit_tex_op_write.sum: (cdiv(count, 2) if stride == 1 else count) * loops
