#pragma once

#include <cstdint>
#include <vector>

#include "kernels/functors/shared.h"

// Bins of an image, whose pixels weigh the product of a weight for their row and one for their
// column. A weight of 0 leaves a pixel out, even if that is NaN.
namespace oarlock::functors {

struct RegionSizes {
  static RegionSizes Of(int64_t channels, const std::vector<int64_t>& down,
                        const std::vector<int64_t>& across) {
    return {down[0], channels, down[1], across[1], down[2], across[2]};
  }

  constexpr int64_t bins() const { return rows * columns; }
  constexpr int64_t pixels() const { return height * width; }

  int64_t regions;
  int64_t channels;
  int64_t rows;
  int64_t columns;
  int64_t height;
  int64_t width;
};

// Weight i lies at first + i * step, and is 0 outside [begin, end).
struct Taps {
  int64_t first;
  int64_t step;
  int64_t begin;
  int64_t end;
};

template <class Weights>
OARLOCK_SHARED Taps FindTaps(const Weights& weights, int64_t first, int64_t step, int64_t count) {
  Taps taps{first, step, 0, count};
  while (taps.begin < taps.end && weights[first + taps.begin * step] == 0) ++taps.begin;
  while (taps.begin < taps.end && weights[first + (taps.end - 1) * step] == 0) --taps.end;
  return taps;
}

template <class Weights>
struct Bin {
  // Calls visit(position, weight) in order, for a plane that is `width` wide.
  template <class Visit>
  OARLOCK_SHARED void ForEach(int64_t width, const Visit& visit) const {
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      const auto row_weight = down[rows.first + y * rows.step];
      for (int64_t x = columns.begin; x < columns.end; ++x) {
        const auto weight = row_weight * across[columns.first + x * columns.step];
        if (weight != 0) visit(y * width + x, weight);
      }
    }
  }

  template <class T>
  OARLOCK_SHARED T Sum(const Weights& values, int64_t plane, int64_t width) const {
    T sum = 0;
    ForEach(width, [&](int64_t at, T weight) { sum += weight * values[plane + at]; });
    return sum;
  }

  // The first of the largest, among which NaN is the largest; or -1.
  template <class T>
  OARLOCK_SHARED int64_t ArgMax(const Weights& values, int64_t plane, int64_t width) const {
    int64_t found = -1;
    T largest = 0;
    ForEach(width, [&](int64_t at, T /*weight*/) {
      const T value = values[plane + at];
      if (found >= 0 && (largest != largest || value <= largest)) return;
      found = at;
      largest = value;
    });
    return found;
  }

  Weights down;
  Weights across;
  Taps rows;
  Taps columns;
};

}  // namespace oarlock::functors
