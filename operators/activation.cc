// Functions of one tensor. Most are primitives, with functors in kernels/functors/activation.inc.
#include "operators/activation.h"

#include <numbers>

#include "operators/complex.h"

namespace oarlock {
namespace {

Value Between(Value x, double low, double high, Value inside) {
  return Where(Above(x, low), Where(Less(x, Scalar(x, high)), inside, 0), 0);
}
Value Beyond(Value x, double bound, Value grad) {
  return Where(Above(Call("abs", {x}), bound), grad, 0);
}

// The slope of x * sigmoid(u), where `inner` is x * du/dx.
Value GatedSlope(Value u, Value inner) {
  const Value gate = Call("sigmoid", {u});
  return gate + inner * gate * (1 - gate);
}

Value GeluSlope(const Builder& b, Value grad, Value x) {
  const double peak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  if (b.Bool("approximate")) {
    const Value cubic = x * x * x * 0.044715;
    return grad * GatedSlope((x + cubic) * (4 * peak), (x + cubic * 3) * (4 * peak));
  }
  return grad *
         ((Call("erf", {x / std::numbers::sqrt2}) + 1) / 2 + x * Call("exp", {x * x / -2}) * peak);
}

Value HardSwishSlope(const Builder& b, Value grad, Value x) {
  const Value shifted = x + b.Float("offset");
  const double threshold = b.Float("threshold");
  const Value slope = Where(Less(shifted, Scalar(x, threshold)), shifted + x, threshold);
  return Where(Above(shifted, 0), grad * slope / b.Float("scale"), 0);
}

Value SumAlongAxis(const Builder& b, Value x) {
  return x.rank() == 0 ? x : Sum(x, {NormalizeAxis(b.Int("axis"), x.rank())});
}

void InferAbs(ShapeContext& ctx) {
  ctx.Set("Out", ctx.Input("X").WithType(RealType(ctx.Input("X").dtype)));
}

Value AbsSlope(const Builder& /*b*/, Value grad, Value x) {
  if (!IsComplex(x)) return Beyond(x, 0, Where(Above(x, 0), grad, -grad));
  return Cast(grad, x.dtype()) * (x / Cast(OneIfZero(Abs(x)), x.dtype()));
}

OpDeclaration Softmax(std::string_view type, std::string_view doc, Slope slope) {
  return Activation(type, doc, "Out", slope).Attr("axis", -1).InferShape([](ShapeContext& ctx) {
    NormalizeAxis(ctx.Int("axis"), std::ssize(AtLeastRankOne(ctx.Input("X").shape)));
    ctx.Set("Out", ctx.Input("X"));
  });
}

OpDeclaration Unary(std::string_view type, std::string_view doc, DataTypes dtypes) {
  return Op(type).Doc(doc).Input("X", dtypes).Output("Out").InferShape(SameAs("X"));
}

Value FusedSoftplus(const Builder& b, Value x) {
  const Value y =
      Call("prim.softplus", {x}, {{"beta", b.Float("beta")}, {"threshold", b.Float("threshold")}});
  const std::string& name = b.String("fuse_activation_type");
  if (name.empty()) return y;
  return FusedActivation(name, y, b.Float("fuse_activation_alpha"),
                         b.Float("fuse_activation_beta")) *
         b.Float("fuse_activation_scale");
}

}  // namespace

OpDeclaration Activation(std::string_view type, std::string_view doc, std::string_view reads,
                         Slope slope, DataTypes dtypes) {
  return Unary(type, doc, dtypes)
      .InPlace("X", "Out")
      .GradientReads({reads})
      .Gradient(
          [reads, slope](Builder& b) { b.SetGrad("X", slope(b, b.Grad("Out"), b.In(reads))); });
}

OpDeclaration Formula(std::string_view type, std::string_view doc, std::string_view primitive,
                      Value (*formula)(const Builder& b, Value x), DataTypes dtypes) {
  return Unary(type, doc, dtypes).Decompose({primitive}, [formula](Builder& b) {
    b.Set("Out", formula(b, b.In("X")));
  });
}

Value FusedActivation(const std::string& name, Value x, double alpha, double beta) {
  if (name.empty()) return x;
  if (name == "relu6") return Call(name, {x}, {{"threshold", alpha}});
  if (name == "leaky_relu") return Call(name, {x}, {{"alpha", alpha}});
  if (name == "swish") return Call(name, {x}, {{"beta", alpha}});
  if (name == "clip") return Clamp(x, alpha, beta);
  if (name == "hardswish") return Call("hard_swish", {x});
  if (name == "hard_sigmoid") return Call(name, {x}, {{"slope", alpha}, {"offset", beta}});
  if (name.starts_with("gelu")) return Call("gelu", {x}, {{"approximate", name == "gelu_tanh"}});
  return Call(name, {x});
}

OARLOCK_REGISTER() {
  using B = const Builder&;
  using V = Value;
  Activation(
      "relu", "max(x, 0).", "Out", [](B, V g, V y) { return Where(Above(y, 0), g, 0); }, kReals);
  Activation("sigmoid", "1 / (1 + exp(-x)).", "Out", [](B, V g, V y) { return g * y * (1 - y); });
  Activation("tanh", "The hyperbolic tangent.", "Out", [](B, V g, V y) { return g * (1 - y * y); });
  Activation("exp", "e to the power of x.", "Out", [](B, V g, V y) { return g * y; });
  Activation("erf", "The error function.", "X", [](B, V g, V x) {
    return g * Call("exp", {-(x * x)}) * (2 * std::numbers::inv_sqrtpi);
  });
  Activation("log", "The natural logarithm.", "X", [](B, V g, V x) { return g / x; });
  Activation("log1p", "log(1 + x), accurate near 0.", "X", [](B, V g, V x) { return g / (x + 1); });
  Activation("sqrt", "The square root.", "Out", [](B, V g, V y) { return g / (y * 2); });
  Activation("rsqrt", "1 / sqrt(x).", "Out", [](B, V g, V y) { return g * y * y * y / -2; });
  Activation("reciprocal", "1 / x.", "Out", [](B, V g, V y) { return -(g * y * y); });
  Activation("abs", "The magnitude.", "X", AbsSlope, kNumbers).InferShape(InferAbs);
  Activation("leaky_relu", "x where x > 0, else alpha * x.", "X", [](B b, V g, V x) {
    return Where(Above(x, 0), g, g * b.Float("alpha"));
  }).Attr("alpha", 0.02);
  Activation("relu6", "x held to [0, threshold].", "Out", [](B b, V g, V y) {
    return Between(y, 0, b.Float("threshold"), g);
  }).Attr("threshold", 6.0);
  Activation("elu", "x where x > 0, else alpha * (exp(x) - 1).", "X", [](B b, V g, V x) {
    return Where(Above(x, 0), g, g * Call("exp", {Where(Above(x, 0), 0, x)}) * b.Float("alpha"));
  }).Attr("alpha", 1.0);
  Activation("gelu", "x times the normal distribution at x, or its tanh approximation.", "X",
             GeluSlope)
      .Attr("approximate", false);
  Activation("swish", "x * sigmoid(beta * x).", "X", [](B b, V g, V x) {
    return g * GatedSlope(x * b.Float("beta"), x * b.Float("beta"));
  }).Attr("beta", 1.0);
  Activation("stanh", "scale_b * tanh(scale_a * x).", "X",
             [](B b, V g, V x) {
               const V y = Call("tanh", {x * b.Float("scale_a")});
               return g * (1 - y * y) * (b.Float("scale_a") * b.Float("scale_b"));
             })
      .Attr("scale_a", 0.67)
      .Attr("scale_b", 1.7159);
  Activation("hard_shrink", "0 where |x| <= threshold, else x.", "X", [](B b, V g, V x) {
    return Beyond(x, b.Float("threshold"), g);
  }).Attr("threshold", 0.5);
  Activation("softshrink", "x moved towards 0 by lambda, and no further.", "X", [](B b, V g, V x) {
    return Beyond(x, b.Float("lambda"), g);
  }).Attr("lambda", 0.5);
  Activation("prim.softplus", "log(1 + exp(beta * x)) / beta; x where beta * x > threshold.", "X",
             [](B b, V g, V x) {
               const V scaled = x * b.Float("beta");
               return Where(Above(scaled, b.Float("threshold")), g, g * Call("sigmoid", {scaled}));
             })
      .Attr("beta", 1.0)
      .Attr("threshold", 20.0);
  Formula("softplus",
          "log(1 + exp(beta * x)) / beta; x where beta * x > threshold. A fused activation, and "
          "its scale, may follow.",
          "prim.softplus", FusedSoftplus)
      .Attr("beta", 1.0)
      .Attr("threshold", 20.0)
      .Attr("fuse_activation_type", "")
      .Attr("fuse_activation_alpha", 0.0)
      .Attr("fuse_activation_beta", 0.0)
      .Attr("fuse_activation_scale", 1.0)
      .GradientReads({"X"})
      .InferShape([](ShapeContext& ctx) {
        ctx.Choice("fuse_activation_type",
                   {"", "abs", "clip", "gelu", "gelu_erf", "gelu_tanh", "hard_swish", "hardswish",
                    "leaky_relu", "relu", "relu6", "sigmoid", "sqrt", "swish", "tanh"});
        ctx.Set("Out", ctx.Input("X"));
      });
  Activation("hard_sigmoid", "slope * x + offset, held to [0, 1].", "Out",
             [](B b, V g, V y) { return Between(y, 0, 1, g * b.Float("slope")); })
      .Attr("slope", 0.2)
      .Attr("offset", 0.5);
  Activation("hard_swish", "x * (x + offset held to [0, threshold]) / scale.", "X", HardSwishSlope)
      .Attr("threshold", 6.0)
      .Attr("scale", 6.0)
      .Attr("offset", 3.0);

  Softmax("softmax", "exp(x), scaled to sum to 1 along `axis`.", [](B b, V g, V y) {
    return (g - SumAlongAxis(b, g * y)) * y;
  }).Attr("data_format", "AnyLayout");
  Softmax("log_softmax", "The logarithm of softmax, without its underflow.",
          [](B b, V g, V y) { return g - Call("exp", {y}) * SumAlongAxis(b, g); });

  Formula("square", "x * x.", "prim.mul", [](B, V x) { return x * x; }, kNumbers);

  Op("pow")
      .Doc("x to the power of `factor`.")
      .Input("X", kReals)
      .Input("FactorTensor", kReals, kOptional)
      .Output("Out")
      .Attr("factor", 1.0)
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectNumel("FactorTensor", 1);
        ctx.Set("Out", ctx.Input("X"));
      })
      .Decompose({"prim.pow"}, [](Builder& b) {
        const Value x = b.In("X");
        b.Set("Out", Call("prim.pow", {x, ScalarFrom(b, "FactorTensor", "factor", x)}));
      });
}

}  // namespace oarlock
