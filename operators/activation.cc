// Functions of one tensor. Most are primitives, with functors in kernels/functors/activation.inc.
#include "operators/declare.h"

namespace oarlock {
namespace {

// `reads` is "X" or "Out": the one that the gradient's functor takes.
OpDeclaration Activation(std::string_view type, std::string_view doc, std::string_view reads,
                         DataTypes dtypes = kFloats) {
  return Op(type)
      .Doc(doc)
      .Input("X", dtypes)
      .Output("Out")
      .InferShape(SameAs("X"))
      .InPlace("X", "Out")
      .GradientReads({reads});
}

void InferAbs(ShapeContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  if (!kComplexes.Has(x.dtype)) return ctx.Set("Out", x);
  ctx.Set("Out",
          x.WithType(x.dtype == DataType::kComplex64 ? DataType::kFloat32 : DataType::kFloat64));
}

OpDeclaration Softmax(std::string_view type, std::string_view doc) {
  return Activation(type, doc, "Out").Attr("axis", -1).InferShape([](ShapeContext& ctx) {
    NormalizeAxis(ctx.Int("axis"), std::ssize(AtLeastRankOne(ctx.Input("X").shape)));
    ctx.Set("Out", ctx.Input("X"));
  });
}

}  // namespace

OARLOCK_REGISTER() {
  Activation("relu", "max(x, 0).", "Out", kReals);
  Activation("sigmoid", "1 / (1 + exp(-x)).", "Out");
  Activation("tanh", "The hyperbolic tangent.", "Out");
  Activation("exp", "e to the power of x.", "Out");
  Activation("log", "The natural logarithm.", "X");
  Activation("log1p", "log(1 + x), accurate near 0.", "X");
  Activation("sqrt", "The square root.", "Out");
  Activation("rsqrt", "1 / sqrt(x).", "Out");
  Activation("reciprocal", "1 / x.", "Out");
  Activation("abs", "The magnitude.", "X", kNumbers).InferShape(InferAbs);
  Activation("leaky_relu", "x where x > 0, else alpha * x.", "X").Attr("alpha", 0.02);
  Activation("relu6", "x held to [0, threshold].", "Out").Attr("threshold", 6.0);
  Activation("elu", "x where x > 0, else alpha * (exp(x) - 1).", "X").Attr("alpha", 1.0);
  Activation("gelu", "x times the normal distribution at x, or its tanh approximation.", "X")
      .Attr("approximate", false);
  Activation("swish", "x * sigmoid(beta * x).", "X").Attr("beta", 1.0);
  Activation("stanh", "scale_b * tanh(scale_a * x).", "X")
      .Attr("scale_a", 0.67)
      .Attr("scale_b", 1.7159);
  Activation("hard_shrink", "0 where |x| <= threshold, else x.", "X").Attr("threshold", 0.5);
  Activation("softshrink", "x moved towards 0 by lambda, and no further.", "X").Attr("lambda", 0.5);
  Activation("softplus", "log(1 + exp(beta * x)) / beta; x where beta * x > threshold.", "X")
      .Attr("beta", 1.0)
      .Attr("threshold", 20.0);
  Activation("hard_sigmoid", "slope * x + offset, held to [0, 1].", "Out")
      .Attr("slope", 0.2)
      .Attr("offset", 0.5);
  Activation("hard_swish", "x * (x + offset held to [0, threshold]) / scale.", "X")
      .Attr("threshold", 6.0)
      .Attr("scale", 6.0)
      .Attr("offset", 3.0);

  Softmax("softmax", "exp(x), scaled to sum to 1 along `axis`.").Attr("data_format", "AnyLayout");
  Softmax("log_softmax", "The logarithm of softmax, without its underflow.");

  Op("square")
      .Doc("x * x.")
      .Input("X", kNumbers)
      .Output("Out")
      .InferShape(SameAs("X"))
      .Decompose({"prim.mul"}, [](Builder& b) { b.Set("Out", b.In("X") * b.In("X")); });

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
