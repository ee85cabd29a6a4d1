#include <array>

#include "framework/passes/dataflow.h"
#include "framework/passes/op_names.h"
#include "framework/passes/passes.h"

namespace oarlock {
namespace {

// Weights and Bias have a tensor for each layer. The kernel finds those as the fused calls: each
// packed convolution, and after it its activation if it has one.
const OpDef& Bottleneck() {
  static const OpDef def =
      FusedOp(op_names::kBottleneck, {"X", "Weights", "Bias", "Residual"}, {"Out"});
  return def;
}

// The packed convolution that alone reads this one's result, as its image.
Step* Following(const Step* layer, const Dataflow& flow) {
  if (!Is(layer, op_names::kPackedConv) || !layer->call.inputs[3].empty()) return nullptr;
  Step* next = flow.OnlyReader(ResultOf(*layer));
  return Is(next, op_names::kPackedConv) && InputOf(*next) == ResultOf(*layer) ? next : nullptr;
}

void Fuse(const std::array<Step*, 3>& layers, Segment& segment) {
  Step& last = *layers.back();
  OpCall call{
      &Bottleneck(), {}, {{InputOf(*layers[0])}, {}, {}, last.call.inputs[3]}, last.call.outputs};
  std::vector<OpCall> fused;
  for (const Step* layer : layers) {
    call.inputs[1].push_back(InputOf(*layer, 1));
    call.inputs[2].push_back(layer->call.inputs[2].empty() ? kNoValue : InputOf(*layer, 2));
    fused.push_back(layer->call);
    if (layer->call.attrs.at("activates") == Attribute(true)) fused.push_back(layer->fused.back());
  }
  if (!HasKernelFor(call, fused, segment)) return;
  for (Step* layer : layers) layer->call = {};
  last.call = std::move(call);
  last.fused = std::move(fused);
}

}  // namespace

void FuseBottlenecks(Segment& segment) {
  if (segment.steady.empty()) return;
  const Dataflow flow(segment);
  for (Step& first : segment.steps) {
    Step* second = Following(&first, flow);
    if (Step* third = Following(second, flow)) Fuse({&first, second, third}, segment);
  }
  EraseEmptied(segment);
}

}  // namespace oarlock
