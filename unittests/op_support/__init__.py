"""What the tests of operators and kernels share: a class factory and NumPy references."""
