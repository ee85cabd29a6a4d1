// Secure ops that summarize a batch or several owners' data.
#include <cmath>

#include "operators/moves.h"
#include "operators/mpc/declare.h"

namespace oarlock::mpc {
namespace {

// An epsilon of 1e-5 needs more bits than shares have, and so does a large deviation's inverse.
constexpr int64_t kVarianceBits = 20;
constexpr int64_t kGainBits = 24;

// Its secrets have their channels last.
class BatchNorm {
 public:
  explicit BatchNorm(const Builder& b)
      : channels_last_(ChannelsAreLast(b, "data_layout")), rank_(b.Input("X").rank() - 1) {
    const Secret x = ChannelsLast(In(b, "X"));
    const auto channels = [&](std::string_view slot) {
      return Reshape(In(b, slot), {x.shape().back()});
    };
    count_ = static_cast<double>(Numel(x.shape(), 0, rank_ - 1));
    is_frozen = (b.Bool("is_test") && !b.Bool("trainable_statistics")) ||
                b.Bool("use_global_stats") || count_ == 0;
    mean = is_frozen ? channels("Mean") : Average(Total(x), kFractionBits);
    centered = x - mean;
    variance = is_frozen ? Rounded(channels("Variance"), kVarianceBits)
                         : Average(Total(centered * centered), kVarianceBits);
    inverse_deviation = InverseRoot(
        variance + std::max(b.Float("epsilon"), std::ldexp(1.0, -kVarianceBits)), kGainBits);
    gain = Rounded(inverse_deviation * channels("Scale"), kGainBits);
  }

  Secret ChannelsLast(const Secret& x) const {
    return channels_last_ ? x : Transpose(x, ChannelsBack(Iota(0, rank_), true));
  }
  Secret InOpsLayout(const Secret& x) const {
    return channels_last_ ? x : Transpose(x, ChannelsFirst(Iota(0, rank_), true));
  }
  static Secret Total(const Secret& x) { return SumTo(x, {x.shape().back()}); }
  Secret Average(const Secret& total, int64_t bits) const {
    return Scaled(total, 1 / count_, bits);
  }

  bool is_frozen;
  Secret mean;
  Secret variance;
  Secret centered;
  Secret inverse_deviation;
  Secret gain;

