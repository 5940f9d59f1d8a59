description: Copies one half of the footprint, in the aperture, to the other half, in `destination`
source: copy.cu
kernel: copy
parameters:
  destination: {default: device, values: [device, sysmem, peer]}
  loops: {default: 1, min: 1, max: 1000000}
let:
  count: footprint // 32
  sectors: cdiv(count, 2) * loops
requires:
  - {that: footprint >= 32, reason: copy needs at least 32 bytes}
buffers:
  source: {size: 16 * count}
  target: {size: 16 * count, aperture: destination}
args: [source, target, count, loops, steady and destination != 'device']
blocks: sms
threads: 1024
setup: {kernel: fill, args: [source, target, count]}
check: {kernel: verify, args: [target, count, errors]}
repeat: loops
bytes_moved: 32 * count * loops
link_bytes: max(0, 16 * count - cache_bytes) * loops
expect:
  lts__t_sectors_srcunit_tex_op_read.sum: sectors
  lts__t_sectors_srcunit_tex_op_write.sum: sectors
