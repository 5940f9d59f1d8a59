name: cupti
ncu_path: ncu
clock_control: none
