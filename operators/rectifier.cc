// Further activations: the relatives of relu, and those with weights, noise or groups.
#include "operators/activation.h"

namespace oarlock {
namespace {

// Like X, if the attribute `low` does not exceed `high`.
ShapeRule Ordered(const char* low, const char* high) {
  return [=](ShapeContext& ctx) {
    OARLOCK_CHECK(ctx.Float(low) <= ctx.Float(high), low, " must not exceed ", high, ", but got ",
                  ctx.Float(low), " and ", ctx.Float(high));
    for (const SlotDef& slot : ctx.def().outputs) ctx.Set(slot.name, ctx.Input("X"));
  };
}

Value MishSlope(const Builder& b, Value grad, Value x) {
  const Value soft = Call("prim.softplus", {x}, {{"threshold", b.Float("threshold")}});
  const Value gate = Call("tanh", {soft});
  return grad *
         (gate + x * (1 - gate * gate) * Where(Above(x, b.Float("threshold")), 1, Sigmoid(x)));
}

// The shape in which Alpha broadcasts against X.
Shape AlphaShape(const OpContext& ctx) {
  const std::string& mode = ctx.Choice("mode", {"all", "channel", "element"});
  const bool channels_are_last = ChannelsAreLast(ctx, "data_format");
  const TensorMeta& x = ctx.Input("X");
  if (mode == "all") return {};
  const int64_t least = mode == "channel" ? 2 : 1;
  OARLOCK_CHECK(x.rank() >= least, "input X must have rank ", least, " or more in mode '", mode,
                "', but got ", x);
  if (mode == "element") return WithSize(x.shape, 0, 1);
  const int64_t axis = channels_are_last ? x.rank() - 1 : 1;
  return WithSize(Shape(x.rank(), 1), axis, x.shape[axis]);
}

Value Prelu(const Builder& b, Value x) {
  const Value positive = Above(x, 0);
  // The inner choice keeps 0 * infinity out of Alpha's gradient.
  return Where(positive, x, Where(positive, 0, x) * Reshape(b.In("Alpha"), AlphaShape(b)));
}

Value RreluNoise(const Builder& b) {
  const Value x = b.In("X");
  const double lower = b.Float("lower");
  const double upper = b.Float("upper");
  const Value slope = b.Bool("is_test") ? Scalar(x, (lower + upper) / 2)
                                        : CallAll(b.emitter(), "prim.random", {},
                                                  {{"distribution", "uniform"},
                                                   {"shape", x.shape()},
                                                   {"dtype", x.dtype()},
                                                   {"a", lower},
                                                   {"b", upper}})[0];
  return Where(Below(x, 0), slope, 1);
}

void InferMaxout(ShapeContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  const int64_t axis = NormalizeAxis(ctx.Int("axis"), x.rank());
  const int64_t size = x.shape[axis];
  const int64_t groups = ctx.Int("groups");
  OARLOCK_CHECK(groups >= 1 && (size == kUnknown || size % groups == 0), "groups must divide the ",
                size, " channels of X, but got ", groups);
  const Shape shape = WithSize(x.shape, axis, size == kUnknown ? size : size / groups);
  ctx.Set("Out", {x.dtype, shape, axis == 0 ? LoDMeta{} : x.lod});
}

Value Maxout(const Builder& b, Value x) {
  const Shape& shape = b.Output("Out").shape;
  const AxisSplit split(shape, b.Int("axis"));
  const Value grouped = Reshape(x, {split.outer * split.size, b.Int("groups"), split.inner});
  return Reshape(Call("prim.reduce_max", {grouped}, {{"axes", Ints{1}}}), shape);
}

}  // namespace

OARLOCK_REGISTER() {
  using B = const Builder&;
  using V = Value;
  Activation("celu", "x where x > 0, else alpha * (exp(x / alpha) - 1).", "X",
             [](B b, V g, V x) { return g * Exp(Where(Above(x, 0), 0, x) / b.Float("alpha")); })
      .Attr("alpha", 1.0)
      .InferShape([](ShapeContext& ctx) {
        OARLOCK_CHECK(ctx.Float("alpha") != 0, "alpha must not be 0, but it is");
        ctx.Set("Out", ctx.Input("X"));
      });
  Activation("mish", "x * tanh(softplus(x)), with softplus's threshold.", "X", MishSlope)
      .Attr("threshold", 20.0);
  Activation("softsign", "x / (1 + |x|).", "X",
             [](B, V g, V x) { return g / ((Abs(x) + 1) * (Abs(x) + 1)); });

  Formula("silu", "x * sigmoid(x).", "swish", [](B, V x) { return Call("swish", {x}); });
  Formula(
      "selu", "scale * elu(x).", "elu",
      [](B b, V x) { return Call("elu", {x}, {{"alpha", b.Float("alpha")}}) * b.Float("scale"); })
      .Attr("scale", 1.0507009873554805)
      .Attr("alpha", 1.6732632423543772);
  Formula("logsigmoid", "The logarithm of sigmoid, without its underflow.", "prim.softplus",
          [](B, V x) { return -Softplus(-x); });
  Formula("soft_relu", "log(1 + exp(x)), with x held to [-threshold, threshold].", "prim.softplus",
          [](B b, V x) { return Softplus(Clamp(x, -b.Float("threshold"), b.Float("threshold"))); })
      .Attr("threshold", 40.0);
  Formula("tanh_shrink", "x - tanh(x).", "tanh", [](B, V x) { return x - Call("tanh", {x}); });
  Formula("brelu", "x held to [t_min, t_max].", "prim.max",
          [](B b, V x) { return Clamp(x, b.Float("t_min"), b.Float("t_max")); })
      .Attr("t_min", 0.0)
      .Attr("t_max", 24.0)
      .InferShape(Ordered("t_min", "t_max"));
  Formula("thresholded_relu", "0 where x <= threshold, else x.", "prim.where", [](B b, V x) {
    return Where(Call("prim.less_equal", {x, Scalar(x, b.Float("threshold"))}), 0, x);
  }).Attr("threshold", 1.0);

  Formula("prelu",
          "x where x > 0, else Alpha * x, with one Alpha, one a channel or one an element.",
          "prim.where", Prelu)
      .Input("Alpha", kFloats)
      .Attr("mode", "all")
      .Attr("data_format", "NCHW")
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectSameType("Alpha", "X");
        ctx.ExpectNumel("Alpha", Numel(AlphaShape(ctx)));
        ctx.Set("Out", ctx.Input("X"));
      });

  Formula("maxout",
          "The largest of every `groups` neighbours along `axis`. Ties share the gradient.",
          "prim.reduce_max", Maxout)
      .RequiredAttr("groups", AttrType::kInt)
      .Attr("axis", 1)
      .InferShape(InferMaxout);

  Op("rrelu")
      .Doc(
          "x * Noise, which is 1 but where x < 0: there it is uniform in [lower, upper), or in "
          "tests their mean.")
      .Input("X", kFloats)
      .Output("Out")
      .Output("Noise", kIntermediate | kNoGrad)
      .Attr("is_test", false)
      .Attr("lower", 0.125)
      .Attr("upper", 1.0 / 3)
      .Random()
      .InferShape(Ordered("lower", "upper"))
      .Decompose({"prim.random"},
                 [](Builder& b) {
                   const Value noise = RreluNoise(b);
                   b.Set("Noise", noise);
                   b.Set("Out", b.In("X") * noise);
                 })
      .Gradient([](Builder& b) {
        OARLOCK_CHECK(b.Bool("is_test") || b.Has("Noise"),
                      "input Noise is missing: the forward op must name that output");
        b.SetGrad("X", b.Grad("Out") * (b.Bool("is_test") ? RreluNoise(b) : b.In("Noise")));
      });
}

}  // namespace oarlock
