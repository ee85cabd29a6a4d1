#include "framework/passes/dataflow.h"

namespace oarlock {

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
