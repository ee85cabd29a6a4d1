#include <algorithm>

#include "framework/passes/dataflow.h"
#include "framework/passes/op_names.h"
#include "framework/passes/passes.h"

namespace oarlock {
namespace {

// Steps between two readers, below which little else could use the memory.
constexpr int64_t kLeastGap = 8;

// The last reader of the norm's result, if it comes long after the others, and X outlives it.
Step* LateReader(const Step& norm, const Dataflow& flow) {
  const std::vector<Step*>& readers = flow.Readers(ResultOf(norm));
  if (readers.size() < 2 || readers.back() == nullptr) return nullptr;
  const Step* end_of_x = flow.Readers(InputOf(norm)).back();
  const bool pays = readers.back() - readers[readers.size() - 2] > kLeastGap &&
                    Is(end_of_x, op_names::kRectifiedNormGrad) && end_of_x > readers.back();
  return pays ? readers.back() : nullptr;
}

}  // namespace

void Recompute(Segment& segment) {
  const Dataflow flow(segment);
  std::multimap<const Step*, Step> before;
  for (const Step& step : segment.steps) {
    Step* reader = Is(&step, op_names::kRectifiedNorm) ? LateReader(step, flow) : nullptr;
    if (reader == nullptr) continue;
    Step again = step;
    const OpDef& def = *again.call.def;
    if (!again.call.inputs[def.InputIndex("Residual")].empty()) continue;
    const auto is_kept = [&](const char* slot) {
      return !step.call.outputs[def.OutputIndex(slot)].empty();
    };
    if (is_kept("Mean") != is_kept("Variance")) continue;
    for (const std::string statistic : {"Mean", "Variance"}) {
      auto& given = again.call.inputs[def.InputIndex("Given" + statistic)];
      if (given.empty()) given.swap(again.call.outputs[def.OutputIndex(statistic)]);
    }
    again.call.outputs[0] = {segment.AddValue(segment.Meta(ResultOf(step)))};
    for (auto& ids : reader->call.inputs)
      std::ranges::replace(ids, ResultOf(step), ResultOf(again));
    before.emplace(reader, std::move(again));
  }
  std::vector<Step> steps;
  for (Step& step : segment.steps) {
    for (auto [at, end] = before.equal_range(&step); at != end; ++at) steps.push_back(at->second);
    steps.push_back(std::move(step));
  }
  segment.steps = std::move(steps);
}

}  // namespace oarlock
