#pragma once

#include <set>

#include "framework/program.h"

namespace oarlock {

struct GradientRequest {
  Strings targets;
  // For each target, the variable that holds its gradient, or "" for ones.
  Strings target_gradients;
  // Gradients are taken with respect to these. If there are none: with respect to every variable
  // that is not computed from others and does not stop gradients.
  Strings sources;
  std::set<std::string> blocked;
};

// Appends the gradient ops to the block. Returns the gradient's name for each source that the
// targets depend on. Variables may be written more than once: each gradient op reads the values
// that its forward op saw.
std::map<std::string, std::string> AppendBackward(Block& block, const GradientRequest& request);

// One pass of a loop, backwards. For each variable, the block takes the gradient of its value after
// the pass (`seeds`) and gives that of its value before (`results`; kEmptyName if it is zero).
struct BodyGradient {
  BlockIndex block;
  Strings seeds;
  Strings results;
  Strings saved;  // What the block reads of the forward pass, as that left it.
};

BodyGradient DifferentiateBody(Block& body, const Strings& variables);

// The gradient op of a single op, with the usual names. `blocked` holds names of gradients.
OpDesc MakeGradientOp(const OpDesc& op, const std::set<std::string>& blocked);

}  // namespace oarlock
