#pragma once

#include <cstdint>

#include "kernels/cpu/gemm.h"

// Matrix products of float32 on one thread, for kernels that keep their operands in the cache.
// Unlike a BLAS call, one copies nothing and costs a few cycles to start.
namespace oarlock::cpu {

// The widest vector of any target, in floats.
inline constexpr int64_t kWidestPack = 16;

constexpr int64_t CeilDiv(int64_t count, int64_t size) { return (count + size - 1) / size; }
constexpr int64_t Padded(int64_t columns) { return CeilDiv(columns, kWidestPack) * kWidestPack; }

// C = A B + bias, or C += A B.
struct Product {
  MatrixView<float> a;  // With any steps.
  const float* b;       // Its rows are read up to Padded(columns).
  int64_t b_step;
  int64_t columns;
  float* c;
  int64_t c_step;
  bool accumulate = false;
  const float* bias = nullptr;
};

// The loops of one instruction set.
struct PanelLoops {
  static const PanelLoops& Best();

  // Cuts a matrix into panels of `width` columns, each contiguous and padded with zeros. They take
  // rows * Padded(columns) floats.
  void Pack(const MatrixView<float>& matrix, float* panels) const;
  // With `b` as Pack left it. `b_step` is not read.
  void MultiplyPacked(const Product& product) const;

  int64_t width;
  void (*multiply)(const Product&);
  // To rows that are `step` apart. It writes just the matrix's columns.
  void (*copy)(const MatrixView<float>& from, float* to, int64_t step);
};

}  // namespace oarlock::cpu
