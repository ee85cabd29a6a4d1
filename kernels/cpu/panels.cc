#include "kernels/cpu/panels.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/panels.cc"
#include "kernels/cpu/for_each_target.h"
// Once for each target.
#include <hwy/cache_control.h>
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

#include "kernels/cpu/lanes.inc"

using Vector = hn::Vec<FloatTag>;
constexpr int64_t kLanes = kWidth<float>;
// The sums of a tile stay in registers, beside a row of B and an element of A.
constexpr int64_t kSums = HWY_TARGET <= HWY_AVX3 ? 24 : 12;
constexpr int64_t kMostVectors = kSums / 6;

template <int kRows, int kVectors>
HWY_INLINE void MultiplyTile(const Product& p, int64_t row, int64_t column) {
  const int64_t row_step = p.a.row_step;
  const int64_t depth_step = p.a.column_step;
  const int64_t b_step = p.b_step;
  const int64_t c_step = p.c_step;
  const float* a = p.a.data + row * row_step;
  const float* b = p.b + column;
  float* c = p.c + row * c_step + column;
  Vector sums[kRows][kVectors];
  OARLOCK_UNROLL for (int i = 0; i < kRows; ++i) {
    OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) {
      sums[i][j] = hn::Zero(FloatTag());
      hwy::Prefetch(c + i * c_step + j * kLanes);
    }
  }
  for (int64_t k = p.a.columns; k > 0; --k, a += depth_step, b += b_step) {
    Vector terms[kVectors];
    OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) {
      terms[j] = hn::LoadU(FloatTag(), b + j * kLanes);
    }
    OARLOCK_UNROLL for (int i = 0; i < kRows; ++i) {
      const Vector factor = hn::Set(FloatTag(), a[i * row_step]);
      OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) {
        sums[i][j] = hn::MulAdd(factor, terms[j], sums[i][j]);
      }
    }
  }
  const int64_t last = std::min(kLanes, p.columns - column - (kVectors - 1) * kLanes);
  const float* addend = p.accumulate ? c : p.bias != nullptr ? p.bias + column : nullptr;
  const int64_t addend_step = p.accumulate ? c_step : 0;
  OARLOCK_UNROLL for (int i = 0; i < kRows; ++i) {
    OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) {
      const int64_t count = j + 1 < kVectors ? kLanes : last;
      Lanes sum = sums[i][j];
      if (addend != nullptr) sum = sum + Load(addend + i * addend_step + j * kLanes, count);
      Store(sum, c + i * c_step + j * kLanes, count);
    }
  }
}

template <int kVectors>
HWY_NOINLINE void MultiplyStrip(const Product& p, int64_t column) {
  // More rows would run out of registers for their addresses.
  constexpr int kRows = std::min<int64_t>(kSums / kVectors, 8);
  const int64_t rows = p.a.rows;
  int64_t row = 0;
  // Two tiles of four rows are faster than one of six and one of two.
  for (; row + kRows <= rows && (kRows != 6 || rows - row != 8); row += kRows)
    MultiplyTile<kRows, kVectors>(p, row, column);
  for (; row + 4 <= rows; row += 4) MultiplyTile<4, kVectors>(p, row, column);
  for (; row + 2 <= rows; row += 2) MultiplyTile<2, kVectors>(p, row, column);
  if (row < rows) MultiplyTile<1, kVectors>(p, row, column);
}

void Multiply(const Product& p) {
  for (int64_t column = 0; column < p.columns;) {
    const int64_t left = CeilDiv(p.columns - column, kLanes);
    // A last strip of one vector is slow, so three go together.
    const int64_t vectors = left == 3 || left == 5 ? 3 : std::min(left, kMostVectors);
    if (vectors == 1) MultiplyStrip<1>(p, column);
    if (vectors == 2) MultiplyStrip<2>(p, column);
    if (vectors == 3) MultiplyStrip<3>(p, column);
    if constexpr (kMostVectors == 4) {
      if (vectors == 4) MultiplyStrip<4>(p, column);
    }
    column += vectors * kLanes;
  }
}

