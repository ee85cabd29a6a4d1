#include <algorithm>

#include "framework/passes/constant_values.h"
#include "framework/passes/dataflow.h"
#include "framework/passes/passes.h"

namespace oarlock {

void FoldConstants(Segment& segment) {
  const Dataflow flow(segment);
  ConstantValues constants(segment);
  // What leaves the segment may be written to afterwards, so a step makes it anew in each run.
  std::vector<bool> leaves(segment.metas.size());
  for (const auto& port : segment.outputs) leaves[port.value] = true;
  std::set<const Step*> folded;
  for (const Step& step : segment.steps) {
    bool folds = step.place.takes_tuned();
    ForEachValue(step.call.outputs,
                 [&](ValueId id) { folds = folds && !leaves[id] && constants.IsConstant(id); });
    if (folds) folded.insert(&step);
  }
  const auto stays = [&](const Step* reader) { return !folded.contains(reader); };
  for (const Step* step : folded) {
    ForEachValue(step->call.outputs, [&](ValueId id) {
      if (std::ranges::any_of(flow.Readers(id), stays))
        segment.constants[id] = constants.ValueOf(id);
    });
  }
  for (Step& step : segment.steps) {
    if (!stays(&step)) step.call = {};
  }
  EraseEmptied(segment);
}

}  // namespace oarlock
