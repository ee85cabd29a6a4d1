#pragma once

#include <complex>

#include "framework/data_type.h"

namespace oarlock {

using Complex64 = std::complex<float>;
using Complex128 = std::complex<double>;

OARLOCK_DATA_TYPE_OF(Complex64, kComplex64);
OARLOCK_DATA_TYPE_OF(Complex128, kComplex128);

}  // namespace oarlock
