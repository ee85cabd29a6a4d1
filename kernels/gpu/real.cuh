#pragma once

#include <cuda_runtime.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "kernels/functors/shared.h"

// The vocabulary of functors/activation.inc, for one number.
namespace oarlock::gpu {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// A float or a double that stays one. Beside a bare float, the functors' constants would turn all
// arithmetic into float64, which most GPUs do many times slower.
template <class F>
struct Real {
  OARLOCK_SHARED Real(double given) : value(static_cast<F>(given)) {}
  OARLOCK_SHARED static Real Of(F exact) {
    Real real(0);
    real.value = exact;
    return real;
  }

  friend OARLOCK_SHARED Real operator+(Real a, Real b) { return Of(a.value + b.value); }
  friend OARLOCK_SHARED Real operator-(Real a, Real b) { return Of(a.value - b.value); }
  friend OARLOCK_SHARED Real operator*(Real a, Real b) { return Of(a.value * b.value); }
  friend OARLOCK_SHARED Real operator/(Real a, Real b) { return Of(a.value / b.value); }
  friend OARLOCK_SHARED Real operator-(Real x) { return Of(-x.value); }
  friend OARLOCK_SHARED bool operator<(Real a, Real b) { return a.value < b.value; }
  friend OARLOCK_SHARED bool operator>(Real a, Real b) { return a.value > b.value; }
  friend OARLOCK_SHARED bool operator<=(Real a, Real b) { return a.value <= b.value; }
  friend OARLOCK_SHARED bool operator>=(Real a, Real b) { return a.value >= b.value; }
  friend OARLOCK_SHARED bool operator==(Real a, Real b) { return a.value == b.value; }

  friend OARLOCK_SHARED Real If(bool condition, Real a, Real b) { return condition ? a : b; }
  // NaN passes.
  friend OARLOCK_SHARED Real Clamp(Real x, Real low, Real high) {
    return x < low ? low : x > high ? high : x;
  }

#define OARLOCK_FUNCTION(Name, name) \
  friend OARLOCK_SHARED Real Name(Real x) { return Of(std::name(x.value)); }
  OARLOCK_FUNCTION(Abs, fabs)
  OARLOCK_FUNCTION(Sqrt, sqrt)
  OARLOCK_FUNCTION(Exp, exp)
  OARLOCK_FUNCTION(Expm1, expm1)
  OARLOCK_FUNCTION(Log, log)
  OARLOCK_FUNCTION(Log1p, log1p)
  OARLOCK_FUNCTION(Log2, log2)
  OARLOCK_FUNCTION(Log10, log10)
  OARLOCK_FUNCTION(Erf, erf)
  OARLOCK_FUNCTION(Erfc, erfc)
  OARLOCK_FUNCTION(Lgamma, lgamma)
  OARLOCK_FUNCTION(Floor, floor)
  OARLOCK_FUNCTION(Ceil, ceil)
  OARLOCK_FUNCTION(Trunc, trunc)
  OARLOCK_FUNCTION(Rint, rint)
  OARLOCK_FUNCTION(Sin, sin)
  OARLOCK_FUNCTION(Cos, cos)
  OARLOCK_FUNCTION(Tan, tan)
  OARLOCK_FUNCTION(Asin, asin)
  OARLOCK_FUNCTION(Acos, acos)
  OARLOCK_FUNCTION(Atan, atan)
  OARLOCK_FUNCTION(Sinh, sinh)
  OARLOCK_FUNCTION(Cosh, cosh)
  OARLOCK_FUNCTION(Tanh, tanh)
  OARLOCK_FUNCTION(Asinh, asinh)
  OARLOCK_FUNCTION(Acosh, acosh)
  OARLOCK_FUNCTION(Atanh, atanh)
#undef OARLOCK_FUNCTION

  F value;
};

}  // namespace oarlock::gpu
