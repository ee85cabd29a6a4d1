#pragma once

#include <algorithm>
#include <array>

#include "kernels/gpu/meta.h"

namespace oarlock::gpu {

// Finds element i of several strided operands, counting in the memory order of the first. All
// broadcasting happens here. Axes that continue each other are merged, to save divisions.
template <int kOperands>
class Walk {
 public:
  struct Offsets {
    constexpr int64_t operator[](int operand) const { return of[operand]; }

    int64_t of[kOperands];
  };

  Walk(const Ints& shape, const std::array<Ints, kOperands>& strides) : count_(Product(shape)) {
    Ints order = PlainOrder(count_ == 0 ? 0 : std::ssize(shape));
    std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
      return std::abs(strides[0][a]) < std::abs(strides[0][b]);
    });
    int used = 0;
    for (const int64_t index : order) {
      if (shape[index] == 1) continue;
      bool continues = used > 0;
      for (int k = 0; continues && k < kOperands; ++k)
        continues = strides[k][index] == axes_[used - 1].strides[k] * axes_[used - 1].size;
      if (continues) {
        axes_[used - 1].size *= shape[index];
        continue;
      }
      axes_[used].size = shape[index];
      for (int k = 0; k < kOperands; ++k) axes_[used].strides[k] = strides[k][index];
      last_ = used++;
    }
  }

  constexpr int64_t count() const { return count_; }

  constexpr Offsets operator()(int64_t i) const {
    Offsets offsets{};
    for (int a = 0; a < last_; ++a) {
      const int64_t rest = i / axes_[a].size;
      const int64_t index = i - rest * axes_[a].size;
      for (int k = 0; k < kOperands; ++k) offsets.of[k] += index * axes_[a].strides[k];
      i = rest;
    }
    for (int k = 0; k < kOperands; ++k) offsets.of[k] += i * axes_[last_].strides[k];
    return offsets;
  }

 private:
  struct Axis {
    int64_t size;
    int64_t strides[kOperands];
  };

  int64_t count_;
  int last_ = 0;
  Axis axes_[32] = {};  // Innermost first; as many as a tensor may have.
};

}  // namespace oarlock::gpu
