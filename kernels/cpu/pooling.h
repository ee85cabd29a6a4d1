#pragma once

#include <array>

#include "framework/kernel.h"
#include "kernels/functors/pooling.h"

namespace oarlock::cpu {

// The windows of prim.pool over a stack of images whose pixels each hold `lanes` values: one in the
// plain layout, and every channel where channels are last.
struct Pooling {
  // Sets the layouts of the op, or of its gradient: channels last or plain.
  explicit Pooling(PrepareContext& ctx);

  using Span = functors::PoolSpan;

  std::array<std::vector<Span>, 3> spans;
  int64_t height = 1;
  int64_t width = 1;
  int64_t images;
  int64_t lanes;
  int64_t image_size;
  int64_t result_size;
  bool is_max;
};

}  // namespace oarlock::cpu
