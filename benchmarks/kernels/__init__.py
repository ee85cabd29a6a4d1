"""Single kernels, forward and backward, in oarlock and in PyTorch."""
