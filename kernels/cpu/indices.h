#pragma once

#include "framework/kernel.h"

// Checks of indices that come as data, which no InferShape can see.
namespace oarlock::cpu {

inline int64_t CheckedIndex(int64_t index, int64_t size) {
  OARLOCK_CHECK_AS(kIndex, 0 <= index && index < size, "an index must be in [0, ", size,
                   "), but got ", index);
  return index;
}

inline const Ints& CheckedRows(const KernelContext& ctx, std::string_view slot, size_t index = 0) {
  return ctx.InputRows(slot, index);
}

inline int64_t RowSize(const TensorMeta& meta) { return Numel(meta.shape, 1, meta.rank()); }

}  // namespace oarlock::cpu
