#pragma once

#include "kernels/gpu/kernel.h"

namespace oarlock::gpu {

// Keys in ascending order, and where each stood before. Equal ones keep their order.
struct Sorted {
  // The first position whose key is not below `key`.
  constexpr int64_t Find(uint64_t key) const {
    int64_t begin = 0;
    for (int64_t end = count; begin < end;) {
      const int64_t middle = begin + (end - begin) / 2;
      if (keys[middle] < key) {
        begin = middle + 1;
      } else {
        end = middle;
      }
    }
    return begin;
  }

  // Calls visit(origin) for each item with this key, in their first order.
  template <class Visit>
  __device__ void ForEachWith(uint64_t key, const Visit& visit) const {
    for (int64_t i = Find(key); i < count && keys[i] == key; ++i) visit(origins[i]);
  }

  const uint64_t* keys;
  const int64_t* origins;
  int64_t count;
};

// CUB's radix sort. Scatters use it too: with its sources sorted by target, each target adds up its
// own in a fixed order, which atomics would not.
class Sorter {
 public:
  Sorter(Prepare& ctx, int64_t count, uint64_t largest_key);

  int64_t count() const { return count_; }
  // For a kernel to fill before Sort.
  uint64_t* keys(const Run& run) const { return run.At<uint64_t>(keys_); }
  Sorted Sort(const Run& run) const;

 private:
  int64_t count_;
  int bits_;
  Scratch keys_;
  Scratch positions_;
  Scratch sorted_keys_;
  Scratch origins_;
  Scratch workspace_;
};

}  // namespace oarlock::gpu
