#pragma once

#include "framework/kernel.h"

namespace oarlock::mkldnn {

// oneDNN drops NaN in some functions, invents it in others, and spreads infinity otherwise than the
// CPU's kernels do. The result runs `kernel` only on moderate numbers, and the CPU on any others.
Kernel WithCpuForExtremes(Kernel kernel);

}  // namespace oarlock::mkldnn
