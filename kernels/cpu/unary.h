#pragma once

#include <array>

#include "framework/kernel.h"

// What activations, softmax and their gradients share, on the CPU and on oneDNN.
namespace oarlock::cpu {

// The slots of an op that maps X to Out, or of its gradient. All its tensors have one shape.
struct UnarySlots {
  explicit UnarySlots(const OpDef& def);

  bool is_gradient() const { return !grad.empty(); }
  // Gives every slot this layout.
  void Require(PrepareContext& ctx, const Layout& layout) const;

  std::string forward_type;
  std::string input;  // Of a gradient: X or Out, whichever it reads.
  std::string grad;
  std::string output;
};

// An activation's attributes, in the order of their declaration.
using Parameters = std::array<double, 4>;
Parameters ParametersOf(const OpContext& ctx);

// Maps the elements [begin, end). `grad` is null in a forward op.
using MapLoop = void (*)(const Parameters&, const std::byte* input, const std::byte* grad,
                         std::byte* output, int64_t begin, int64_t end);

// Of an op of functors/activation.inc, in float32 or float64. Null for any other op.
MapLoop ActivationLoop(std::string_view type, DataType dtype, bool backward);

Kernel PrepareMap(PrepareContext& ctx, MapLoop loop);

}  // namespace oarlock::cpu
