import sys

import torch

size = int(sys.argv[1])
left, right = (torch.randn(size, size, device="cuda") for _ in range(2))
with torch.cuda.nvtx.range("step"):
    (left @ right).relu_()
torch.cuda.synchronize()
