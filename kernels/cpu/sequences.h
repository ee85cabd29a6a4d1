#pragma once

#include "framework/kernel.h"

namespace oarlock::cpu {

// Checked against the input's rows.
inline const Ints& InnermostOffsets(const KernelContext& ctx, std::string_view slot) {
  const Ints& offsets = ctx.InputTensor(slot).lod().back();
  OARLOCK_CHECK(offsets.back() == ctx.Input(slot).shape[0], "the sequences of input ", slot,
                " must add up to its ", ctx.Input(slot).shape[0], " rows, but add up to ",
                offsets.back());
  return offsets;
}

}  // namespace oarlock::cpu
