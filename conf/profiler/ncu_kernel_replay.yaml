name: ncu_kernel_replay
ncu_path: ncu
clock_control: none