HWY_INLINE void TransposeSquare(const float* from, int64_t from_step, float* to, int64_t to_step) {
  Vector rows[kLanes];
  OARLOCK_UNROLL for (int i = 0; i < kLanes; ++i) {
    rows[i] = hn::LoadU(FloatTag(), from + i * from_step);
    // There are more streams than the processor follows by itself.
    __builtin_prefetch(from + i * from_step + 2 * kWidestPack, 0, 2);
  }
  OARLOCK_UNROLL for (int round = 1; round < kLanes; round *= 2) {
    Vector mixed[kLanes];
    OARLOCK_UNROLL for (int64_t i = 0; i < kLanes / 2; ++i) {
      mixed[2 * i] = hn::InterleaveWholeLower(FloatTag(), rows[i], rows[i + kLanes / 2]);
      mixed[2 * i + 1] = hn::InterleaveWholeUpper(FloatTag(), rows[i], rows[i + kLanes / 2]);
    }
    OARLOCK_UNROLL for (int i = 0; i < kLanes; ++i) rows[i] = mixed[i];
  }
  OARLOCK_UNROLL for (int i = 0; i < kLanes; ++i) {
    hn::StoreU(rows[i], FloatTag(), to + i * to_step);
  }
}

void Copy(const MatrixView<float>& view, float* to, int64_t step) {
  const MatrixView<float> from = view;
  if (from.column_step == 1 && from.columns >= kLanes) {
    // The last vector overlaps the one before, since masked stores are slow with AMD's AVX2.
    const int64_t last = from.columns - kLanes;
    for (int64_t i = 0; i < from.rows; ++i) {
      const float* row = from.data + i * from.row_step;
      for (int64_t j = 0; j < last; j += kLanes)
        Store(Load(row + j, kLanes), to + i * step + j, kLanes);
      Store(Load(row + last, kLanes), to + i * step + last, kLanes);
    }
  } else if (from.column_step == 1) {
    for (int64_t i = 0; i < from.rows; ++i) {
      ForEachPack(from.columns, [&](int64_t j, auto count) HWY_ATTR {
        Store(Load(from.data + i * from.row_step + j, count), to + i * step + j, count);
      });
    }
  } else if (from.column_step == 0) {
    for (int64_t i = 0; i < from.rows; ++i) {
      const Lanes value = hn::Set(FloatTag(), from.data[i * from.row_step]);
      ForEachPack(from.columns,
                  [&](int64_t j, auto count) HWY_ATTR { Store(value, to + i * step + j, count); });
    }
  } else if (from.row_step == 1 && from.rows >= kLanes && from.columns >= kLanes) {
    // In bands, of which both sides stay in the cache. The last square overlaps the one before.
    constexpr int64_t kBand = 64;
    for (int64_t band = 0; band < from.columns; band += kBand) {
      for (int64_t row = 0; row < from.rows; row += kLanes) {
        const int64_t i = std::min(row, from.rows - kLanes);
        for (int64_t column = band; column < std::min(band + kBand, from.columns);
             column += kLanes) {
          const int64_t j = std::min(column, from.columns - kLanes);
          TransposeSquare(from.data + j * from.column_step + i, from.column_step, to + i * step + j,
                          step);
        }
      }
    }
  } else {
    for (int64_t i = 0; i < from.rows; ++i) {
      for (int64_t j = 0; j < from.columns; ++j)
        to[i * step + j] = from.data[i * from.row_step + j * from.column_step];
    }
  }
}

const PanelLoops& Loops() {
  static constexpr PanelLoops kLoops{Padded(kMostVectors * kLanes), Multiply, Copy};
  return kLoops;
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::cpu {

HWY_EXPORT(Loops);

const PanelLoops& PanelLoops::Best() { return HWY_DYNAMIC_DISPATCH(Loops)(); }

void PanelLoops::Pack(const MatrixView<float>& matrix, float* panels) const {
  for (int64_t first = 0; first < matrix.columns; first += width) {
    const int64_t count = std::min(width, matrix.columns - first);
    float* panel = panels + first * matrix.rows;
    if (count != Padded(count)) std::fill_n(panel, matrix.rows * Padded(count), 0.0F);
    copy(matrix.Block(0, first, matrix.rows, count), panel, Padded(count));
  }
}

void PanelLoops::MultiplyPacked(const Product& product) const {
  Product part = product;
  for (int64_t first = 0; first < product.columns; first += width) {
    part.columns = std::min(width, product.columns - first);
    part.b = product.b + first * product.a.columns;
    part.b_step = Padded(part.columns);
    part.c = product.c + first;
    if (product.bias != nullptr) part.bias = product.bias + first;
    multiply(part);
  }
}

}  // namespace oarlock::cpu
#endif
