#pragma once

#include "kernels/gpu/kernel.h"

namespace oarlock::gpu {

// Adds the input Bias to Out, which is seen as `lines` around the biased axis. For floats.
void AddBias(const Run& run, const Lines& lines);

}  // namespace oarlock::gpu
