source: faulty.cu
kernel: faulty
parameters:
  mode: {default: good, values: [good, out_of_bounds, hang, wrong]}
defines: {MODE: mode}
buffers:
  data: {size: footprint}
args: [data, footprint // 4]
blocks: cdiv(footprint, 1024)
threads: 256
check: {kernel: verify, args: [data, errors], blocks: 1, threads: 1}
bytes_moved: footprint
