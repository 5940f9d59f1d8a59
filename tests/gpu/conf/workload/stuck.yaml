command: [python3, -c, "import time, torch; torch.ones(8, device='cuda'); torch.cuda.synchronize(); time.sleep(600)"]
time_limit_s: 12
