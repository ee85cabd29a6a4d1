// The two cross entropies of secrets, which also give the softmax and the sigmoid.
#include <bit>
#include <cmath>

#include "operators/moves.h"
#include "operators/mpc/declare.h"

namespace oarlock::mpc {
namespace {

// The gradient that arrives at one of two outputs, or else none.
std::optional<Secret> GradIfAny(const Builder& b, std::string_view output) {
  return b.Grad(output) ? std::optional(Grad(b, output)) : std::nullopt;
}

Secret Zeros(const Secret& like) { return Broadcast(Public(like, 0, kFractionBits), like.shape()); }

// Its secrets are [outer, classes, inner].
class Softmax {
 public:
  explicit Softmax(const Builder& b) : b_(b), split_(SplitOf(b)) {
    const Secret logits = Arranged(In(b, "Logits"));
    if (b.Bool("use_relu")) {
      const Secret kept = Where(IsPositive(logits), logits);
      probabilities = Quotient(kept, Sum(kept, {1}), kFineBits);
      return;
    }
    shifted_ = logits - Maximum(logits).value();
    const Secret powers = ExpOfNonPositive(shifted_);
    total_ = Sum(powers, {1});
    probabilities = Rounded(powers * Reciprocal(total_, RangeOfTotal()), kFineBits);
  }

  Secret Arranged(const Secret& x) const {
    return Reshape(x, {split_.outer, split_.size, split_.inner});
  }
  Secret ForEachRow(const Secret& x) const { return Reshape(x, {split_.outer, 1, split_.inner}); }

  Secret Logarithms() const {
    if (!b_.Bool("use_relu")) return shifted_ - Rounded(Log(total_, RangeOfTotal()));
    return Rounded(
        Log(probabilities + std::ldexp(1.0, -kFineBits), {.low = -kFineBits, .high = 1}));
  }

  // A class's number becomes a one-hot row: it lies above all the bounds before it, and no later
  // one.
  Secret Labels() const {
    const Secret label = In(b_, "Label");
    if (b_.Bool("soft_label") || (label.shape() == In(b_, "Logits").shape() && split_.size > 1))
      return Arranged(label);
    const Value bounds = Cast(Counting(b_, split_.size + 1, 1), DataType::kFloat64) - 0.5;
    const Secret above = Where(IsPositive(ForEachRow(label) - Public(bounds)), Public(label, 1, 0));
    return SliceAxis(above, 1, 0, split_.size) - SliceAxis(above, 1, 1, split_.size);
  }

  Secret probabilities;

 private:
  static AxisSplit SplitOf(const Builder& b) {
    const Shape shape = In(b, "Logits").shape();
    return {shape, NormalizeAxis(b.Int("axis"), std::ssize(shape))};
  }

  Range RangeOfTotal() const {
    return {0, static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(split_.size)))};
  }

  const Builder& b_;
  AxisSplit split_;
  Secret shifted_;
  Secret total_;
};

void InferSoftmaxLoss(ShapeContext& ctx) {
  const Shape logits = SecretShape(ctx, "Logits");
  const Shape label = SecretShape(ctx, "Label");
  const int64_t axis = NormalizeAxis(ctx.Int("axis"), std::ssize(logits));
  const Shape loss = WithSize(logits, axis, 1);
  OARLOCK_CHECK(logits[axis] != 0, "input Logits must have a class, but got ", ctx.Input("Logits"));
  OARLOCK_CHECK(MayEqual(label, logits) || (!ctx.Bool("soft_label") && MayEqual(label, loss)),
                "input Label must be like Logits, ", ctx.Input("Logits"),
                ", or without soft_label hold one class's number for each row, but got ",
                ctx.Input("Label"));
  ctx.Set("Softmax", SharesOf(logits));
  ctx.Set("Loss", SharesOf(loss));
}

void DecomposeSoftmaxLoss(Builder& b) {
  const Softmax softmax(b);
  Set(b, "Softmax", softmax.probabilities);
  Set(b, "Loss", -Sum(softmax.Labels() * softmax.Logarithms(), {1}));
}

// With use_relu it is still the true softmax's rule, as in SecureML.
void SoftmaxLossGradient(Builder& b) {
  const Softmax softmax(b);
  const Secret p = softmax.Arranged(In(b, "Softmax"));
  Secret total = Zeros(p);
  if (const auto grad = GradIfAny(b, "Loss")) {
    const Secret labels = softmax.Labels();
    total = Rounded(p * Sum(labels, {1}) - labels) * softmax.ForEachRow(*grad);
  }
  if (const auto grad = GradIfAny(b, "Softmax")) {
    const Secret each = softmax.Arranged(*grad);
    total = total + p * (each - Rounded(Sum(each * p, {1})));
  }
  SetGrad(b, "Logits", total);
}

void DecomposeSigmoidLoss(Builder& b) {
  const Logistic logistic(In(b, "X"));
  Set(b, "Sigmoid", logistic.Sigmoid());
  Set(b, "Out", logistic.Softplus() - In(b, "X") * In(b, "Label"));
}

void SigmoidLossGradient(Builder& b) {
  const Secret p = In(b, "Sigmoid");
  Secret total = Zeros(p);
  if (const auto grad = GradIfAny(b, "Out")) total = (p - In(b, "Label")) * *grad;
  if (const auto grad = GradIfAny(b, "Sigmoid")) total = total + Rounded(p - p * p) * *grad;
  SetGrad(b, "X", total);
}

}  // namespace

OARLOCK_REGISTER() {
  SecureOp("mpc_softmax_with_cross_entropy",
           "The cross entropy of softmax(Logits). With use_relu, relu takes the place of exp. "
           "use_long_div has no effect.",
           DecomposeSoftmaxLoss)
      .Input("Logits", kShares)
      .Input("Label", kShares, kNoGrad)
      .Output("Softmax", kIntermediate)
      .Output("Loss")
      .Attr("soft_label", false)
      .Attr("axis", -1)
      .Attr("use_relu", false)
      .Attr("use_long_div", true)
      .InferShape(InferSoftmaxLoss)
      .Gradient(SoftmaxLossGradient);

  SecureOp("mpc_sigmoid_cross_entropy_with_logits",
           "The binary cross entropy of sigmoid(X), and that sigmoid.", DecomposeSigmoidLoss)
      .Input("X", kShares)
      .Input("Label", kShares, kNoGrad)
      .Output("Out")
      .Output("Sigmoid", kIntermediate)
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectLike("Label", "X");
        for (const char* slot : {"Out", "Sigmoid"}) ctx.Set(slot, SharesOf(SecretShape(ctx, "X")));
      })
      .Gradient(SigmoidLossGradient);
}

}  // namespace oarlock::mpc
