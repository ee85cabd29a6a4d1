#include "framework/passes/dataflow.h"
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

// The product that only this addition reads, directly or reshaped; null if there is none.
Step* ProductBefore(const Step& addition, const Dataflow& flow) {
  for (ValueId id = InputOf(addition); flow.OnlyReader(id) != nullptr;) {
    Step* step = flow.Producer(id);
    if (Is(step, op_names::kConv) || Is(step, op_names::kMatmul)) return step;
    if (!Is(step, op_names::kReshape)) break;
    id = InputOf(*step);
  }
  return nullptr;
}

bool TakesBias(const Step& product, const Step& addition, const Segment& segment) {
  if (!product.call.inputs[product.call.def->InputIndex("Bias")].empty()) return false;
  const Shape& before = segment.Meta(ResultOf(product)).shape;
  const Shape& after = segment.Meta(InputOf(addition)).shape;
  const Shape& bias = segment.Meta(InputOf(addition, 1)).shape;
  if (Is(&product, op_names::kConv)) return before == after && IsBiasAlong(bias, after, 1);
  return !after.empty() && before.back() == after.back() &&
         IsBiasAlong(bias, after, std::ssize(after) - 1);
}

}  // namespace

void FuseBias(Segment& segment) {
  const Dataflow flow(segment);
  std::vector<Step> steps;
  for (const Step& step : segment.steps) {
    const Step* product = Is(&step, op_names::kAdd) ? ProductBefore(step, flow) : nullptr;
    if (product == nullptr || !TakesBias(*product, step, segment)) {
      steps.push_back(step);
      continue;
    }
    // It takes the addition's turn, since the bias may be computed after the product.
    Step fused = *product;
    fused.fused = CallsOf({product, &step});
    fused.call.inputs[fused.call.def->InputIndex("Bias")] = {InputOf(step, 1)};
    const ValueId biased = segment.AddValue(segment.Meta(ResultOf(*product)));
    fused.call.outputs = {{biased}};
    steps.push_back(std::move(fused));
    const Attributes shape{{"shape", segment.Meta(ResultOf(step)).shape}};
    steps.push_back({{&GetOp(op_names::kReshape), shape, {{biased}}, step.call.outputs},
                     step.source,
                     step.place});
  }
  const bool changed = steps.size() != segment.steps.size();
  segment.steps = std::move(steps);
  if (changed) DropDeadSteps(segment);
}

}  // namespace oarlock
