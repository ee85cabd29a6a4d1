from gpu_support import NAME

# Without a GPU, test_simulator.py runs these in a process that has the simulator.
collect_ignore = [] if NAME else ["on_device"]
