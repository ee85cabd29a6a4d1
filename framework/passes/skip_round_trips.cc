#include "framework/passes/dataflow.h"
#include "framework/passes/op_names.h"
#include "framework/passes/passes.h"

namespace oarlock {
namespace {

bool HoldsEvery(DataType wide, DataType narrow) {
  return narrow == DataType::kBool || (kHalves.Has(narrow) && wide == DataType::kFloat32) ||
         (kFloats.Has(narrow) && wide == DataType::kFloat64);
}

}  // namespace

void SkipRoundTrips(Segment& segment) {
  const Dataflow flow(segment);
  bool changed = false;
  for (Step& step : segment.steps) {
    if (!Is(&step, op_names::kCast)) continue;
    const Step* first = flow.Producer(InputOf(step));
    if (!Is(first, op_names::kCast)) continue;
    const TensorMeta& original = segment.Meta(InputOf(*first));
    if (original.dtype != segment.Meta(ResultOf(step)).dtype || original.sparse() ||
        !HoldsEvery(segment.Meta(InputOf(step)).dtype, original.dtype)) {
      continue;
    }
    step.call = {&GetOp(op_names::kReshape),
                 {{"shape", original.shape}},
                 first->call.inputs,
                 step.call.outputs};
    changed = true;
  }
  if (changed) DropDeadSteps(segment);
}

}  // namespace oarlock
