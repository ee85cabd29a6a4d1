#include "framework/passes/op_names.h"
#include "framework/passes/passes.h"

namespace oarlock {
namespace {

// Whether `bias` broadcasts to `result` as one value for each index along `axis`.
bool IsBiasAlong(const Shape& bias, const Shape& result, int64_t axis) {
  const int64_t position = axis - (std::ssize(result) - std::ssize(bias));
  return bias.size() <= result.size() && position >= 0 && bias[position] == result[axis] &&
         Numel(bias) == result[axis];
}

}  // namespace

void FuseBias(Segment& segment) {
  std::vector<int> readers(segment.metas.size());
  for (const auto& port : segment.outputs) ++readers[port.value];
  for (const Step& step : segment.steps) {
    ForEachValue(step.call.inputs, [&](ValueId id) { ++readers[id]; });
  }
  std::map<ValueId, const Step*> products;
  for (Step& step : segment.steps) {
    const std::string& type = step.call.def->type;
    if (type == op_names::kConv || type == op_names::kMatmul)
      products[step.call.outputs[0][0]] = &step;
    if (type != op_names::kAdd) continue;

    const ValueId product = step.call.inputs[0][0];
    const ValueId bias = step.call.inputs[1][0];
    if (!products.contains(product) || readers[product] != 1) continue;
    Step fused = *products[product];
    const TensorMeta& result = segment.Meta(product);
    const int64_t axis = fused.call.def->type == op_names::kConv ? 1 : result.rank() - 1;
    auto& bias_slot = fused.call.inputs[fused.call.def->InputIndex("Bias")];
    if (!bias_slot.empty() || !IsBiasAlong(segment.Meta(bias).shape, result.shape, axis)) continue;
    // It takes the addition's turn, since the bias may be computed after the product.
    bias_slot = {bias};
    fused.call.outputs = step.call.outputs;
    step = std::move(fused);
  }
  DropDeadSteps(segment);
}

}  // namespace oarlock
