#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "kernels/functors/shared.h"

namespace oarlock::functors {

// A point at which an image is sampled bilinearly. Corners outside the image are left
// out.
template <class T>
struct Sample {
  struct Corner {
    int64_t pixel;
    T weight;
    T weight_by_row;  // Its derivatives.
    T weight_by_column;
  };

  // In float32, a coordinate far into the image would lose digits of its fraction.
  OARLOCK_SHARED Sample(int64_t height, int64_t width, double row, double column)
      : is_nan(row != row || column != column) {
    if (!(row > -1 && column > -1 && row < static_cast<double>(height) &&
          column < static_cast<double>(width)))
      return;
    const auto down = static_cast<T>(row - std::floor(row));
    const auto right = static_cast<T>(column - std::floor(column));
    for (int corner = 0; corner < 4; ++corner) {
      const bool is_lower = corner >= 2;
      const bool is_right = corner % 2 == 1;
      const int64_t y = static_cast<int64_t>(std::floor(row)) + is_lower;
      const int64_t x = static_cast<int64_t>(std::floor(column)) + is_right;
      if (y < 0 || x < 0 || y >= height || x >= width) continue;
      const T vertical = is_lower ? down : 1 - down;
      const T horizontal = is_right ? right : 1 - right;
      corners[count++] = {y * width + x, vertical * horizontal, is_lower ? horizontal : -horizontal,
                          is_right ? vertical : -vertical};
    }
  }

  OARLOCK_SHARED T Read(const T* plane, T Corner::* weight) const {
    T sum = is_nan ? std::numeric_limits<T>::quiet_NaN() : 0;
    for (int i = 0; i < count; ++i) sum += corners[i].*weight * plane[corners[i].pixel];
    return sum;
  }

  Corner corners[4];
  int count = 0;
  bool is_nan;
};

}  // namespace oarlock::functors
