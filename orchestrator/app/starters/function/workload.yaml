description: Adds two tensors with PyTorch
function: STARTER.py:set_up
