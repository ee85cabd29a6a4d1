// Losses and decoders that sum or maximize over all paths through a sequence, step by step.
#include <algorithm>

#include "framework/summary.h"
#include "operators/functions.h"
#include "operators/sequences.h"

namespace oarlock {
namespace {

Ints LargestElement(const Tensor& x) { return {std::ranges::max(Concatenated(x.ToInts(), {0}))}; }

Value Without(Value x, int64_t axis) { return Reshape(x, Spliced(x.shape(), axis, 1, {})); }
Value Largest(Value x, int64_t axis) {
  return Call("prim.reduce_max", {x}, {{"axes", Ints{axis}}});
}

// Where no path is possible, the result is -inf and the gradient 0.
Value LogSumExp(Value x, int64_t axis) {
  const Value top = Detached(Largest(x, axis));
  const Value shift = Where(IsFinite(top), top, 0);
  const Value sum = Sum(Exp(x - shift), {axis});
  return Without(Where(Equal(sum, 0), -kInfinity, Log(OneIfZero(sum)) + shift), axis);
}

// Integers as [steps, count].
Value AlignedLabels(const Batch& batch, Value labels) {
  return Reshape(batch.Align(Cast(labels, kInt64)), {batch.steps, batch.count});
}

void InferCtc(ShapeContext& ctx) {
  const bool padded = ctx.Has("LogitsLength");
  OARLOCK_CHECK(padded == ctx.Has("LabelLength"),
                "LogitsLength and LabelLength must come together, but got only one");
  const TensorMeta& logits = ctx.InputOfRank("Logits", padded ? 3 : 2, padded ? 3 : 2);
  const int64_t count = BatchSize(ctx, "Logits", "LogitsLength", 1);
  const int64_t labelled = BatchSize(ctx, "Label", "LabelLength");
  if (padded) ctx.ExpectShape("Label", {count, kUnknown});
  if (!padded) ColumnSize(ctx, "Label");
  OARLOCK_CHECK(MayEqual(count, labelled), "input Label must have ", count, " sequences, but has ",
                labelled);
  const int64_t classes = logits.shape.back();
  OARLOCK_CHECK(IntAtLeast(ctx, "blank", 0) < classes || classes == kUnknown,
                "blank must be among the ", classes, " classes, but got ", ctx.Int("blank"));
  ctx.Set("Loss", {logits.dtype, {count, 1}});
  InferWorkspaces(ctx);
}

// The states of a path are the labels, with a blank before, between and after them.
void DecomposeCtc(Builder& b) {
  const Batch frames = Batch::Of(b, "Logits", "LogitsLength", 0);
  const Batch text = Batch::Of(b, "Label", "LabelLength");
  const Value aligned = AlignedLabels(text, b.In("Label"));
  const Shape shape{frames.count, 2 * text.steps + 1};
  const Value states = Embed(SwapLastAxes(Checked(aligned, b.Input("Logits").shape.back())),
                             {{0, 1}, {}, {1, 2}}, shape, Integer(b, b.Int("blank")));
  const Value may_not_skip =
      Equal(states, Shifted(states, 1, 2, static_cast<double>(b.Int("blank"))));
  const Value logs = Call("log_softmax", {frames.Align(b.In("Logits"))}, {{"axis", 2}});
  const Values emitted =
      Unstacked(TakeAlong(logs, Broadcast(states, Concatenated({frames.steps}, shape)), 2));
  const Values live = Unstacked(Leading(frames.live, 3));
  const Value place = Counting(b, shape[1]);
  Value alpha = Where(Equal(place, 0), Full(b, shape, logs.dtype(), 0), -kInfinity);
  for (size_t t = 0; t < live.size(); ++t) {
    const Value skipping = Where(may_not_skip, -kInfinity, Shifted(alpha, 1, 2, -kInfinity));
    const Value ways = Stacked({alpha, Shifted(alpha, 1, 1, -kInfinity), skipping}, alpha);
    alpha = Where(live[t], LogSumExp(ways, 0) + emitted[t], alpha);
  }
  const Value to_end = Leading(text.lengths, 2) * 2 - place;
  Value loss = -LogSumExp(Where(Both(Above(to_end, -1), Below(to_end, 2)), alpha, -kInfinity), 1);
  const Value repeats = Both(text.live, Equal(aligned, Shifted(aligned, 0, 1, -1)));
  loss = Where(Less(frames.lengths, text.lengths + Flat(Sum(Cast(repeats, kInt64), {0}))), 0, loss);
  if (b.Bool("norm_by_times")) {
    const Value mean =
        Where(IsFinite(loss), loss, 0) / Cast(OneIfZero(frames.lengths), loss.dtype());
    loss = Detached(loss) + (mean - Detached(mean));
  }
  b.Set("Loss", Leading(loss, 2));
  SetWorkspaces(b);
}

// The scores of a path's first tag, its last tag, and each pair of tags.
struct Transitions {
  Value start;
  Value stop;
  Value pairs;
};

Transitions CrfTransitions(const Builder& b) {
  const Values parts = Split(b.In("Transition"), 0, {1, 1, b.Input("Transition").shape[1]});
  return {parts[0], parts[1], parts[2]};
}

// Returns the shape of a path, as the last axis of the scores gives way.
Shape CheckChain(const ShapeContext& ctx, std::string_view slot, int64_t extra_rows) {
  const int64_t rank = ctx.Has("Length") ? 3 : 2;
  const TensorMeta& scores = ctx.InputOfRank(slot, rank, rank);
  const int64_t tags = scores.shape.back();
  OARLOCK_CHECK(tags != 0, "input ", slot, " must score one tag or more, but got ", scores);
  BatchSize(ctx, slot, "Length");
  ctx.ExpectSameType("Transition", slot);
  ctx.ExpectShape("Transition", {AddSizes(tags, extra_rows), tags});
  const Shape steps = Dims(scores.shape, 0, rank - 1);
  const Shape column = Concatenated(steps, {1});
  if (ctx.Has("Label"))
    ctx.ExpectShape("Label", ctx.Input("Label").rank() == rank ? column : steps);
  return rank == 3 ? steps : column;
}

void DecomposeCrf(Builder& b) {
  const Batch batch = Batch::Of(b, "Emission", "Length");
  const auto [start, stop, pairs] = CrfTransitions(b);
  const int64_t tags = pairs.shape()[0];
  const Value emissions = batch.Align(b.In("Emission"));
  const Values steps = Unstacked(emissions);
  const Values live = Unstacked(Leading(batch.live, 3));
  Value alpha = steps.empty() ? Broadcast(start, {batch.count, tags}) : start + steps[0];
  for (size_t t = 1; t < steps.size(); ++t)
    alpha = Where(live[t], LogSumExp(Leading(alpha, 3) + pairs, 1) + steps[t], alpha);

  const Value labels = AlignedLabels(batch, b.In("Label"));
  const Value time = Counting(b, batch.steps, 1);
  const Value entering =
      Where(Equal(time, 0), Gather(Flat(start), labels, 0),
            Gather(Flat(pairs), Shifted(labels, 0, 1) * Integer(b, tags) + labels, 0));
  const Value leaving = Where(Equal(time + 1, batch.lengths), Gather(Flat(stop), labels, 0), 0);
  const Value own = Without(TakeAlong(emissions, Leading(labels, 3), 2), 2);
  const Value score = Flat(Sum(batch.Masked(entering + own + leaving), {0}));
  b.Set("LogLikelihood",
        Leading(Where(Equal(batch.lengths, 0), 0, LogSumExp(alpha + stop, 1) - score), 2));
  SetWorkspaces(b);
}

struct BestPath {
  Value tags;  // [steps, count]
  Value score;
};

BestPath Viterbi(const Builder& b, const Batch& batch, Value scores, const Transitions& moves) {
  const Values steps = Unstacked(batch.Align(scores));
  const Values live = Unstacked(Leading(batch.live, 3));
  const int64_t tags = scores.shape().back();
  Value best = steps.empty() ? Broadcast(moves.start, {batch.count, tags}) : moves.start + steps[0];
  Values came_from(steps.size());
  for (size_t t = 1; t < steps.size(); ++t) {
    const Value ways = Leading(best, 3) + moves.pairs;
    came_from[t] = Where(live[t], Without(ArgSort(ways, 1, 1, true), 1), Counting(b, tags));
    best = Where(live[t], Without(Largest(ways, 1), 1) + steps[t], best);
  }
  best = best + moves.stop;
  const Value last = ArgSort(best, 1, 1, true);
  Values path(steps.size(), last);
  for (int64_t t = std::ssize(steps) - 1; t > 0; --t)
    path[t - 1] = TakeAlong(came_from[t], path[t], 1);
  return {Without(Stacked(path, last), 2),
          Where(Equal(batch.lengths, 0), 0, Flat(Largest(best, 1)))};
}

void DecomposeCrfDecoding(Builder& b) {
  const Batch batch = Batch::Of(b, "Emission", "Length");
  Value path = Viterbi(b, batch, b.In("Emission"), CrfTransitions(b)).tags;
  if (b.Has("Label")) path = Cast(Equal(path, AlignedLabels(batch, b.In("Label"))), kInt64);
  b.Set("ViterbiPath", Reshape(batch.Restore(path), b.Output("ViterbiPath").shape));
}

void InferViterbi(ShapeContext& ctx) {
  const Shape padded = CheckChain(ctx, "Input", 0);
  OARLOCK_CHECK(!ctx.Bool("include_bos_eos_tag") || ctx.Input("Input").shape[2] != 1,
                "include_bos_eos_tag needs two tags or more, but Input is ", ctx.Input("Input"));
  const int64_t longest =
      SummaryOfElements(ctx, "Length", LargestElement).value_or(Ints{kUnknown})[0];
  OARLOCK_CHECK(longest <= padded[1], "each Length must be at most ", padded[1], ", but got ",
                longest);
  ctx.Set("Scores", {ctx.Input("Input").dtype, {padded[0]}});
  ctx.Set("Path", {kInt64, {padded[0], longest}});
}

void DecomposeViterbi(Builder& b) {
  const Value scores = SliceAxis(b.In("Input"), 1, 0, b.Output("Path").shape[1]);
  const Batch batch = Batch::OfPadded(b, scores, b.In("Length"), 1);
  const Value pairs = b.In("Transition");
  const auto row = [&](int64_t from_end) {
    return b.Bool("include_bos_eos_tag") ? SliceAxis(pairs, 0, pairs.shape()[0] - from_end, 1)
                                         : Scalar(pairs, 0);
  };
  const BestPath best = Viterbi(b, batch, scores, {row(1), row(2), pairs});
  b.Set("Scores", best.score);
  b.Set("Path", batch.Restore(best.tags));
}

void DecomposeGatherTree(Builder& b) {
  const Shape shape = b.Input("Ids").shape;
  const Values parents = Unstacked(Cast(b.In("Parents"), kInt64));
  const Value last = Broadcast(Counting(b, shape[2]), {shape[1], shape[2]});
  Values beams(shape[0], last);
  for (int64_t t = shape[0] - 1; t > 0; --t) beams[t - 1] = TakeAlong(parents[t], beams[t], 1);
  b.Set("Out", TakeAlong(b.In("Ids"), Stacked(beams, last), 2));
}

OpDeclaration Chain(std::string_view type, std::string_view doc, unsigned label_flags) {
  return Op(type)
      .Doc(doc)
      .Input("Emission", kFloats)
      .Input("Transition", kFloats)
      .Input("Label", kIntegers, kNoGrad | label_flags)
      .Input("Length", kIntegers, kSizes);
}

}  // namespace

OARLOCK_REGISTER() {
  WithWorkspaces(Op("warpctc"), {"WarpCTCGrad"})
      .Doc(
          "The CTC loss of softmax(Logits), or 0 where a sequence is too short for its Label. "
          "With the lengths, Logits is [time, batch, classes]. norm_by_times divides the gradient "
          "alone.")
      .Input("Logits", kFloats)
      .Input("Label", kIntegers, kNoGrad)
      .Input("LogitsLength", kIntegers, kSizes)
      .Input("LabelLength", kIntegers, kSizes)
      .Output("Loss")
      .Attr("blank", 0)
      .Attr("norm_by_times", false)
      .InferShape(InferCtc)
      .Decompose({"log_softmax", "prim.lod_offsets"}, DecomposeCtc);

  WithWorkspaces(
      Chain("linear_chain_crf",
            "The negative log-likelihood of each sequence's Label. Transition has a row for "
            "the first tag, one for the last, and then one from each tag.",
            0),
      {"Alpha", "EmissionExps", "TransitionExps"})
      .Output("LogLikelihood")
      .InferShape([](ShapeContext& ctx) {
        CheckChain(ctx, "Emission", 2);
        ctx.Set("LogLikelihood",
                {ctx.Input("Emission").dtype, {BatchSize(ctx, "Emission", "Length"), 1}});
        InferWorkspaces(ctx);
      })
      .Decompose({"exp", "prim.lod_offsets"}, DecomposeCrf);

  Chain("crf_decoding",
        "The best tags under linear_chain_crf, or with Label whether each is right.", kOptional)
      .Output("ViterbiPath")
      .NotDifferentiable()
      .InferShape([](ShapeContext& ctx) {
        ctx.Set("ViterbiPath", {kInt64, CheckChain(ctx, "Emission", 2), ctx.Input("Emission").lod});
      })
      .Decompose({"prim.arg_top_k", "prim.lod_offsets"}, DecomposeCrfDecoding);

  Op("viterbi_decode")
      .Doc(
          "The best tags of each sequence and their score. With include_bos_eos_tag, the last row "
          "of "
          "Transition scores the first tag, and the row before it the last tag.")
      .Input("Input", kFloats)
      .Input("Transition", kFloats)
      .Input("Length", kIntegers, kNoGrad)
      .Output("Scores")
      .Output("Path")
      .Attr("include_bos_eos_tag", true)
      .NotDifferentiable()
      .InferShape(InferViterbi)
      .Decompose({"prim.arg_top_k"}, DecomposeViterbi);

  Op("gather_tree")
      .Doc(
          "The whole paths of a beam search over [time, batch, beam], traced back through Parents.")
      .Input("Ids", kIntegers, kNoGrad)
      .Input("Parents", kIntegers, kNoGrad)
      .Output("Out")
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectShape("Parents", ctx.InputOfRank("Ids", 3, 3).shape);
        ctx.Set("Out", ctx.Input("Ids"));
      })
      .Decompose({"prim.take_along_axis"}, DecomposeGatherTree);
}

}  // namespace oarlock
