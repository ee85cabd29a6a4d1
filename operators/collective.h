#pragma once

#include "framework/builder.h"

namespace oarlock {

// prim.collective among all ranks.
Value AcrossRanks(Value x, const char* kind, int64_t root = 0);

// The shape of X with its size along `axis` times, or divided by, the number of ranks.
Shape TimesRanks(const TensorMeta& x, int64_t axis, int64_t ranks);
Shape OverRanks(const TensorMeta& x, int64_t axis, int64_t ranks);

}  // namespace oarlock
