"""What `./dev bench` measures. docs/benchmarks.md has the methods and the figures."""