 private:
  bool channels_last_;
  int64_t rank_;
  double count_;
};

void DecomposeBatchNorm(Builder& b) {
  const BatchNorm norm(b);
  const Shape channels = norm.mean.shape();
  Set(b, "Y", norm.InOpsLayout(norm.centered * norm.gain + Reshape(In(b, "Bias"), channels)));
  const double rate = 1 - NumberFrom(b, "MomentumTensor", "momentum");
  const auto running = [&](std::string_view slot, const Secret& batch) {
    const Secret old = Reshape(In(b, slot), channels);
    return norm.is_frozen ? old : old + Scaled(AgreeingOn(b, "MomentumTensor", batch - old), rate);
  };
  Set(b, "MeanOut", running("Mean", norm.mean));
  Set(b, "VarianceOut", running("Variance", norm.variance));
  Set(b, "SavedMean", norm.mean);
  Set(b, "SavedVariance", norm.inverse_deviation);
  b.Set("ReserveSpace", Full(b, {2, 0}, DataType::kInt64, 0));
}

void BatchNormGradient(Builder& b) {
  const BatchNorm norm(b);
  const Secret grad = norm.ChannelsLast(Grad(b, "Y"));
  const Secret normalized = Rounded(norm.centered * norm.inverse_deviation);
  const Secret of_bias = BatchNorm::Total(grad);
  const Secret of_scale = BatchNorm::Total(grad * normalized);
  SetGrad(b, "Bias", of_bias);
  SetGrad(b, "Scale", of_scale);
  const Secret own = norm.is_frozen ? grad
                                    : Rounded(grad - norm.Average(of_bias, kGainBits) -
                                                  normalized * norm.Average(of_scale, kGainBits),
                                              kVarianceBits);
  SetGrad(b, "X", norm.InOpsLayout(own * norm.gain));
}

void InferMeanNormalize(ShapeContext& ctx) {
  ctx.InputOfRank("Min", 3, 3);
  const Shape shape = SecretShape(ctx, "Min");
  OARLOCK_CHECK(shape[0] != 0, "input Min must have a row for each owner, but got ",
                ctx.Input("Min"));
  for (const char* slot : {"Max", "Mean"}) ctx.ExpectLike(slot, "Min");
  for (const char* slot : {"SampleNum", "TotalNum"}) SecretShape(ctx, slot);
  ctx.ExpectNumel("SampleNum", MultiplySizes(2, shape[0]));
  ctx.ExpectNumel("TotalNum", 2);
  for (const char* slot : {"Range", "MeanOut"}) ctx.Set(slot, SharesOf({shape[1]}));
}

void DecomposeMeanNormalize(Builder& b) {
  const Shape shape = In(b, "Min").shape();
  const Shape one = Concatenated({1}, shape);
  const Maximum extremes(Concat({Reshape(In(b, "Max"), one), Reshape(-In(b, "Min"), one)}, 0));
  Set(b, "Range", Sum(extremes.value(), {0}));
  const Secret weights = Quotient(Reshape(In(b, "SampleNum"), {shape[0], 1}),
                                  Reshape(In(b, "TotalNum"), {}), kFineBits);
  Set(b, "MeanOut", Sum(In(b, "Mean") * weights, {0}));
}

void InferPrecisionRecall(ShapeContext& ctx) {
  OARLOCK_CHECK(ctx.Int("class_number") == 1, "class_number must be 1, for a yes or no, but got ",
                ctx.Int("class_number"));
  for (const char* slot : {"Predicts", "Labels"}) SecretShape(ctx, slot);
  ctx.ExpectNumel("Labels", ctx.Input("Predicts").numel());
  ctx.ExpectShape("StatesInfo", {2, 3});
  for (const char* slot : {"BatchMetrics", "AccumMetrics"}) ctx.Set(slot, {DataType::kInt64, {3}});
  ctx.Set("AccumStatesInfo", SharesOf({3}));
}

// Of rows of true positives, false positives and false negatives.
Secret MetricsOf(const Secret& counts) {
  const Secret hits = SliceAxis(counts, 1, 0, 1);
  const Secret claimed = hits + SliceAxis(counts, 1, 1, 1);
  const Secret real = hits + SliceAxis(counts, 1, 2, 1);
  return Quotient(Concat({hits, hits, Times(hits, 2)}, 1),
                  Concat({claimed, real, claimed + real}, 1), kFractionBits,
                  {.low = -1, .high = 40});
}

void DecomposePrecisionRecall(Builder& b) {
  const Shape row{1, b.Input("Labels").numel() / 2};
  const Secret threshold = Public(Full(b, {}, DataType::kFloat64, b.Float("threshold")));
  const Value bits = IsPositive(Concat(
      {Reshape(In(b, "Predicts"), row) - threshold, Reshape(In(b, "Labels"), row) + -0.5}, 0));
  const Secret yes = Where(bits, Public(threshold, 1, kFractionBits));
  const Secret claimed = SliceAxis(yes, 0, 0, 1);
  const Secret real = SliceAxis(yes, 0, 1, 1);
  const Secret hits = Rounded(Sum(Select(oarlock::SliceAxis(bits, 1, 0, 1), real), {1}));
  const Secret batch = Concat({hits, Sum(claimed, {1}) - hits, Sum(real, {1}) - hits}, 1);
  const Secret all = b.Has("StatesInfo") ? batch + In(b, "StatesInfo") : batch;
  Set(b, "AccumStatesInfo", all);
  // Opened one by one, so that a result that nobody fetches stays secret.
  const Secret metrics = MetricsOf(Concat({batch, all}, 0));
  b.Set("BatchMetrics", Flat(RevealedWords(SliceAxis(metrics, 0, 0, 1))));
  b.Set("AccumMetrics", Flat(RevealedWords(SliceAxis(metrics, 0, 1, 1))));
}

}  // namespace

OARLOCK_REGISTER() {
  constexpr unsigned kStatistic = kIntermediate | kNoGrad;
  SecureOp("mpc_batch_norm", "batch_norm of secrets. SavedVariance is the inverse deviation.",
           DecomposeBatchNorm)
      .Input("X", kShares)
      .Input("Scale", kShares)
      .Input("Bias", kShares)
      .Input("Mean", kShares, kNoGrad)
      .Input("Variance", kShares, kNoGrad)
      .Input("MomentumTensor", kWideFloats, kOptional | kNoGrad)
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
      .InferShape(AsPlain("batch_norm"))
      .Gradient(BatchNormGradient);

  SecureOp("mpc_mean_normalize",
           "Each feature's range and mean over all owners, from a row of each owner's.",
           DecomposeMeanNormalize)
      .Input("Min", kShares)
      .Input("Max", kShares)
      .Input("Mean", kShares)
      .Input("SampleNum", kShares)
      .Input("TotalNum", kShares)
      .Output("Range")
      .Output("MeanOut")
      .NotDifferentiable()
      .InferShape(InferMeanNormalize);

  SecureOp("mpc_precision_recall",
           "Tells all parties the precision, recall and F1 of Predicts > threshold, times 2^16.",
           DecomposePrecisionRecall)
      .Input("Predicts", kShares)
      .Input("Labels", kShares)
      .Input("StatesInfo", kShares, kOptional)
      .Output("BatchMetrics", kNoGrad)
      .Output("AccumMetrics", kNoGrad)
      .Output("AccumStatesInfo", kNoGrad)
      .Attr("threshold", 0.5)
      .Attr("class_number", 1)
      .NotDifferentiable()
      .InferShape(InferPrecisionRecall);
}

}  // namespace oarlock::mpc
