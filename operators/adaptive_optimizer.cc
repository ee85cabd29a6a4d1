// Adagrad's family, which scales each element's step by its past gradients, and the proximal steps.
#include "operators/functions.h"
#include "operators/update.h"

namespace oarlock {
namespace {

// Stores the new states, and returns the new Param.
using Step = Value (*)(Builder& b, Value param, Value grad);

OpDeclaration Stepper(std::string_view type, std::string_view doc, const Strings& states,
                      const Strings& scalars, Step step) {
  OpDeclaration op = Updater(type, doc, states, 0, kSparse);
  for (const std::string& scalar : scalars) op.Input(scalar, kFloats);
  return op.InferShape(Update(states, scalars, false)).Decompose({"prim.mul"}, [step](Builder& b) {
    Store(b, "Param", step(b, b.In("Param"), DenseGrad(b)));
  });
}

Value Stored(Builder& b, std::string_view slot, Value value) {
  Store(b, slot, value);
  return value;
}

Value Averaged(Builder& b, std::string_view slot, Value fresh, std::string_view kept) {
  return Stored(b, slot, Blend(Like(b, slot), fresh, b.Float(kept)));
}

// x moved towards 0 by `amount`, and no further.
Value Shrunk(Value x, Value amount) { return x - Min(Max(x, -amount), amount); }

Value Adadelta(Builder& b, Value param, Value grad) {
  const double epsilon = b.Float("epsilon");
  const Value squares = Averaged(b, "AvgSquaredGrad", grad * grad, "rho");
  const Value step = Sqrt((Like(b, "AvgSquaredUpdate") + epsilon) / (squares + epsilon)) * grad;
  Averaged(b, "AvgSquaredUpdate", step * step, "rho");
  return param - step;
}

// grad over the root of its squares so far. An element that has had none does not move.
Value Normalized(Builder& b, Value grad) {
  const Value squares = b.HasAttr("decay") ? Averaged(b, "Moment", grad * grad, "decay")
                                           : Stored(b, "Moment", Like(b, "Moment") + grad * grad);
  return grad / OneIfZero(Sqrt(squares) + (b.HasAttr("epsilon") ? b.Float("epsilon") : 0));
}

Value Adagrad(Builder& b, Value param, Value grad) { return param - Rate(b) * Normalized(b, grad); }

Value Adamax(Builder& b, Value param, Value grad) {
  const Value mean = Averaged(b, "Moment", grad, "beta1");
  const Value faded = Like(b, "InfNorm") * b.Float("beta2") + b.Float("epsilon");
  const Value peak = Stored(b, "InfNorm", Max(Abs(grad), faded));
  return param - Rate(b) / (1 - Reshape(Like(b, "Beta1Pow"), {})) * mean / OneIfZero(peak);
}

Value Rmsprop(Builder& b, Value param, Value grad) {
  Value variance = Averaged(b, "MeanSquare", grad * grad, "decay");
  if (b.Bool("centered")) {
    const Value mean = Averaged(b, "MeanGrad", grad, "decay");
    // Under a steady gradient the two cancel, and rounding may leave less than 0.
    variance = AtLeast(variance - mean * mean, 0);
  } else if (b.Has("MeanGrad")) {
    b.Set("MeanGradOut", b.In("MeanGrad"));
  }
  const Value step = Rate(b) * grad / Sqrt(variance + b.Float("epsilon"));
  return param - Stored(b, "Moment", Like(b, "Moment") * b.Float("momentum") + step);
}

Value Ftrl(Builder& b, Value param, Value grad) {
  const double power = -b.Float("lr_power");
  const auto inverse_rate = [&](Value squares) {
    return (power == 0.5 ? Sqrt(squares) : Pow(squares, power)) / Rate(b);
  };
  const Value old = Like(b, "SquaredAccumulator");
  const Value next = inverse_rate(Stored(b, "SquaredAccumulator", old + grad * grad));
  const Value linear = Like(b, "LinearAccumulator") + grad - (next - inverse_rate(old)) * param;
  const Value excess = Shrunk(Stored(b, "LinearAccumulator", linear), Scalar(param, b.Float("l1")));
  return InRowsOfGrad(b, Where(Equal(excess, 0), 0, -excess / (next + 2 * b.Float("l2"))), param);
}

Value Proximal(Builder& b, Value param, Value grad) {
  const Value rate = Rate(b);
  const Value moved = param - rate * (b.Has("Moment") ? Normalized(b, grad) : grad);
  return Shrunk(moved, rate * b.Float("l1")) / (rate * b.Float("l2") + 1);
}

OpDeclaration Penalized(std::string_view type, std::string_view doc, const Strings& states,
                        Step step) {
  return Stepper(type, doc, states, {"LearningRate"}, step)
      .Attr("l1", 0.0)
      .Attr("l2", 0.0)
      .InferShape([update = Update(states, {"LearningRate"}, false)](ShapeContext& ctx) {
        OARLOCK_CHECK(ctx.Float("l1") >= 0 && ctx.Float("l2") >= 0,
                      "l1 and l2 must not be negative, but got ", ctx.Float("l1"), " and ",
                      ctx.Float("l2"));
        update(ctx);
      });
}

}  // namespace

OARLOCK_REGISTER() {
  const Strings rate{"LearningRate"};
  Stepper("adagrad", "A step of Grad over the root of Moment, which sums its squares.", {"Moment"},
          rate, Adagrad)
      .Attr("epsilon", 1e-6);
  Stepper("decayed_adagrad", "adagrad with a moving average of the squares.", {"Moment"}, rate,
          Adagrad)
      .Attr("decay", 0.95)
      .Attr("epsilon", 1e-6);
  Stepper("adadelta", "Grad, scaled by the size of past steps over that of past gradients.",
          {"AvgSquaredGrad", "AvgSquaredUpdate"}, {}, Adadelta)
      .Attr("rho", 0.95)
      .Attr("epsilon", 1e-6);
  Stepper("adamax",
          "Adam with a fading maximum for its second moment. It does not advance Beta1Pow.",
          {"Moment", "InfNorm"}, {"LearningRate", "Beta1Pow"}, Adamax)
      .Attr("beta1", 0.9)
      .Attr("beta2", 0.999)
      .Attr("epsilon", 1e-8);
  Stepper("rmsprop", "Momentum on Grad over its root mean square, or if centered its deviation.",
          {"Moment", "MeanSquare"}, rate, Rmsprop)
      .Input("MeanGrad", kFloats, kOptional)
      .Output("MeanGradOut", kOptional)
      .Attr("epsilon", 1e-10)
      .Attr("decay", 0.9)
      .Attr("momentum", 0.0)
      .Attr("centered", false)
      .InferShape(
          [update = Update({"Moment", "MeanSquare", "MeanGrad"}, rate, false)](ShapeContext& ctx) {
            OARLOCK_CHECK(ctx.Has("MeanGrad") || !ctx.Bool("centered"),
                          "centered needs input MeanGrad, but it is missing");
            update(ctx);
          });

  Penalized("ftrl", "Follow the regularized leader. Only the rows of a sparse Grad change.",
            {"SquaredAccumulator", "LinearAccumulator"}, Ftrl)
      .Attr("lr_power", -0.5);
  Penalized("proximal_gd", "A step of sgd, then one towards 0 for the penalties l1 and l2.", {},
            Proximal);
  Penalized("proximal_adagrad", "A step of adagrad, then proximal_gd's towards 0.", {"Moment"},
            Proximal);
}

}  // namespace oarlock
