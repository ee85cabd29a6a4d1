#pragma once

#include "framework/op_context.h"

namespace oarlock {

// The interpolation ops' names, without their endings `_interp` and `_interp_v2`.
inline constexpr const char* kInterpolations[] = {"linear", "bilinear", "trilinear", "bicubic",
                                                  "nearest"};

// Whether the result's size depends on the floats in Scale, which no InferShape can read.
inline bool IsScaledByTensor(const OpContext& ctx) {
  return ctx.Has("Scale") && !ctx.Has("SizeTensor") && !ctx.Has("OutSize");
}

}  // namespace oarlock
