#pragma once

#include "kernels/cpu/unary.h"

namespace oarlock::cpu {

MapLoop ConversionLoop(DataType to, DataType from);

// On vectors, for the pairs that training meets. Null for the others.
MapLoop VectorConversionLoop(DataType to, DataType from);

}  // namespace oarlock::cpu
