#include "framework/passes/dataflow.h"
#include "framework/passes/op_names.h"
#include "framework/passes/passes.h"

namespace oarlock {
namespace {

// `plain` under another name.
OpDef Like(std::string_view plain, std::string_view type) {
  const OpDef& def = GetOp(plain);
  return {.type = std::string(type), .inputs = def.inputs, .outputs = def.outputs};
}

const OpDef& RectifiedNorm() {
  static const OpDef def = [] {
    OpDef made = Like(op_names::kBatchNorm, op_names::kRectifiedNorm);
    made.inputs.push_back({"Residual", kAnyType, kOptional});
    return made;
  }();
  return def;
}

const OpDef& RectifiedNormGrad() {
  static const OpDef def = Like(op_names::kBatchNormGrad, op_names::kRectifiedNormGrad);
  return def;
}

class NormFuser {
 public:
  explicit NormFuser(Segment& segment) : segment_(segment), flow_(segment) {}

  // The fused step keeps the norm's turn, since its statistics may be read at once.
  void Fuse(Step& norm) {
    Step* next = flow_.OnlyReader(ResultOf(norm));
    Step* addition = Is(next, op_names::kAdd) && next->place.takes_tuned() ? next : nullptr;
    std::vector<ValueId> residual;
    if (addition != nullptr) {
      residual = {OtherInput(*addition, ResultOf(norm))};
      const Step* source = flow_.Producer(residual[0]);
      if (segment_.Meta(residual[0]).shape != segment_.Meta(ResultOf(norm)).shape ||
          (source != nullptr && source > &norm)) {
        return;
      }
      next = flow_.OnlyReader(ResultOf(*addition));
    }
    if (!Is(next, op_names::kRelu) || !next->place.takes_tuned()) return;
    if (addition == nullptr) FuseGradients(norm, ResultOf(*next));
    norm.fused = CallsOf({&norm, addition, next});
    norm.call.def = &RectifiedNorm();
    norm.call.inputs.push_back(residual);
    norm.call.outputs[0] = next->call.outputs[0];
    next->call = {};
    if (addition != nullptr) addition->call = {};
  }

 private:
  // Without a residual, the gradient's kernel can tell from X where the result was positive.
  void FuseGradients(const Step& norm, ValueId rectified) {
    for (Step* gate : flow_.Readers(rectified)) {
      if (!Is(gate, op_names::kReluGrad) || InputOf(*gate) != rectified) continue;
      Step* gradient = flow_.OnlyReader(ResultOf(*gate));
      if (!Is(gradient, op_names::kBatchNormGrad) || !IsGradientOf(*gradient, norm) ||
          gradient->call.inputs.back() != gate->call.outputs[0]) {
        continue;
      }
      gradient->fused = CallsOf({gate, gradient});
      gradient->place = norm.place;
      gradient->call.def = &RectifiedNormGrad();
      gradient->call.inputs.back() = gate->call.inputs.back();
      gate->call = {};
    }
  }

  static bool IsGradientOf(const Step& gradient, const Step& norm) {
    const OpCall& forward = norm.call;
    const auto is_given = [&](const std::vector<SlotDef>& slots, const Slots<ValueId>& ids) {
      for (size_t i = 0; i < slots.size(); ++i) {
        const int slot = gradient.call.def->FindInput(slots[i].name);
        if (slot >= 0 && gradient.call.inputs[slot] != ids[i]) return false;
      }
      return true;
    };
    return gradient.call.attrs == forward.attrs && is_given(forward.def->inputs, forward.inputs) &&
           is_given(forward.def->outputs, forward.outputs);
  }

  const Segment& segment_;
  Dataflow flow_;
};

}  // namespace

void FuseBatchNorm(Segment& segment) {
  NormFuser fuser(segment);
  for (Step& step : segment.steps) {
    if (!Is(&step, op_names::kBatchNorm) || !step.place.takes_tuned()) continue;
    const TensorMeta& x = segment.Meta(InputOf(step));
    if (x.dtype == DataType::kFloat32 && x.numel() > 0) fuser.Fuse(step);
  }
  EraseEmptied(segment);
}

}  // namespace oarlock
