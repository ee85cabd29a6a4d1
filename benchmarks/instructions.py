"""Holds every side to one instruction set, and measures what the CPU can do with it."""

from __future__ import annotations

import os
import subprocess
import tempfile
from pathlib import Path

_OUR_TARGET = "BENCHMARK_VECTOR_TARGET"
_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    _OUR_TARGET: "AVX2",
}

# Twelve independent multiply-adds hide their latency. It prints its best rate of five.
_PEAK = """
#include <chrono>
#include <cstdio>
#ifdef __AVX512F__
using Vector = float __attribute__((vector_size(64)));
#else
using Vector = float __attribute__((vector_size(32)));
#endif
int main(int count, char**) {
  double best = 0;
  for (int trial = 0; trial < 5; ++trial) {
    const Vector half = Vector{} + 0.5F / count;
    Vector sums[12];
    for (int i = 0; i < 12; ++i) sums[i] = half * float(i);
    const auto start = std::chrono::steady_clock::now();
    for (long k = 0; k < 30000000; ++k) {
      _Pragma("GCC unroll 12") for (int i = 0; i < 12; ++i) sums[i] = sums[i] * half + half;
    }
    for (const Vector sum : sums) asm volatile("" : : "x"(sum) : "memory");
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    const double rate = 30000000.0 * 12 * 2 * sizeof(Vector) / sizeof(float) / took.count();
    if (rate > best) best = rate;
  }
  std::printf("%f", best);
}
"""


def limit_to_avx2() -> None:
    """For the processes that start from now on."""
    os.environ.update(_AVX2)


def our_target() -> str:
    """Empty for the best."""
    return os.environ.get(_OUR_TARGET, "")


def has_bfloat16() -> bool:
    return not our_target() and "avx512_bf16" in Path("/proc/cpuinfo").read_text()


def peak_rate(threads: int) -> float:
    """Operations of float32 in a second, with all the threads busy."""
    with tempfile.TemporaryDirectory() as folder:
        target = "-march=haswell" if our_target() else "-march=native"
        compiler = [os.environ.get("CXX", "c++"), "-O2", "-ffp-contract=fast", target]
        subprocess.run(
            [*compiler, "-xc++", "-", "-o", f"{folder}/peak"], input=_PEAK, text=True, check=True
        )
        runs = [subprocess.Popen(f"{folder}/peak", stdout=subprocess.PIPE) for _ in range(threads)]
        return sum(float(run.communicate()[0]) for run in runs)
