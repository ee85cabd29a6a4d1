#pragma once

#include <string>
#include <vector>

#include "framework/op_def.h"

namespace oarlock {

struct ListedKernel {
  std::string place;
  DataType dtype;
  std::string name;
};

// Where the op runs without fallback, by its own kernels or by those of its primitives.
std::vector<ListedKernel> ListKernels(const OpDef& def);

}  // namespace oarlock
