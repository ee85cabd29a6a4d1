// Updates of secret parameters at a public rate.
#include <cmath>

#include "operators/functions.h"
#include "operators/mpc/declare.h"

namespace oarlock::mpc {
namespace {

constexpr int64_t kRateBits = 28;

Value Number(const Builder& b, std::string_view slot) {
  return Reshape(Cast(b.In(slot), DataType::kFloat64), {});
}

void Descend(Builder& b, const Secret& direction, Value rate) {
  Set(b, "ParamOut", In(b, "Param") - Rounded(Times(direction, rate, kRateBits)));
}

void InferUpdate(ShapeContext& ctx) {
  ctx.ExpectLike("Grad", "Param");
  ctx.ExpectNumel("LearningRate", 1);
  ctx.Set("ParamOut", SharesOf(SecretShape(ctx, "Param")));
}

void InferAdam(ShapeContext& ctx) {
  InferUpdate(ctx);
  for (const char* slot : {"Moment1", "Moment2"}) ctx.ExpectLike(slot, "Param");
  for (const char* slot : {"Beta1Pow", "Beta2Pow", "Beta1Tensor", "Beta2Tensor"})
    ctx.ExpectNumel(slot, 1);
  for (const char* slot : {"Moment1", "Moment2", "Beta1Pow", "Beta2Pow"})
    ctx.Set(Join({slot, "Out"}), ctx.Input(slot));
  OARLOCK_CHECK(ctx.Float("epsilon") >= 0, "epsilon must not be negative, but got ",
                ctx.Float("epsilon"));
  OARLOCK_CHECK(ctx.Int("gradient_scale") >= 1, "gradient_scale must be 1 or more, but got ",
                ctx.Int("gradient_scale"));
}

void DecomposeAdam(Builder& b) {
  const double beta1 = NumberFrom(b, "Beta1Tensor", "beta1");
  const double beta2 = NumberFrom(b, "Beta2Tensor", "beta2");
  const auto scale = static_cast<double>(b.Int("gradient_scale"));
  // Without a scale, this step's square would often vanish.
  const int64_t bits = scale < 16 ? 24 : kFractionBits;
  const Secret grad =
      Times(AgreeingOn(b, "Beta1Tensor", AgreeingOn(b, "Beta2Tensor", In(b, "Grad"))), scale);
  const Secret first = In(b, "Moment1") + Scaled(grad - In(b, "Moment1"), 1 - beta1, bits);
  const Secret second = In(b, "Moment2") + Scaled(grad * grad - In(b, "Moment2"), 1 - beta2, bits);
  Set(b, "Moment1Out", first);
  Set(b, "Moment2Out", second);
  b.Set("Beta1PowOut", b.In("Beta1Pow") * beta1);
  b.Set("Beta2PowOut", b.In("Beta2Pow") * beta2);

  const Value correction = Sqrt(1 - Number(b, "Beta2Pow"));
  const Secret positive = second + std::ldexp(1.0, static_cast<int>(-bits));
  const Secret divisor = Rounded(positive * InverseRoot(positive, kFineBits), 24) +
                         Public(correction * (b.Float("epsilon") * scale), 24);
  Descend(b, Quotient(first, divisor, kFractionBits, {.low = -13, .high = 16}),
          Number(b, "LearningRate") * correction / (1 - Number(b, "Beta1Pow")));
}

OpDeclaration Updater(std::string_view type, std::string_view doc, BuildRule rule) {
  return SecureOp(type, doc, std::move(rule))
      .Input("Param", kShares)
      .Input("Grad", kShares)
      .Input("LearningRate", kWideFloats)
      .Output("ParamOut")
      .NotDifferentiable();
}

}  // namespace

OARLOCK_REGISTER() {
  Updater("mpc_sgd", "Param - LearningRate * Grad.", [](Builder& b) {
    Descend(b, In(b, "Grad"), Number(b, "LearningRate"));
  }).InferShape(InferUpdate);

  Updater("mpc_adam",
          "adam of secrets. The moments are those of gradient_scale * Grad, which keeps more of "
          "their bits.",
          DecomposeAdam)
      .Input("Moment1", kShares)
      .Input("Moment2", kShares)
      .Input("Beta1Pow", kWideFloats)
      .Input("Beta2Pow", kWideFloats)
      .Input("Beta1Tensor", kWideFloats, kOptional)
      .Input("Beta2Tensor", kWideFloats, kOptional)
      .Output("Moment1Out")
      .Output("Moment2Out")
      .Output("Beta1PowOut")
      .Output("Beta2PowOut")
      .Attr("beta1", 0.9)
      .Attr("beta2", 0.999)
      .Attr("epsilon", 1e-4)
      .Attr("gradient_scale", 1)
      .InferShape(InferAdam);
}

}  // namespace oarlock::mpc
