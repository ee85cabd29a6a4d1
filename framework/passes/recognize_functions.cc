#include <algorithm>
#include <numbers>

#include "framework/passes/arithmetic.h"
#include "framework/passes/op_names.h"
#include "framework/passes/passes.h"

namespace oarlock {
namespace {

const OpDef& RowNorm() {
  static const OpDef def = FusedOp(op_names::kRowNorm, {"X", "Scale", "Bias"}, {"Y"});
  return def;
}

class Recognizer {
 public:
  explicit Recognizer(Segment& segment) : segment_(segment), sums_(segment) {}

  std::optional<OpCall> Find(const Step& step) const {
    if (Is(&step, op_names::kLayerNorm)) return WithoutStatistics(step);
    if (Is(&step, op_names::kAdd)) return LayerNorm(step);
    const Arithmetic::Product product = sums_.ProductAt(step);
    for (size_t side = 0; product.factors.size() == 2 && side < 2; ++side) {
      const ValueId x = product.factors[side];
      const ValueId gate = product.factors[1 - side];
      if (ShapeOf(x) != ShapeOf(ResultOf(step))) continue;
      std::optional<OpCall> call = product.coefficient == 0.5 ? Gelu(x, gate)
                                   : product.coefficient == 1 ? Swish(x, gate)
                                                              : std::nullopt;
      if (call) return call;
    }
    return std::nullopt;
  }

 private:
  const Shape& ShapeOf(ValueId id) const { return segment_.Meta(id).shape; }

  // The gate is 1 + erf(x / sqrt(2)), or 1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3)).
  std::optional<OpCall> Gelu(ValueId x, ValueId gate) const {
    using std::numbers::sqrt2;
    const auto gelu = [&](bool approximate) {
      return OpCall{&GetOp(op_names::kGelu), {{"approximate", approximate}}, {{x}}};
    };
    const auto [one, curve] = sums_.Shifted(gate);
    if (one != 1) return std::nullopt;
    const Step* erf = sums_.Inner(curve, op_names::kErf);
    if (erf != nullptr && sums_.ProductOf(InputOf(*erf)).Is(1 / sqrt2, {x})) return gelu(false);
    const Step* tanh = sums_.Inner(curve, op_names::kTanh);
    if (tanh == nullptr) return std::nullopt;
    const ValueId cubic = sums_.Scaled(InputOf(*tanh)).second;
    const Step* sum = sums_.Inner(cubic, op_names::kAdd);
    if (sum == nullptr || (InputOf(*sum) != x && InputOf(*sum, 1) != x) ||
        !sums_.ProductOf(InputOf(*tanh)).Is(sqrt2 * std::numbers::inv_sqrtpi, {cubic}) ||
        !sums_.ProductOf(OtherInput(*sum, x)).Is(0.044715, {x, x, x})) {
      return std::nullopt;
    }
    return gelu(true);
  }

  std::optional<OpCall> Swish(ValueId x, ValueId gate) const {
    const Step* sigmoid = sums_.Inner(gate, op_names::kSigmoid);
    if (sigmoid == nullptr) return std::nullopt;
    const ValueId inner = InputOf(*sigmoid);
    const auto [beta, scaled] = inner == x ? std::pair(1.0, x) : sums_.Scaled(inner);
    if (scaled != x) return std::nullopt;
    return OpCall{&GetOp(op_names::kSwish), {{"beta", beta}}, {{x}}};
  }

  // What the value is the mean of, along the last axis. kNoValue if it is none.
  ValueId Averaged(ValueId mean) const {
    const Step* last = mean == kNoValue ? nullptr : sums_.flow().Producer(mean);
    if (last == nullptr) return kNoValue;
    const Arithmetic::Product product = sums_.ProductAt(*last);
    if (product.factors.size() != 1) return kNoValue;
    const Step* sum = sums_.Inner(product.factors[0], op_names::kReduceSum);
    if (sum == nullptr || ShapeOf(InputOf(*sum)).empty()) return kNoValue;
    const Shape& shape = ShapeOf(InputOf(*sum));
    const bool fits = sum->call.attrs.at("axes") == Attribute(Ints{std::ssize(shape) - 1}) &&
                      product.Is(1 / static_cast<double>(shape.back()), product.factors);
    return fits ? InputOf(*sum) : kNoValue;
  }

  // (x - mean) / sqrt(variance + epsilon) * scale + bias.
  std::optional<OpCall> LayerNorm(const Step& shift) const {
    const auto [scaling, bias] = Either(shift, op_names::kMul);
    if (scaling == nullptr) return std::nullopt;
    const auto [division, scale] = Either(*scaling, op_names::kDiv);
    if (division == nullptr) return std::nullopt;
    const ValueId centered = InputOf(*division);
    const Step* centering = sums_.flow().Producer(centered);
    const Step* root = sums_.Inner(InputOf(*division, 1), op_names::kSqrt);
    if (root == nullptr || !Is(centering, op_names::kSub)) return std::nullopt;
    const ValueId x = InputOf(*centering);
    const auto [epsilon, variance] = sums_.Shifted(InputOf(*root));
    const ValueId squares = Averaged(variance);
    if (squares == kNoValue || !sums_.ProductOf(squares).Is(1, {centered, centered}) ||
        Averaged(InputOf(*centering, 1)) != x || ShapeOf(x) != ShapeOf(ResultOf(shift))) {
      return std::nullopt;
    }
    const Shape row{ShapeOf(x).back()};
    if (ShapeOf(scale) != row || ShapeOf(bias) != row) return std::nullopt;
    return OpCall{&RowNorm(), {{"epsilon", epsilon}}, {{x}, {scale}, {bias}}};
  }

  std::optional<OpCall> WithoutStatistics(const Step& norm) const {
    for (const size_t slot : {1, 2}) {
      if (!sums_.flow().Readers(norm.call.outputs[slot][0]).empty()) return std::nullopt;
    }
    return OpCall{&RowNorm(), norm.call.attrs, norm.call.inputs};
  }

  // The step of this type that gives one operand, and the other operand.
  std::pair<const Step*, ValueId> Either(const Step& step, std::string_view type) const {
    for (const size_t side : {0, 1}) {
      if (const Step* inner = sums_.Inner(InputOf(step, side), type))
        return {inner, InputOf(step, 1 - side)};
    }
    return {nullptr, kNoValue};
  }

  const Segment& segment_;
  Arithmetic sums_;
};

}  // namespace

void RecognizeFunctions(Segment& segment) {
  const Recognizer recognizer(segment);
  bool changed = false;
  for (Step& step : segment.steps) {
    if (!IsTunedFloat(step, segment)) continue;
    std::optional<OpCall> call = recognizer.Find(step);
    if (!call) continue;
    call->outputs = {step.call.outputs[0]};
    step.call = std::move(*call);
    changed = true;
  }
  if (changed) DropDeadSteps(segment);
}

}  // namespace oarlock
