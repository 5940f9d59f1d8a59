"""CUDA: discover, compile, allocate, launch and time."""
