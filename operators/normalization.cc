#include "framework/communicator.h"
#include "operators/collective.h"
#include "operators/declare.h"
#include "operators/moves.h"
#include "operators/window.h"

namespace oarlock {
namespace {

constexpr unsigned kStatistic = kIntermediate | kNoGrad;

bool IsChannelsLast(const OpContext& ctx) {
  return ctx.HasAttr("data_layout") && ChannelsAreLast(ctx, "data_layout");
}

// Checks the per-channel inputs, and returns X's shape with channels first.
Shape CheckChannels(ShapeContext& ctx) {
  Shape shape = ChannelsFirst(ctx.InputOfRank("X", 2, kMaxRank).shape, IsChannelsLast(ctx));
  for (const char* slot : {"Scale", "Bias", "Mean", "Variance"}) ctx.ExpectNumel(slot, shape[1]);
  return shape;
}

// Statistics of 16-bit floats are float32.
void SetOutputs(ShapeContext& ctx, std::string_view mean, std::string_view variance,
                const Shape& shape) {
  const TensorMeta& x = ctx.Input("X");
  OARLOCK_CHECK(ctx.Float("epsilon") >= 0, "epsilon must not be negative, but got ",
                ctx.Float("epsilon"));
  ctx.Set("Y", x);
  ctx.Set(mean, {Widened(x.dtype), shape});
  ctx.Set(variance, {Widened(x.dtype), shape});
}

// A per-channel input as a vector of x's dtype, or `otherwise` if it is absent.
Value Channels(const Builder& b, std::string_view slot, Value x, double otherwise = 0) {
  const Shape shape{x.shape()[1]};
  return b.Has(slot) ? Cast(Reshape(b.In(slot), shape), x.dtype())
                     : Full(b, shape, x.dtype(), otherwise);
}

Value InverseDeviation(const Builder& b, Value variance) {
  return Call("rsqrt", {variance + b.Float("epsilon")});
}

void InferBatchNorm(ShapeContext& ctx) {
  SetOutputs(ctx, "SavedMean", "SavedVariance", {CheckChannels(ctx)[1]});
  ctx.ExpectNumel("MomentumTensor", 1);
  ctx.Set("MeanOut", ctx.Input("Mean"));
  ctx.Set("VarianceOut", ctx.Input("Variance"));
  ctx.Set("ReserveSpace", {Widened(ctx.Input("X").dtype), {0}});
}

// As prim.batch_norm, by the statistics of all ranks' batches, and then their count of elements.
Values NormalizedAcrossRanks(const Builder& b, Value x) {
  const int64_t channels = x.shape()[1];
  Ints axes{0};
  for (int64_t axis = 2; axis < x.rank(); ++axis) axes.push_back(axis);
  const auto sums = [&](Value terms) { return Cast(Flat(Sum(terms, axes)), DataType::kFloat64); };
  const auto own = static_cast<double>(Numel(WithSize(x.shape(), 1, 1)));
  const Values totals =
      Split(AcrossRanks(Concat({sums(x), Full(b, {1}, DataType::kFloat64, own)}, 0), "sum"), 0,
            {channels, 1});
  const Value count = Max(totals[1], Scalar(totals[1], 1));
  const Value mean = Cast(totals[0] / count, x.dtype());
  const Value centered = x - PerChannel(mean, x);
  const Value variance = Cast(AcrossRanks(sums(centered * centered), "sum") / count, x.dtype());
  const Value scale = Channels(b, "Scale", x) * InverseDeviation(b, variance);
  return {centered * PerChannel(scale, x) + PerChannel(Channels(b, "Bias", x), x), mean, variance,
          totals[1]};
}

void DecomposeBatchNorm(Builder& b, bool synchronizes) {
  const Value x = ChannelsFirst(b.In("X"), IsChannelsLast(b));
  const bool frozen =
      (b.Bool("is_test") && !b.Bool("trainable_statistics")) || b.Bool("use_global_stats");
  const Value old_mean = Channels(b, "Mean", x);
  const Value old_variance = Channels(b, "Variance", x);
  const bool is_joint = synchronizes && !frozen && WorldSize() > 1;
  const Values results =
      is_joint ? NormalizedAcrossRanks(b, x)
               : CallAll("prim.batch_norm",
                         {x, Channels(b, "Scale", x), Channels(b, "Bias", x),
                          frozen ? old_mean : Value{}, frozen ? old_variance : Value{}},
                         {{"epsilon", b.Float("epsilon")}});
  const Value momentum = ScalarFrom(b, "MomentumTensor", "momentum", x);
  const auto running = [&](std::string_view slot, Value old, Value batch) {
    // An empty batch has no statistics to learn from.
    if (frozen || (!is_joint && x.meta().numel() == 0)) return b.In(slot);
    Value next = old * momentum + batch * (1 - momentum);
    if (is_joint) next = Where(Equal(results[3], 0), old, next);
    return Cast(Reshape(next, b.Input(slot).shape), b.Input(slot).dtype);
  };
  const Value y = ChannelsBack(results[0], IsChannelsLast(b));
  b.Set("Y", b.Bool("fuse_with_relu") ? Call("relu", {y}) : y);
  b.Set("MeanOut", running("Mean", old_mean, results[1]));
  b.Set("VarianceOut", running("Variance", old_variance, results[2]));
  b.Set("SavedMean", frozen ? old_mean : results[1]);
  b.Set("SavedVariance", InverseDeviation(b, frozen ? old_variance : results[2]));
  b.Set("ReserveSpace", Full(b, {0}, x.dtype(), 0));
}

void DeclareBatchNorm(std::string_view type, std::string_view doc, bool synchronizes) {
  Op(type)
      .Doc(doc)
      .Input("X", kFloats)
      .Input("Scale", kFloats)
      .Input("Bias", kFloats)
      .Input("Mean", kFloats, kNoGrad)
      .Input("Variance", kFloats, kNoGrad)
      .Input("MomentumTensor", kFloats, kOptional | kNoGrad)
      .Output("Y")
      .Output("MeanOut", kNoGrad)
      .Output("VarianceOut", kNoGrad)
      .Output("SavedMean", kStatistic)
      .Output("SavedVariance", kStatistic)
      .Output("ReserveSpace", kOptional | kNoGrad)
      .Attr("is_test", false)
      .Attr("momentum", 0.9)
      .Attr("epsilon", 1e-5)
      .Attr("data_layout", "NCHW")
      .Attr("use_global_stats", false)
      .Attr("trainable_statistics", false)
      .Attr("fuse_with_relu", false)
      .InferShape(InferBatchNorm)
      .Decompose({"prim.batch_norm"},
                 [synchronizes](Builder& b) { DecomposeBatchNorm(b, synchronizes); });
}

Shape LayerNormMatrix(const OpContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  const int64_t axis = NormalizeAxis(ctx.Int("begin_norm_axis"), x.rank(), "begin_norm_axis");
  return {Numel(x.shape, 0, axis), Numel(x.shape, axis, x.rank())};
}

Values GroupNorm(const Builder& b, int64_t groups) {
  const Value x = ChannelsFirst(b.In("X"), IsChannelsLast(b));
  Values results =
      CallAll("prim.group_norm", {x, Channels(b, "Scale", x, 1), Channels(b, "Bias", x)},
              {{"epsilon", b.Float("epsilon")}, {"groups", groups}});
  results[0] = ChannelsBack(results[0], IsChannelsLast(b));
  return results;
}

OpDeclaration AffineNorm(std::string_view type, std::string_view doc, std::string_view mean,
                         std::string_view variance) {
  return Op(type)
      .Doc(doc)
      .Input("X", kFloats)
      .Input("Scale", kFloats, kOptional)
      .Input("Bias", kFloats, kOptional)
      .Output("Y")
      .Output(mean, kStatistic)
      .Output(variance, kStatistic)
      .Attr("epsilon", 1e-5);
}

// Sums squares over neighbouring channels by pooling along them.
void DecomposeLrn(Builder& b) {
  const bool last = ChannelsAreLast(b, "data_format");
  const Value x = ChannelsFirst(b.In("X"), last);
  const int64_t n = b.Int("n");
  const Shape image{x.shape()[1], Numel(x.shape(), 2, x.rank())};
  Value mid = x;
  if (x.meta().numel() > 0) {
    const Window window{image, {n, 1}, {1, 1}, {1, 1}, {(n - 1) / 2, 0, n / 2, 0}};
    const Value mean =
        window.Apply("prim.pool", {Reshape(x * x, Concatenated({x.shape()[0], 1}, image))},
                     {{"mode", "mean_with_pads"}, {"output", image}});
    mid = Reshape(mean, x.shape()) * (b.Float("alpha") * static_cast<double>(n)) + b.Float("k");
  }
  b.Set("MidOut", ChannelsBack(mid, last));
  b.Set("Out", ChannelsBack(x * Call("prim.pow", {mid, Scalar(mid, -b.Float("beta"))}), last));
}

}  // namespace

OARLOCK_REGISTER() {
  DeclareBatchNorm("batch_norm",
                   "Normalizes each channel by the batch's statistics in training, and by running "
                   "ones in tests.",
                   false);
  DeclareBatchNorm("sync_batch_norm", "batch_norm, whose batch is those of all ranks together.",
                   true);

  AffineNorm("layer_norm", "Normalizes over the axes from begin_norm_axis on.", "Mean", "Variance")
      .Attr("begin_norm_axis", 1)
      .InferShape([](ShapeContext& ctx) {
        const Shape matrix = LayerNormMatrix(ctx);
        ctx.ExpectNumel("Scale", matrix[1]);
        ctx.ExpectNumel("Bias", matrix[1]);
        SetOutputs(ctx, "Mean", "Variance", {matrix[0]});
      })
      .Decompose({"prim.layer_norm"}, [](Builder& b) {
        const Value x = Reshape(b.In("X"), LayerNormMatrix(b));
        const Values results =
            CallAll("prim.layer_norm", {x, Channels(b, "Scale", x, 1), Channels(b, "Bias", x)},
                    {{"epsilon", b.Float("epsilon")}});
        b.Set("Y", Reshape(results[0], b.Input("X").shape));
        b.Set("Mean", results[1]);
        b.Set("Variance", results[2]);
      });

  AffineNorm("group_norm", "Normalizes each sample's groups of channels.", "Mean", "Variance")
      .RequiredAttr("groups", AttrType::kInt)
      .Attr("data_layout", "NCHW")
      .InferShape([](ShapeContext& ctx) {
        const Shape x = CheckChannels(ctx);
        const int64_t groups = ctx.Int("groups");
        OARLOCK_CHECK(groups >= 1 && (x[1] == kUnknown || x[1] % groups == 0),
                      "groups must divide the channels of X, ", ctx.Input("X"), ", but got ",
                      groups);
        SetOutputs(ctx, "Mean", "Variance", {x[0], groups});
      })
      .Decompose({"prim.group_norm"}, [](Builder& b) {
        const Values results = GroupNorm(b, b.Int("groups"));
        b.Set("Y", results[0]);
        b.Set("Mean", results[1]);
        b.Set("Variance", results[2]);
      });

  AffineNorm("instance_norm", "Normalizes each channel of each sample.", "SavedMean",
             "SavedVariance")
      .InferShape([](ShapeContext& ctx) {
        SetOutputs(ctx, "SavedMean", "SavedVariance", {Numel(CheckChannels(ctx), 0, 2)});
      })
      .Decompose({"prim.group_norm"}, [](Builder& b) {
        const Values results = GroupNorm(b, b.Input("X").shape[1]);
        const Shape& flat = b.Output("SavedMean").shape;
        b.Set("Y", results[0]);
        b.Set("SavedMean", Reshape(results[1], flat));
        b.Set("SavedVariance", Reshape(InverseDeviation(b, results[2]), flat));
      });

  Op("lrn")
      .Doc("X / MidOut^beta, where MidOut is k + alpha * the sum of squares over n channels.")
      .Input("X", kFloats)
      .Output("Out")
      .Output("MidOut", kNoGrad)
      .Attr("n", 5)
      .Attr("k", 2.0)
      .Attr("alpha", 1e-4)
      .Attr("beta", 0.75)
      .Attr("data_format", "AnyLayout")
      .InferShape([](ShapeContext& ctx) {
        OARLOCK_CHECK(ctx.Int("n") >= 1, "n must be 1 or more, but got ", ctx.Int("n"));
        ctx.Set("Out", ctx.InputOfRank("X", 2, kMaxRank));
        ctx.Set("MidOut", ctx.Input("X"));
      })
      .Decompose({"prim.pool"}, DecomposeLrn);
}

}  // namespace oarlock
