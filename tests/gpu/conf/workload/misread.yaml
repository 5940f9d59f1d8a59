# The built-in read, but with nothing in its buffer, or claiming four times its bytes.
source: read.cu
kernel: read
parameters:
  fault: {default: unfilled, values: [unfilled, overclaims]}
let:
  count: footprint // 16
defines: {LOAD: "'cg'", STRIDE: 1, HINTED: 0}
buffers:
  data: {size: footprint}
args: [data, count, 1, false, errors]
blocks: sms
threads: 1024
setup: {kernel: fill, args: [data, count if fault == 'overclaims' else 0]}
bytes_moved: 4 * footprint
link_bytes: 4 * footprint
