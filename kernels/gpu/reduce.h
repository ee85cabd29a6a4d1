#pragma once

#include "kernels/gpu/kernel.h"

namespace oarlock::gpu {

// Reduces a dense tensor as a tree of short reductions, which fills the GPU however few the results
// are, and lets rounding grow only with the logarithm of the count.
class Reducer {
 public:
  // Both shapes list their axes in memory order.
  Reducer(Prepare& ctx, OarlockDtype dtype, const Ints& from, const Ints& to);

  // Compiled for float and double with functors::Add.
  template <class T, class Functor>
  void Reduce(const Run& run, Array to, Array from) const;

 private:
  // Reduces each line to `chunks` values, of `chunk` elements each.
  struct Pass {
    Lines lines;
    int64_t chunk;
    int64_t chunks;
    Scratch result;  // Unused in the last pass.
  };

  void AddPasses(Lines lines);

  std::vector<Pass> passes_;
};

}  // namespace oarlock::gpu
