description: Copies one half of the footprint, in the aperture, to the other half, in `destination`
pattern: copy
source: copy.cu
kernel: copy
parameters:
  destination: {default: device, values: [device, sysmem, peer]}
  loops: {default: 1, min: 1, max: 1000000}
let:
  count: footprint // 32
  sectors: cdiv(count, 2) * loops
  uncached: max(0, 16 * count - cache_bytes) * loops
requires:
  - {that: footprint >= 32, reason: copy needs at least 32 bytes}
buffers:
  source: {size: 16 * count}
  target: {size: 16 * count, aperture: destination}
args: [source, target, count, loops, not aperture == destination == 'device']
blocks: sms
threads: 1024
setup: {kernel: fill, args: [source, target, count]}
check: {kernel: verify, args: [target, count, errors]}
repeat: loops
repeat_count: sustained_loops
bytes_moved: 32 * count * loops
link_bytes:
  source: 16 * count * loops if aperture == 'sysmem' else uncached
  target: 16 * count * loops if destination == 'sysmem' else uncached
expect:
  lts__t_sectors_srcunit_tex_op_read.sum: sectors
  lts__t_sectors_srcunit_tex_op_write.sum: sectors
