#include "framework/passes/arithmetic.h"
#include "framework/passes/op_names.h"
#include "framework/passes/passes.h"

namespace oarlock {
namespace {

const OpDef& Attention() {
  // K has its steps along the last axis, as the first product takes it.
  static const OpDef def = FusedOp(op_names::kAttention, {"Q", "K", "V", "Mask"}, {"Out"});
  return def;
}

bool IsBareProduct(const Step* step) {
  return Is(step, op_names::kMatmul) && step->call.inputs[2].empty();
}

// PyTorch gives a row that is masked throughout weights of 0, by where(w == w, w, 0). Returns the
// softmax before such a step.
const Step* GuardedSoftmax(ValueId weights, const Arithmetic& sums) {
  const Step* choice = sums.Inner(weights, op_names::kWhere);
  if (choice == nullptr || sums.Number(InputOf(*choice, 1)) != 0.0) return nullptr;
  const ValueId raw = InputOf(*choice);
  const Step* test = sums.Inner(InputOf(*choice, 2), op_names::kEqual);
  const Step* softmax = sums.flow().Producer(raw);
  const bool fits = test != nullptr && InputOf(*test) == raw && InputOf(*test, 1) == raw &&
                    sums.flow().Readers(raw).size() == 3 && Is(softmax, op_names::kSoftmax);
  return fits ? softmax : nullptr;
}

bool Fuse(Step& mixing, const Arithmetic& sums, Segment& segment) {
  const Step* guarded = GuardedSoftmax(InputOf(mixing), sums);
  const Step* softmax =
      guarded != nullptr ? guarded : sums.Inner(InputOf(mixing), op_names::kSoftmax);
  if (softmax == nullptr) return false;
  const Shape& shape = segment.Meta(InputOf(mixing)).shape;
  const int64_t axis = std::get<int64_t>(softmax->call.attrs.at("axis").variant());
  if (axis != -1 && axis != std::ssize(shape) - 1) return false;

  ValueId scores = InputOf(*softmax);
  std::vector<ValueId> mask;
  const Step* masking = sums.Inner(scores, op_names::kAdd);
  if (masking != nullptr) {
    const ValueId first = sums.Scaled(InputOf(*masking)).second;
    scores = InputOf(*masking, sums.Inner(first, op_names::kMatmul) != nullptr ? 0 : 1);
    mask = {OtherInput(*masking, scores)};
  }
  const auto [scale, raw] = sums.Scaled(scores);
  const Step* scoring = sums.Inner(raw, op_names::kMatmul);
  if (!IsBareProduct(scoring) || segment.Meta(raw).shape != shape) return false;
  const auto [query_scale, query] = sums.Scaled(InputOf(*scoring));
  const auto [key_scale, key] = sums.Scaled(InputOf(*scoring, 1));
  OpCall call{&Attention(),
              {{"scale", scale * query_scale * key_scale}, {"zeroes_nan", guarded != nullptr}},
              {{query}, {key}, {InputOf(mixing, 1)}, mask},
              mixing.call.outputs};
  if (!HasKernelFor(call, {}, segment)) return false;
  mixing.fused = CallsOf({scoring, masking, softmax, &mixing});
  mixing.call = std::move(call);
  return true;
}

}  // namespace

void FuseAttention(Segment& segment) {
  const Arithmetic sums(segment);
  bool changed = false;
  for (Step& step : segment.steps) {
    if (IsBareProduct(&step) && IsTunedFloat(step, segment)) changed |= Fuse(step, sums, segment);
  }
  if (changed) DropDeadSteps(segment);
}

}  // namespace oarlock
