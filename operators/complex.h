#pragma once

#include "framework/builder.h"

// Complex numbers in rules. The gradient of z is that of its real part plus i times that of its
// imaginary part, so a rule multiplies by the conjugate of a derivative.
namespace oarlock {

inline DataType RealType(DataType dtype) {
  if (!kComplexes.Has(dtype)) return dtype;
  return dtype == DataType::kComplex64 ? DataType::kFloat32 : DataType::kFloat64;
}

inline DataType ComplexType(DataType dtype) {
  return RealType(dtype) == DataType::kFloat64 ? DataType::kComplex128 : DataType::kComplex64;
}

inline bool IsComplex(Value x) { return kComplexes.Has(x.dtype()); }
inline Value Conj(Value x) { return IsComplex(x) ? Call("conj", {x}) : x; }

}  // namespace oarlock
