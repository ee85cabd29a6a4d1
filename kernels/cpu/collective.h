#pragma once

#include <string_view>

namespace oarlock::cpu {

// Kernels that leave a place's tensors on their devices, for NCCL. They hold no device code.
void RegisterCollectivesOn(std::string_view place);

}  // namespace oarlock::cpu
