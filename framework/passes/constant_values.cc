#include "framework/passes/constant_values.h"

#include <algorithm>

#include "framework/passes/op_names.h"
#include "framework/passes/passes.h"
#include "framework/segment_run.h"

namespace oarlock {
namespace {

// Each binding keeps its own.
constexpr size_t kMostBytes = size_t{256} << 10;

// A user's op may do more than compute, so only primitives and activations count.
bool IsPure(const OpDef& def) {
  return !def.random && !def.has_effects && !def.on_shares &&
         (def.type.starts_with(op_names::kPrimitivePrefix) || !def.in_place.empty());
}

}  // namespace

bool ConstantValues::IsConstant(const Step& step) const {
  bool holds = IsPure(*step.call.def);
  ForEachValue(step.call.inputs, [&](ValueId id) { holds = holds && producers_.contains(id); });
  ForEachValue(step.call.outputs, [&](ValueId id) {
    const TensorMeta& meta = segment_.Meta(id);
    holds = holds && meta.kind == VarKind::kTensor && meta.lod.empty() && IsKnown(meta.shape) &&
            ByteSize(meta.dtype, meta.shape) <= kMostBytes;
  });
  if (!holds) return false;
  const DataType dtype = KernelTypeOf(step.call, segment_);
  return std::ranges::any_of(KernelsOf(step.call.def->type), [&](const KernelDef& kernel) {
    return kernel.place == kCpu && !kernel.is_tuned && kernel.dtypes.Has(dtype);
  });
}

bool ConstantValues::IsConstant(ValueId id) {
  for (; steps_seen_ < segment_.steps.size(); ++steps_seen_) {
    const Step& step = segment_.steps[steps_seen_];
    if (IsConstant(step))
      ForEachValue(step.call.outputs, [&](ValueId made) { producers_[made] = steps_seen_; });
  }
  return producers_.contains(id);
}

const Tensor& ConstantValues::ValueOf(ValueId id) {
  std::set<size_t> needed;
  for (std::vector<ValueId> open{id}; !open.empty();) {
    const ValueId next = open.back();
    open.pop_back();
    if (values_.contains(next) || !needed.insert(producers_.at(next)).second) continue;
    ForEachValue(segment_.steps[producers_[next]].call.inputs,
                 [&](ValueId input) { open.push_back(input); });
  }
  for (const size_t index : needed) Compute(segment_.steps[index]);
  return values_.at(id);
}

void ConstantValues::Compute(const Step& step) {
  Segment alone;
  OpCall call = step.call;
  for (auto* slots : {&call.inputs, &call.outputs}) {
    for (auto& ids : *slots) {
      for (ValueId& id : ids) {
        if (id == kNoValue) continue;
        const ValueId own = alone.AddValue(segment_.Meta(id));
        if (slots == &call.inputs) alone.constants[own] = values_.at(id);
        if (slots == &call.outputs) alone.outputs.push_back({id, own});
        id = own;
      }
    }
  }
  alone.steps.push_back({std::move(call), step.source, {}});
  ChooseKernels(alone);
  PlanMemory(alone, {});
  SegmentRun run(alone, {}, 0);
  for (const Step& part : alone.steps) run.RunStep(part);
  for (const auto& port : alone.outputs) values_[port.graph_value] = run.value(port.value).tensor();
}

}  // namespace oarlock
