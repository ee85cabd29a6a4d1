#pragma once

#include "framework/segment.h"

namespace oarlock {

// Tries a step's kernel on copies of its inputs, each set between margins as the outputs and the
// scratch are. It throws if the kernel changes an input, writes into a margin, leaves an element
// unwritten, gives another result on a second run, or gives another in place. `values` holds the
// step's inputs and its outputs, which are left alone.
void AuditKernel(const Step& step, ValueTable& table, std::span<const Variable> values,
                 uint64_t random_key);

}  // namespace oarlock
