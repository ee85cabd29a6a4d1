#pragma once

#include <cstdint>

namespace oarlock::cpu {

// A matrix in memory. One of its steps is 1, unless the size that goes with it is.
template <class T>
struct MatrixView {
  MatrixView Transposed() const { return {data, columns, rows, column_step, row_step}; }
  MatrixView Block(int64_t row, int64_t column, int64_t height, int64_t width) const {
    return {data + row * row_step + column * column_step, height, width, row_step, column_step};
  }

  const T* data;
  int64_t rows;
  int64_t columns;
  int64_t row_step = columns;
  int64_t column_step = 1;
};

// Sets the row-major `product` to a * b, or adds that to it. It uses all threads, unless it is
// called from a ParallelFor. Defined for floats, complex numbers and the widened integers.
template <class T>
void Gemm(const MatrixView<T>& a, const MatrixView<T>& b, T* product, bool accumulate = false);

// Adds a * b to the row-major `product`, modulo 2^64. It is Gemm's loop for 64-bit integers.
void AddRingProduct(const MatrixView<uint64_t>& a, const MatrixView<uint64_t>& b,
                    uint64_t* product);

}  // namespace oarlock::cpu
