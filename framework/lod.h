#pragma once

#include <vector>

#include "framework/shape.h"

namespace oarlock {

// Levels of offsets, outermost first, that cut a tensor's first axis into nested sequences.
using LoD = std::vector<Ints>;

// Throws unless each level starts at 0, never falls, and ends at the next level's sequence count.
void CheckLoD(const LoD& lod);

LoD LoDFromLengths(const std::vector<Ints>& lengths);
std::vector<Ints> LengthsFromLoD(const LoD& lod);

}  // namespace oarlock
