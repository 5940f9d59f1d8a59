source: spin.cu
kernel: spin
parameters: {ns: 5000}
args: [ns]
blocks: 1
threads: 1
