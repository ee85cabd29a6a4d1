#pragma once

#include "kernels/gpu/kernel.h"
#include "kernels/gpu/walk.h"

namespace oarlock::gpu {

// Elements of a tensor: the first, and the distances between neighbours.
struct View {
  // The box at `starts` within a tensor that has `strides`.
  static View At(const Ints& strides, const Ints& starts);

  Ints strides;
  int64_t first = 0;
};

class StridedCopy {
 public:
  StridedCopy(OarlockDtype dtype, const Ints& shape, const View& to, const View& from)
      : dtype_(dtype),
        walk_(shape, {to.strides, from.strides}),
        to_first_(to.first),
        from_first_(from.first) {}

  void operator()(const Run& run, void* to, const void* from) const;

 private:
  OarlockDtype dtype_;
  Walk<2> walk_;
  int64_t to_first_;
  int64_t from_first_;
};

}  // namespace oarlock::gpu
