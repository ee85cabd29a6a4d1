#pragma once

#include "framework/kernel.h"

// Checks of indices that come as data, which no InferShape can see.
namespace oarlock::cpu {

inline int64_t CheckedIndex(int64_t index, int64_t size) {
  OARLOCK_CHECK_AS(kIndex, 0 <= index && index < size, "an index must be in [0, ", size,
                   "), but got ", index);
  return index;
}

// The rows of an input of SelectedRows: one for each row of its value, and all within its height.
inline const Ints& CheckedRows(const KernelContext& ctx, std::string_view slot, size_t index = 0) {
  const SelectedRows& input = ctx.InputVariable(slot, index).selected_rows();
  const TensorMeta& meta = ctx.Input(slot, index);
  OARLOCK_CHECK(std::ssize(input.rows) == meta.shape[0], "input ", slot,
                " must name a row for each of its value's ", meta.shape[0], ", but names ",
                input.rows.size());
  for (const int64_t row : input.rows) {
    OARLOCK_CHECK_AS(kIndex, 0 <= row && row < input.height, "the rows of input ", slot,
                     " must be in [0, ", input.height, "), but got ", row);
  }
  return input.rows;
}

inline int64_t RowSize(const TensorMeta& meta) { return Numel(meta.shape, 1, meta.rank()); }

}  // namespace oarlock::cpu
