#include "framework/passes/product_tail.h"

#include "framework/passes/op_names.h"
#include "framework/passes/passes.h"

namespace oarlock {

std::vector<Step*> ProductTail::WayToNext() const {
  std::vector<Step*> way;
  for (ValueId id = result();; id = ResultOf(*way.back())) {
    Step* step = flow_.OnlyReader(id);
    if (step == nullptr || step->call.def == nullptr || !step->place.takes_tuned()) return {};
    way.push_back(step);
    if (!Is(step, op_names::kReshape)) return way;
    if (!Is(steps_[0], op_names::kMatmul) &&
        segment_.Meta(id).shape != segment_.Meta(ResultOf(*step)).shape) {
      return {};
    }
  }
}

Step* ProductTail::Next() const {
  const std::vector<Step*> way = WayToNext();
  return way.empty() ? nullptr : way.back();
}

ValueId ProductTail::NextResidual() const {
  const std::vector<Step*> way = WayToNext();
  if (way.empty() || !Is(way.back(), op_names::kAdd)) return kNoValue;
  const ValueId own = way.size() > 1 ? ResultOf(*way[way.size() - 2]) : result();
  const ValueId other = OtherInput(*way.back(), own);
  return segment_.Meta(other).shape == segment_.Meta(own).shape ? other : kNoValue;
}

void ProductTail::TakeNext() {
  for (Step* step : WayToNext()) steps_.push_back(step);
}

std::vector<OpCall> ProductTail::Calls() const {
  std::vector<OpCall> calls = steps_[0]->fused;
  for (size_t i = calls.empty() ? 0 : 1; i < steps_.size(); ++i) {
    if (!Is(steps_[i], op_names::kReshape)) calls.push_back(steps_[i]->call);
  }
  return calls;
}

void ProductTail::ReplaceBy(OpCall call) const {
  call.outputs = {{result()}};
  Step fused{std::move(call), steps_[0]->source, steps_[0]->place, Calls()};
  for (Step* step : steps_) step->call = {};
  *steps_.back() = std::move(fused);
}

void ReplaceProducts(Segment& segment, FunctionRef<bool(Step&)> replace) {
  bool changed = false;
  for (Step& step : segment.steps) {
    if ((Is(&step, op_names::kConv) || Is(&step, op_names::kMatmul)) && IsTunedFloat(step, segment))
      changed |= replace(step);
  }
  EraseEmptied(segment);
  if (changed) DropDeadSteps(segment);
}

std::pair<ValueId, bool> Untransposed(ValueId weights, const Segment& segment,
                                      const Dataflow& flow) {
  const Step* step = flow.Producer(weights);
  if (Is(step, op_names::kTranspose) && segment.Meta(weights).rank() == 2 &&
      step->call.attrs.at("axes") == Attribute(Ints{1, 0})) {
    return {InputOf(*step), true};
  }
  return {weights, false};
}

}  // namespace oarlock
