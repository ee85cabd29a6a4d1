#pragma once

#include "operators/expr.h"

// Everyday functions of Values, beyond the primitives of expr.h.
namespace oarlock {

inline Value Abs(Value x) { return Call("abs", {x}); }
inline Value Exp(Value x) { return Call("exp", {x}); }
inline Value Sqrt(Value x) { return Call("sqrt", {x}); }
inline Value Sigmoid(Value x) { return Call("sigmoid", {x}); }
inline Value Pow(Value x, double exponent) { return Call("prim.pow", {x, Scalar(x, exponent)}); }

inline Value Above(Value x, double bound) { return Less(Scalar(x, bound), x); }
inline Value Below(Value x, double bound) { return Less(x, Scalar(x, bound)); }
inline Value IsNumber(Value x) { return Equal(x, x); }
// Only infinity and NaN do not cancel themselves.
inline Value IsFinite(Value x) { return Equal(x - x, 0); }
// Whether all of these bools hold, with shape [1].
inline Value AllTrue(Value x) { return Equal(Total(Equal(x, 0)), 0); }

// NaN passes, and the gradient at a bound is 0.
inline Value AtLeast(Value x, double low) { return Max(x, Scalar(x, low)); }
inline Value Clamp(Value x, double low, double high) {
  return Min(AtLeast(x, low), Scalar(x, high));
}

// For a divisor that is 0 only where its dividend is, so that the quotient is 0 there.
inline Value OneIfZero(Value x) { return Where(Equal(x, 0), 1, x); }

}  // namespace oarlock
