#include <algorithm>

#include "framework/passes/passes.h"
#include "platform/flags.h"

namespace oarlock {

void DropDeadSteps(Segment& segment) {
  // Other passes leave their leftovers to this one.
  if (!flags::Optimizes(Optimization::kDropDeadSteps)) return;
  std::vector<bool> needed(segment.metas.size());
  for (const auto& port : segment.outputs) needed[port.value] = true;
  std::vector<Step> kept;
  for (auto step = segment.steps.rbegin(); step != segment.steps.rend(); ++step) {
    bool is_needed = step->call.def->has_effects;
    for (size_t slot = 0; slot < step->call.outputs.size(); ++slot) {
      auto& ids = step->call.outputs[slot];
      if (std::any_of(ids.begin(), ids.end(), [&](ValueId id) { return needed[id]; })) {
        is_needed = true;
      } else if (step->call.def->outputs[slot].Is(kOptional)) {
        ids.clear();
      }
    }
    if (!is_needed) continue;
    ForEachValue(step->call.inputs, [&](ValueId id) { needed[id] = true; });
    ForEachValue(step->call.outputs, [&](ValueId id) {
      if (const LoDMeta& lod = segment.metas[id].lod; !lod.empty()) needed[lod.source] = true;
    });
    kept.push_back(std::move(*step));
  }
  segment.steps.assign(std::make_move_iterator(kept.rbegin()),
                       std::make_move_iterator(kept.rend()));
}

}  // namespace oarlock
