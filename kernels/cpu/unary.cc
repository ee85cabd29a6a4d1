#include "kernels/cpu/unary.h"

#include "platform/parallel.h"

namespace oarlock::cpu {

UnarySlots::UnarySlots(const OpDef& def)
    : forward_type(def.forward != nullptr ? def.forward->type : def.type),
      input(def.inputs.front().name),
      grad(def.forward != nullptr ? def.inputs.back().name : ""),
      output(def.outputs.front().name) {}

void UnarySlots::Require(PrepareContext& ctx, const Layout& layout) const {
  ctx.RequireLayout(input, layout);
  if (is_gradient()) ctx.RequireLayout(grad, layout);
  ctx.SetOutputLayout(output, layout);
}

Parameters ParametersOf(const OpContext& ctx) {
  Parameters parameters{};
  size_t next = 0;
  for (const AttrDef& attr : ctx.def().attrs) {
    parameters.at(next++) = attr.type == AttrType::kBool ? static_cast<double>(ctx.Bool(attr.name))
                                                         : ctx.Float(attr.name);
  }
  return parameters;
}

Kernel PrepareMap(PrepareContext& ctx, MapLoop loop) {
  const UnarySlots slots(ctx.def());
  slots.Require(ctx, ctx.Input(slots.input).layout);
  if (slots.is_gradient()) ctx.AllowInPlace(slots.grad, slots.output);
  return [slots, parameters = ParametersOf(ctx), loop](const KernelContext& run) {
    const Tensor& input = run.InputTensor(slots.input);
    const std::byte* grad = slots.is_gradient() ? run.InputTensor(slots.grad).raw() : nullptr;
    std::byte* output = run.OutputTensor(slots.output).mutable_raw();
    ParallelFor(input.numel(), kGrain, [&](int64_t begin, int64_t end) {
      loop(parameters, input.raw(), grad, output, begin, end);
    });
  };
}

}  // namespace oarlock::cpu
