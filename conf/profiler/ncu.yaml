name: ncu
ncu_path: ncu
clock_control: none
