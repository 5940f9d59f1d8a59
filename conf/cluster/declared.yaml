kind: declared
topology: null  # A saved `nvidia-smi topo -m`.
nodes: 1
# The matrix does not name the GPU. These decide what `2xL2` means and which footprints fit.
gpu: {compute_capability: 90, sms: 132, l2: 50MiB, memory: 80GB}
