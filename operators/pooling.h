#pragma once

#include "operators/window.h"

namespace oarlock {

// The windows that the attributes of pool2d or pool3d lay over an input of this shape.
struct Pooling {
  Pooling(const OpContext& ctx, const Shape& shape);

  bool channels_last;
  Shape input;  // With channels first.
  Window window;
  Shape output;  // Its spatial sizes.
  bool adaptive = false;
};

}  // namespace oarlock
