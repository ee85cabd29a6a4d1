#include "framework/passes/op_names.h"
#include "framework/passes/passes.h"
#include "framework/passes/product_tail.h"

namespace oarlock {
namespace {

// Their kernels find the activation, if there is one, as the last of the fused calls.
const OpDef& Packed(bool is_conv) {
  static const Strings inputs{"X", "Weights", "Bias", "Residual"};
  static const OpDef conv = FusedOp(op_names::kPackedConv, inputs, {"Out"});
  static const OpDef matmul = FusedOp(op_names::kPackedMatmul, inputs, {"Out"});
  return is_conv ? conv : matmul;
}

bool IsFunctionOfOne(const Step* step, const Segment& segment) {
  return step != nullptr && step->call.inputs.size() == 1 && step->call.inputs[0].size() == 1 &&
         step->call.outputs.size() == 1 && IsTunedFloat(*step, segment) &&
         segment.Meta(InputOf(*step)).shape == segment.Meta(ResultOf(*step)).shape;
}

bool Pack(Step& product, Segment& segment, const Dataflow& flow) {
  const bool is_conv = Is(&product, op_names::kConv);
  const auto [weights, is_transposed] = Untransposed(InputOf(product, 1), segment, flow);
  if (!segment.steady.contains(weights)) return false;
  OpCall call{&Packed(is_conv),
              product.call.attrs,
              {{InputOf(product)}, {weights}, product.call.inputs[2], {}},
              product.call.outputs};
  call.attrs.emplace("transposed", is_transposed);
  call.attrs.emplace("activates", false);
  if (!HasKernelFor(call, {}, segment)) return false;

  ProductTail tail(product, segment, flow);
  if (const ValueId residual = tail.NextResidual(); residual != kNoValue) {
    call.inputs[3] = {residual};
    tail.TakeNext();
  }
  if (const Step* next = tail.Next(); IsFunctionOfOne(next, segment)) {
    OpCall activated = call;
    activated.attrs.insert_or_assign("activates", true);
    if (HasKernelFor(activated, {&next->call, 1}, segment)) {
      call = std::move(activated);
      tail.TakeNext();
    }
  }
  tail.ReplaceBy(std::move(call));
  return true;
}

}  // namespace

void PackWeights(Segment& segment) {
  if (segment.steady.empty()) return;
  const Dataflow flow(segment);
  ReplaceProducts(segment, [&](Step& product) { return Pack(product, segment, flow); });
}

}  // namespace oarlock
