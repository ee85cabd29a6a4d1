#include <algorithm>
#include <utility>

#include "framework/passes/op_names.h"
#include "framework/passes/passes.h"
#include "framework/registry.h"

namespace oarlock {
namespace {

bool IsCast(const Step& step) { return step.call.def->type == op_names::kCast; }

bool IsView(const Step& step) {
  return step.call.def->type == op_names::kReshape || step.call.def->type == op_names::kTranspose;
}

class HalfKeeper {
 public:
  explicit HalfKeeper(Segment& segment)
      : segment_(segment),
        steps_(std::exchange(segment.steps, {})),
        producers_(segment.metas.size()),
        readers_(segment.metas.size()) {
    for (const auto& port : segment.outputs) readers_[port.value].push_back(nullptr);
    for (Step& step : steps_) {
      ForEachValue(step.call.inputs, [&](ValueId id) { readers_[id].push_back(&step); });
      ForEachValue(step.call.outputs, [&](ValueId id) { producers_[id] = &step; });
    }
  }

  void Run() {
    for (Step& step : steps_) {
      if (!IsCast(step) && !IsView(step) && IsWide(KernelTypeOf(step.call, segment_))) Narrow(step);
      segment_.steps.push_back(step);
    }
  }

 private:
  static bool IsWide(DataType dtype) { return dtype == DataType::kFloat32; }
  DataType TypeOf(ValueId id) const { return segment_.Meta(id).dtype; }

  // The dtype that `id` was cast from, through views; else its own.
  DataType TypeBefore(ValueId id) const {
    const Step* step = producers_[id];
    if (step == nullptr || !(IsCast(*step) || IsView(*step))) return TypeOf(id);
    const ValueId input = step->call.inputs[0][0];
    return IsCast(*step) ? TypeOf(input) : TypeBefore(input);
  }

  // The dtype that its only reader casts it to, through views; else its own.
  DataType TypeAfter(ValueId id) const {
    const Step* step = readers_[id].size() == 1 ? readers_[id][0] : nullptr;
    if (step == nullptr || !(IsCast(*step) || IsView(*step))) return TypeOf(id);
    const ValueId output = step->call.outputs[0][0];
    return IsCast(*step) ? TypeOf(output) : TypeAfter(output);
  }

  ValueId AddLike(ValueId id, DataType half) {
    TensorMeta meta = segment_.Meta(id);
    meta.dtype = half;
    return segment_.AddValue(std::move(meta));
  }

  // The value before its cast, with the same views applied. Others may still read the wide one.
  ValueId Uncast(ValueId id, DataType half) {
    Step view = *producers_[id];
    if (IsCast(view)) return view.call.inputs[0][0];
    view.call.inputs = {{Uncast(view.call.inputs[0][0], half)}};
    view.call.outputs = {{AddLike(id, half)}};
    return segment_.steps.emplace_back(std::move(view)).call.outputs[0][0];
  }

  // Makes the value narrow from its birth, and its cast a view.
  void Retype(ValueId id, DataType half) {
    segment_.metas[id].dtype = half;
    Step& reader = *readers_[id][0];
    if (IsView(reader)) return Retype(reader.call.outputs[0][0], half);
    reader.call.def = &GetOp(op_names::kReshape);
    reader.call.attrs = {{"shape", segment_.Meta(id).shape}};
  }

  template <class Replacement>
  void ReplaceWide(Slots<ValueId>& slots, const Replacement& replacement) {
    for (auto& ids : slots) {
      for (ValueId& id : ids) {
        if (id != kNoValue && IsWide(TypeOf(id))) id = replacement(id);
      }
    }
  }

  bool HasKernel(const Step& step, DataType half) {
    OpCall call = step.call;
    for (auto* side : {&call.inputs, &call.outputs})
      ReplaceWide(*side, [&](ValueId id) { return AddLike(id, half); });
    for (const KernelDef& kernel : KernelsOf(call.def->type)) {
      if (kernel.place != step.place.name || !kernel.dtypes.Has(half) ||
          (segment_.device == nullptr && !(kernel.is_tuned && step.place.takes_tuned()))) {
        continue;
      }
      PrepareContext probe(call, segment_, step.place.asked_for, step.place.device);
      if (kernel.prepare(probe)) return true;
    }
    return false;
  }

  void Narrow(Step& step) {
    std::vector<DataType> around;
    ForEachValue(step.call.inputs, [&](ValueId id) {
      if (IsWide(TypeOf(id))) around.push_back(TypeBefore(id));
    });
    if (around.empty() || !kHalves.Has(around[0])) return;
    bool is_plain = true;
    ForEachValue(step.call.outputs, [&](ValueId id) {
      if (IsWide(TypeOf(id))) around.push_back(TypeAfter(id));
      is_plain = is_plain && segment_.Meta(id).lod.source != id && !segment_.Meta(id).sparse() &&
                 IsKnown(segment_.Meta(id).shape);
    });
    const DataType half = around[0];
    if (!is_plain || around != std::vector(around.size(), half) || !HasKernel(step, half)) return;
    ReplaceWide(step.call.inputs, [&](ValueId id) { return Uncast(id, half); });
    ForEachValue(step.call.outputs, [&](ValueId id) {
      if (IsWide(TypeOf(id))) Retype(id, half);
    });
  }

  Segment& segment_;
  std::vector<Step> steps_;
  std::vector<const Step*> producers_;
  std::vector<std::vector<Step*>> readers_;  // Null stands for whoever reads the segment's output.
};

}  // namespace

void KeepHalves(Segment& segment) {
  const auto is_half = [](const TensorMeta& meta) { return kHalves.Has(meta.dtype); };
  if (std::ranges::none_of(segment.metas, is_half)) return;
  HalfKeeper(segment).Run();
  DropDeadSteps(segment);
}

}  // namespace oarlock
