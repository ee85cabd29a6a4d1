#pragma once

#include "framework/op_context.h"

namespace oarlock {

inline constexpr std::string_view kGradTypeSuffix = "_grad";

bool CanDeriveGradientOp(const OpDef& forward);

// The declaration of `<type>_grad`. It has the forward op's attributes. It takes the forward inputs
// and outputs and the outputs' gradients (`Out@GRAD`), and gives the inputs' gradients (`X@GRAD`).
OpDef DeriveGradientOp(const OpDef& forward);

// The gradient op of `forward`. Throws if it has none.
const OpDef& GradientOpOf(const OpDef& forward);

// The forward call that a gradient call belongs to, without outputs; nothing if the gradient does
// not read all of its inputs.
std::optional<OpCall> ForwardCallOf(const OpCall& gradient);

// Floats and complex numbers do; or where a secret is differentiated, its int64 shares.
bool CarriesGradient(const TensorMeta& meta, bool among_shares = false);

}  // namespace oarlock
