// Takes the place of CUB's header.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "unittests/gpu_simulator/simulator.h"

namespace cub {

struct DeviceRadixSort {
  // Stable, and by the bits [0, end_bit) alone.
  template <class Value>
  static cudaError_t SortPairs(void* workspace, size_t& bytes, const uint64_t* keys,
                               uint64_t* sorted_keys, const Value* values, Value* sorted_values,
                               int64_t count, int begin_bit, int end_bit, cudaStream_t stream) {
    const size_t needed = count * sizeof(int64_t);
    if (workspace == nullptr) {
      bytes = needed;
      return cudaSuccess;
    }
    if (bytes < needed || begin_bit != 0 || end_bit < 1 || end_bit > 64)
      return cudaErrorInvalidValue;
    simulator::Queue(stream, [=] {
      auto* order = static_cast<int64_t*>(workspace);
      std::iota(order, order + count, 0);
      std::stable_sort(order, order + count, [&](int64_t a, int64_t b) {
        return keys[a] << (64 - end_bit) < keys[b] << (64 - end_bit);
      });
      for (int64_t i = 0; i < count; ++i) {
        sorted_keys[i] = keys[order[i]];
        sorted_values[i] = values[order[i]];
      }
    });
    return cudaSuccess;
  }
};

}  // namespace cub
