#pragma once

#include <cmath>
#include <numbers>

#include "kernels/functors/shared.h"

namespace oarlock::functors {

struct LogAddExp {
  OARLOCK_SHARED double operator()(double a, double b) const {
    // Equal infinities have no difference.
    if (a == b) return a + std::numbers::ln2;
    return (a < b ? b : a) + std::log1p(std::exp(-std::abs(a - b)));
  }
};

}  // namespace oarlock::functors
