// The matrix product modulo 2^64, which no BLAS has.
#include <algorithm>

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/panels.h"
#include "platform/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/ring_matmul.cc"
#include "kernels/cpu/for_each_target.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Matrix = MatrixView<uint64_t>;
using Lanes = hn::ScalableTag<uint64_t>;

constexpr int64_t kLanes = hn::MaxLanes(Lanes{});
// A tile's sums stay in registers, and a panel of B in the first-level cache.
constexpr int64_t kRows = 4;
constexpr int64_t kVectors = 2;
constexpr int64_t kWidth = kVectors * kLanes;
constexpr int64_t kDepth = 128;
constexpr int64_t kRowsOfTask = 128;

// The first kRows rows of `a` times the panel. Where there are fewer, the last one is repeated.
HWY_INLINE void MultiplyTile(const Matrix& a, const uint64_t* panel, uint64_t* tile) {
  const Lanes lanes;
  const uint64_t* rows[kRows];
  hn::Vec<Lanes> sums[kRows * kVectors];
  for (int64_t i = 0; i < kRows; ++i) rows[i] = a.data + std::min(i, a.rows - 1) * a.row_step;
  OARLOCK_UNROLL
  for (auto& sum : sums) sum = hn::Zero(lanes);
  for (int64_t k = 0; k < a.columns; ++k) {
    OARLOCK_UNROLL
    for (int64_t i = 0; i < kRows * kVectors; ++i) {
      const auto factor = hn::Set(lanes, rows[i / kVectors][k * a.column_step]);
      const auto terms = hn::Load(lanes, panel + k * kWidth + i % kVectors * kLanes);
      sums[i] = hn::Add(sums[i], hn::Mul(factor, terms));
    }
  }
  OARLOCK_UNROLL
  for (int64_t i = 0; i < kRows * kVectors; ++i) hn::Store(sums[i], lanes, tile + i * kLanes);
}

// `b` has up to kWidth columns.
void AddStrip(const Matrix& a, const Matrix& b, uint64_t* c, int64_t row_step,
              int64_t column_step) {
  HWY_ALIGN uint64_t panel[kDepth * kWidth];
  HWY_ALIGN uint64_t tile[kRows * kWidth];
  for (int64_t start = 0; start < b.rows; start += kDepth) {
    const int64_t depth = std::min(kDepth, b.rows - start);
    for (int64_t k = 0; k < depth; ++k) {
      const uint64_t* from = b.data + (start + k) * b.row_step;
      for (int64_t j = 0; j < kWidth; ++j)
        panel[k * kWidth + j] = j < b.columns ? from[j * b.column_step] : 0;
    }
    for (int64_t row = 0; row < a.rows; row += kRows) {
      const int64_t height = std::min(kRows, a.rows - row);
      MultiplyTile(a.Block(row, start, height, depth), panel, tile);
      for (int64_t i = 0; i < height; ++i) {
        for (int64_t j = 0; j < b.columns; ++j)
          c[(row + i) * row_step + j * column_step] += tile[i * kWidth + j];
      }
    }
  }
}

void AddProduct(const Matrix& left, const Matrix& right, uint64_t* c) {
  // A narrow result would leave lanes idle.
  const bool is_swapped = right.columns < kLanes && left.rows > right.columns;
  const Matrix a = is_swapped ? right.Transposed() : left;
  const Matrix b = is_swapped ? left.Transposed() : right;
  const int64_t row_step = is_swapped ? 1 : right.columns;
  const int64_t column_step = is_swapped ? right.columns : 1;
  const int64_t strips = CeilDiv(b.columns, kWidth);
  const int64_t grain = GrainFor(std::min(a.rows, kRowsOfTask) * a.columns);
  ParallelFor(CeilDiv(a.rows, kRowsOfTask) * strips, grain, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t row = task / strips * kRowsOfTask;
      const int64_t column = task % strips * kWidth;
      AddStrip(a.Block(row, 0, std::min(kRowsOfTask, a.rows - row), a.columns),
               b.Block(0, column, b.rows, std::min(kWidth, b.columns - column)),
               c + row * row_step + column * column_step, row_step, column_step);
    }
  });
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::cpu {

HWY_EXPORT(AddProduct);

void AddRingProduct(const MatrixView<uint64_t>& a, const MatrixView<uint64_t>& b,
                    uint64_t* product) {
  if (a.columns > 0) HWY_DYNAMIC_DISPATCH(AddProduct)(a, b, product);
}

}  // namespace oarlock::cpu
#endif
