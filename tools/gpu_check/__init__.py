"""`./dev gpu-check`. It runs without `.venv` or a network, so it uses the standard library."""
