#include "framework/passes/dataflow.h"
#include "framework/passes/op_names.h"
#include "framework/passes/passes.h"

namespace oarlock {
namespace {

bool IsAlongRows(const Step& step, const Segment& segment) {
  const int64_t axis = std::get<int64_t>(step.call.attrs.at("axis").variant());
  return axis == -1 || axis == segment.Meta(InputOf(step)).rank() - 1;
}

// The step that spreads a gradient out to the places of `pick`, for this step alone to read.
Step* SpreadBefore(const Step* gradient, const Step& pick, const Dataflow& flow) {
  if (!Is(gradient, op_names::kLogSoftmaxGrad)) return nullptr;
  const ValueId dense = gradient->call.inputs.back()[0];
  Step* spread = flow.Producer(dense);
  const bool matches = Is(spread, op_names::kAddAlongAxis) && flow.OnlyReader(dense) != nullptr &&
                       InputOf(*spread, 1) == InputOf(pick, 1);
  return matches ? spread : nullptr;
}

void Fuse(Step& softmax, Segment& segment, const Dataflow& flow) {
  static const OpDef forward = FusedOp(op_names::kLogSoftmaxAt, {"X", "Index"}, {"Out", "Norms"});
  static const OpDef backward =
      FusedOp(op_names::kLogSoftmaxAtGrad, {"X", "Index", "Norms", "Out@GRAD"}, {"X@GRAD"});
  const std::vector<Step*>& readers = flow.Readers(ResultOf(softmax));
  if (readers.empty() || readers.size() > 2) return;
  Step* pick = readers[0];
  if (!Is(pick, op_names::kTakeAlongAxis) || !IsAlongRows(*pick, segment)) return;
  const ValueId index = InputOf(*pick, 1);
  if (segment.Meta(index).shape.back() != 1) return;
  Step* gradient = readers.size() == 2 ? readers[1] : nullptr;
  Step* spread = SpreadBefore(gradient, *pick, flow);
  if (readers.size() == 2 &&
      (spread == nullptr || !IsAlongRows(*spread, segment) || !IsAlongRows(*gradient, segment))) {
    return;
  }

  const ValueId x = InputOf(softmax);
  const ValueId norms = segment.AddValue({DataType::kFloat32, {segment.Meta(index).numel(), 2}});
  if (gradient != nullptr) {
    gradient->fused = CallsOf({spread, gradient});
    gradient->call = {
        &backward, {}, {{x}, {index}, {norms}, {InputOf(*spread)}}, gradient->call.outputs};
    spread->call = {};
  }
  pick->fused = CallsOf({&softmax, pick});
  pick->call = {&forward, {}, {{x}, {index}}, {pick->call.outputs[0], {norms}}};
  pick->place = softmax.place;
  if (gradient != nullptr) gradient->place = softmax.place;
  softmax.call = {};
}

}  // namespace

void FuseCrossEntropy(Segment& segment) {
  const Dataflow flow(segment);
  for (Step& step : segment.steps) {
    if (!Is(&step, op_names::kLogSoftmax) || !step.place.takes_tuned()) continue;
    const TensorMeta& x = segment.Meta(InputOf(step));
    if (x.dtype == DataType::kFloat32 && x.rank() > 0 && x.numel() > 0 &&
        IsAlongRows(step, segment))
      Fuse(step, segment, flow);
  }
  EraseEmptied(segment);
}

}  // namespace oarlock
