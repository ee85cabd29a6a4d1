#include "framework/gradient_op.h"

#include <algorithm>

#include "framework/passes/differentiate.h"
#include "framework/registry.h"

namespace oarlock {
namespace {

void ExpectAsForward(const ShapeContext& ctx, const std::string& slot,
                     const std::vector<TensorMeta>& expected) {
  OARLOCK_CHECK(ctx.Count(slot) == 0 || ctx.Count(slot) == expected.size(), "input ", slot,
                " must have ", expected.size(), " variables, but got ", ctx.Count(slot));
  for (size_t i = 0; i < ctx.Count(slot); ++i) {
    if (!ctx.Has(slot, i)) continue;
    const TensorMeta& given = ctx.Input(slot, i);
    OARLOCK_CHECK(given.dtype == expected[i].dtype && MayEqual(given.shape, expected[i].shape),
                  "input ", slot, " must be ", expected[i], " like the forward output, but got ",
                  given);
  }
}

void InferFromForwardCall(ShapeContext& ctx, const OpCall& call) {
  const OpDef& forward = *call.def;
  const Slots<TensorMeta> outputs = InferOutputs(call, ctx.table());
  for (size_t i = 0; i < outputs.size(); ++i) {
    ExpectAsForward(ctx, forward.outputs[i].name, outputs[i]);
    ExpectAsForward(ctx, GradName(forward.outputs[i].name), outputs[i]);
  }
  for (const SlotDef& slot : forward.inputs) {
    for (size_t i = 0; !slot.Is(kNoGrad) && i < ctx.Count(slot.name); ++i) {
      // A list of gradients may have gaps, and then so has the list of theirs.
      const TensorMeta input =
          ctx.Has(slot.name, i) ? ctx.Input(slot.name, i) : TensorMeta{.shape = {0}};
      ctx.Append(GradName(slot.name),
                 input.sparse() ? input.WithShape(input.dense_shape()) : input);
    }
  }
}

void InferGradientShape(ShapeContext& ctx) {
  const OpDef& def = ctx.def();
  if (const std::optional<OpCall> call = ForwardCallOf(ctx.call())) {
    InferFromForwardCall(ctx, *call);
  } else {
    // Only an op that keeps its input's shape can do without that input.
    const std::string& first = def.inputs.front().name;
    for (const SlotDef& slot : def.inputs) ctx.ExpectLike(slot.name, first);
    ctx.Set(def.outputs.front().name, ctx.Input(first));
  }
  if (def.forward->gradient_infer_shape) def.forward->gradient_infer_shape(ctx);
}

bool IsDifferentiable(const SlotDef& slot) { return !slot.Is(kNoGrad); }

}  // namespace

bool CanDeriveGradientOp(const OpDef& forward) {
  // A third derivative would have two slots of one name.
  const bool second_derivative = forward.forward != nullptr && forward.forward->forward != nullptr;
  return !forward.not_differentiable && !second_derivative &&
         std::any_of(forward.inputs.begin(), forward.inputs.end(), IsDifferentiable) &&
         (forward.gradient || forward.decompose || !forward.gradient_reads.empty());
}

OpDef DeriveGradientOp(const OpDef& forward) {
  OpDef def{.type = Join({forward.type, kGradTypeSuffix}),
            .doc = Join({"The gradient of ", forward.type, "."}),
            .attrs = forward.attrs,
            .infer_shape = InferGradientShape,
            .gradient = forward.second_gradient,
            .forward = &forward,
            .moves_data = forward.moves_data,
            .on_shares = forward.on_shares};
  const Strings& reads = forward.gradient_reads;
  const auto is_read = [&](const SlotDef& slot) {
    return reads.empty() || std::count(reads.begin(), reads.end(), slot.name) > 0;
  };
  for (const SlotDef& slot : forward.inputs) {
    if (is_read(slot)) def.inputs.push_back(slot);
    if (IsDifferentiable(slot)) {
      def.outputs.push_back({GradName(slot.name), kAnyType, kOptional | (slot.flags & kList)});
    }
  }
  const unsigned any_kind = forward.inputs.front().flags & kAnyKind;
  const bool has_rule = forward.gradient || forward.decompose;
  // A rule can compute a missing forward output again; a kernel cannot.
  const unsigned optional = has_rule ? kOptional : 0;
  for (const SlotDef& slot : forward.outputs) {
    if (!is_read(slot)) continue;
    def.inputs.push_back(
        {slot.name, kAnyType, optional | any_kind | (slot.flags & (kList | kNoGrad | kOptional))});
  }
  const bool several =
      std::count_if(forward.outputs.begin(), forward.outputs.end(), IsDifferentiable) > 1;
  for (const SlotDef& slot : forward.outputs) {
    if (!IsDifferentiable(slot)) continue;
    const unsigned flags = (several ? kOptional : 0) | any_kind | (slot.flags & kList);
    def.inputs.push_back({GradName(slot.name), kAnyType, flags});
  }
  if (has_rule) def.decompose = DecomposeGradient;
  return def;
}

const OpDef& GradientOpOf(const OpDef& forward) {
  const OpDef* def = FindOp(Join({forward.type, kGradTypeSuffix}));
  OARLOCK_CHECK_AS(kUnimplemented, def, "a gradient is needed through '", forward.type,
                   "', which has none");
  return *def;
}

std::optional<OpCall> ForwardCallOf(const OpCall& gradient) {
  OpCall call{gradient.def->forward, gradient.attrs};
  for (const SlotDef& slot : call.def->inputs) {
    const int position = gradient.def->FindInput(slot.name);
    if (position < 0 && !slot.Is(kOptional)) return std::nullopt;
    call.inputs.push_back(position < 0 ? std::vector<ValueId>{} : gradient.inputs[position]);
  }
  return call;
}

bool CarriesGradient(const TensorMeta& meta, bool among_shares) {
  if (among_shares) return meta.kind == VarKind::kTensor && meta.dtype == DataType::kInt64;
  return meta.kind != VarKind::kStepScopes && (kFloats | kComplexes).Has(meta.dtype);
}

}  // namespace oarlock
