#include "framework/passes/dataflow.h"

#include <algorithm>

namespace oarlock {

bool IsTunedFloat(const Step& step, const Segment& segment) {
  const Slots<ValueId>& outputs = step.call.outputs;
  if (!step.place.takes_tuned() || outputs.empty() || outputs[0].size() != 1) return false;
  const TensorMeta& result = segment.Meta(ResultOf(step));
  return result.dtype == DataType::kFloat32 && !result.sparse() && result.numel() > 0;
}

Dataflow::Dataflow(Segment& segment)
    : producers_(segment.metas.size()), readers_(segment.metas.size()) {
  for (Step& step : segment.steps) {
    ForEachValue(step.call.inputs, [&](ValueId id) { readers_[id].push_back(&step); });
    ForEachValue(step.call.outputs, [&](ValueId id) { producers_[id] = &step; });
  }
  for (const auto& port : segment.outputs) readers_[port.value].push_back(nullptr);
}

OpDef FusedOp(std::string_view type, const Strings& inputs, const Strings& outputs) {
  OpDef def{.type = std::string(type)};
  for (const std::string& name : inputs) def.inputs.push_back({name});
  for (const std::string& name : outputs) def.outputs.push_back({name});
  return def;
}

bool HasKernelFor(const OpCall& call, std::span<const OpCall> fused, Segment& segment) {
  return std::ranges::any_of(KernelsOf(call.def->type), [&](const KernelDef& kernel) {
    PrepareContext probe(call, segment, false);
    probe.surroundings.fused = fused;
    return static_cast<bool>(kernel.prepare(probe));
  });
}

std::vector<OpCall> CallsOf(std::initializer_list<const Step*> steps) {
  std::vector<OpCall> calls;
  for (const Step* step : steps) {
    if (step != nullptr) calls.push_back(step->call);
  }
  return calls;
}

void EraseEmptied(Segment& segment) {
  std::erase_if(segment.steps, [](const Step& step) { return step.call.def == nullptr; });
}

}  // namespace oarlock
