name: auto
ncu_path: ncu
clock_control: none
