// The three normalizations, with channels at axis 1. Their decompositions are the reference, and
// the source of their gradients wherever a place has no kernel.
#include "operators/declare.h"

namespace oarlock {
namespace {

struct Moments {
  Value centered;
  Value mean;
  Value variance;
};

// Two passes: the mean of squares less the squared mean cancels badly.
Moments MomentsOver(Value x, const Ints& axes) {
  const Value mean = Mean(x, axes);
  const Value centered = x - mean;
  return {centered, mean, Mean(centered * centered, axes)};
}

void Finish(Builder& b, const Moments& moments) {
  const Value x = b.In("X");
  const Value inverse = Call("rsqrt", {moments.variance + b.Float("epsilon")});
  const Value normalized = Reshape(moments.centered * inverse, x.shape());
  b.Set("Y", normalized * PerChannel(b.In("Scale"), x) + PerChannel(b.In("Bias"), x));
  if (!b.HasOutput("Mean")) return;
  b.Set("Mean", Reshape(moments.mean, b.Output("Mean").shape));
  b.Set("Variance", Reshape(moments.variance, b.Output("Variance").shape));
}

// Checks what all three share, and returns the shape of X.
const Shape& CheckNorm(ShapeContext& ctx, int64_t most_rank) {
  const TensorMeta& x = ctx.InputOfRank("X", 2, most_rank);
  for (const char* slot : {"Scale", "Bias", "GivenMean", "GivenVariance"}) {
    ctx.ExpectSameType(slot, "X");
    ctx.ExpectShape(slot, {x.shape[1]});
  }
  OARLOCK_CHECK(ctx.Float("epsilon") >= 0, "epsilon must not be negative, but got ",
                ctx.Float("epsilon"));
  ctx.Set("Y", {x.dtype, x.shape});
  return x.shape;
}

void SetStatistics(ShapeContext& ctx, const Shape& shape) {
  ctx.Set("Mean", {ctx.Input("X").dtype, shape});
  ctx.Set("Variance", {ctx.Input("X").dtype, shape});
}

OpDeclaration Norm(std::string_view type, std::string_view doc, unsigned statistics = 0) {
  return Op(type)
      .Doc(doc)
      .Input("X", kFloats)
      .Input("Scale", kFloats)
      .Input("Bias", kFloats)
      .Output("Y")
      .Output("Mean", kNoGrad | statistics)
      .Output("Variance", kNoGrad | statistics)
      .RequiredAttr("epsilon", AttrType::kFloat)
      .GradientReads({"X", "Scale", "Bias", "GivenMean", "GivenVariance", "Mean", "Variance"});
}

}  // namespace

OARLOCK_REGISTER() {
  Norm("prim.batch_norm", "Normalizes each channel by the given statistics, or by the batch's.",
       kOptional)
      .Input("GivenMean", kFloats, kOptional | kNoGrad)
      .Input("GivenVariance", kFloats, kOptional | kNoGrad)
      .InferShape([](ShapeContext& ctx) {
        const Shape& x = CheckNorm(ctx, kMaxRank);
        OARLOCK_CHECK(ctx.Has("GivenMean") == ctx.Has("GivenVariance"),
                      "GivenMean and GivenVariance come together, but got one");
        if (!ctx.Has("GivenMean")) SetStatistics(ctx, {x[1]});
      })
      .Decompose({"prim.reduce_sum"}, [](Builder& b) {
        const Value x = b.In("X");
        if (!b.Has("GivenMean"))
          return Finish(b, MomentsOver(x, Concatenated({0}, Iota(2, x.rank()))));
        Finish(b, {x - PerChannel(b.In("GivenMean"), x), {}, PerChannel(b.In("GivenVariance"), x)});
      });

  Norm("prim.layer_norm", "Normalizes each row of a matrix.")
      .InferShape([](ShapeContext& ctx) { SetStatistics(ctx, {CheckNorm(ctx, 2)[0]}); })
      .Decompose({"prim.reduce_sum"}, [](Builder& b) { Finish(b, MomentsOver(b.In("X"), {1})); });

  Norm("prim.group_norm", "Normalizes each sample's groups of channels.")
      .RequiredAttr("groups", AttrType::kInt)
      .InferShape([](ShapeContext& ctx) {
        const Shape& x = CheckNorm(ctx, kMaxRank);
        const int64_t groups = ctx.Int("groups");
        OARLOCK_CHECK(groups >= 1 && (x[1] == kUnknown || x[1] % groups == 0), "cannot split ",
                      x[1], " channels into ", groups, " groups");
        SetStatistics(ctx, {x[0], groups});
      })
      .Decompose({"prim.reduce_sum"}, [](Builder& b) {
        const Shape& x = b.In("X").shape();
        const int64_t groups = b.Int("groups");
        const Shape grouped{x[0], groups, Numel(x, 1, std::ssize(x)) / groups};
        Finish(b, MomentsOver(Reshape(b.In("X"), grouped), {2}));
      });
}

}  // namespace oarlock
