name: none
ncu_path: ncu
clock_control: none
