#pragma once

#include "operators/declare.h"
#include "operators/functions.h"

// Declares functions of one tensor, whose result is like it.
namespace oarlock {

// The gradient of X, from that of Out and from whichever of X and Out the op reads. Kernels do this
// work; the rule is what a second derivative is taken of.
using Slope = Value (*)(const Builder& b, Value grad, Value read);

// A primitive, with a functor in kernels/functors/activation.inc.
OpDeclaration Activation(std::string_view type, std::string_view doc, std::string_view reads,
                         Slope slope, DataTypes dtypes = kFloats);

// One that is computed from other ops, of which `primitive` does the main work.
OpDeclaration Formula(std::string_view type, std::string_view doc, std::string_view primitive,
                      Value (*formula)(const Builder& b, Value x), DataTypes dtypes = kFloats);

// The activation that Paddle's oneDNN passes leave on an op by this name; x itself for "".
Value FusedActivation(const std::string& name, Value x, double alpha = 0, double beta = 0);

}  // namespace oarlock
