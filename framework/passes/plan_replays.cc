#include <algorithm>

#include "framework/passes/passes.h"

namespace oarlock {
namespace {

// Fewer are queued one by one about as quickly.
constexpr int kLeastKernels = 4;

void HoistUploads(Segment& segment) {
  std::vector<bool> is_early(segment.metas.size());
  for (const auto& port : segment.inputs) is_early[port.value] = true;
  std::vector<Step> early;
  std::vector<Step> late;
  for (Step& step : segment.steps) {
    bool moves = step.transfers || step.viewed != kNoValue;
    ForEachValue(step.call.inputs, [&](ValueId id) { moves = moves && is_early[id]; });
    ForEachValue(step.call.outputs, [&](ValueId id) {
      const LoDMeta& lod = segment.Meta(id).lod;
      is_early[id] = moves = moves && (lod.empty() || is_early[lod.source]);
    });
    (moves ? early : late).push_back(std::move(step));
  }
  std::move(late.begin(), late.end(), std::back_inserter(early));
  segment.steps = std::move(early);
}

}  // namespace

void PlanReplays(Segment& segment) {
  const auto& steps = segment.steps;
  if (std::none_of(steps.begin(), steps.end(), [](const Step& step) { return step.replayable; }))
    return;
  HoistUploads(segment);
  for (size_t begin = 0; begin < steps.size();) {
    size_t end = begin;
    int kernels = 0;
    for (; end < steps.size() && (steps[end].skipped || steps[end].replayable); ++end)
      kernels += steps[end].skipped ? 0 : 1;
    if (kernels >= kLeastKernels) segment.replays.push_back({begin, end});
    begin = end + 1;
  }
}

}  // namespace oarlock
