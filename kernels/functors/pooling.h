#pragma once

#include <cstdint>

#include "kernels/functors/shared.h"

namespace oarlock::functors {

// A pooling window's part of one axis.
struct PoolSpan {
  int64_t begin = 0;
  int64_t end = 1;
  int64_t counted = 1;  // Its factor in a mean's divisor.
};

// One axis of prim.pool. By default it is one that the image does not have.
struct PoolAxis {
  OARLOCK_SHARED static int64_t Within(int64_t value, int64_t least, int64_t most) {
    return value < least ? least : value > most ? most : value;
  }

  OARLOCK_SHARED PoolSpan At(int64_t position) const {
    if (adaptive) {
      const int64_t begin = position * size / positions;
      const int64_t end = ((position + 1) * size + positions - 1) / positions;
      return {begin, end, end - begin};
    }
    const int64_t start = position * stride - pad_before;
    const int64_t length = Within(size + pad_after - start, 0, kernel);
    const int64_t begin = Within(start, 0, size);
    const int64_t end = Within(start + length, begin, size);
    return {begin, end, counts_pads ? length : end - begin};
  }

  int64_t size = 1;
  int64_t positions = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;
  bool adaptive = false;
  bool counts_pads = false;
};

}  // namespace oarlock::functors
