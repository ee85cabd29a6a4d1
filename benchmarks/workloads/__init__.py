"""Five training workloads, each written for oarlock, PyTorch and PaddlePaddle."""
