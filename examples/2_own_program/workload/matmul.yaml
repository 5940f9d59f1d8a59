# cachesweep run --config-dir examples/2_own_program grid.workload=matmul grid.size=[1024,4096] grid.cache_control=all
command: [python3, "{files}/matmul.py", "{size}"]
files: [matmul.py]  # Travels to each node, into the folder {files}.
parameters:
  size: 2048
nvtx_include: step/
time_limit_s: 120
