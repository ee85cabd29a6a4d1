#pragma once

// All that a file of op declarations needs.
#include "framework/registry.h"
#include "operators/expr.h"
#include "operators/rules.h"

namespace oarlock {

// The flags of an input that may give sizes, axes or a seed in place of an attribute.
inline constexpr unsigned kSizes = kOptional | kNoGrad;

// For the ops whose shapes depend on data, which cannot be narrowed to 16 bits afterwards.
inline constexpr DataTypes kWideFloats{DataType::kFloat32, DataType::kFloat64};

}  // namespace oarlock
