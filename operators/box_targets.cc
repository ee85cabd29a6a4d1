// Ops that compare a detector's boxes with the true ones, to train or to score it.
#include <algorithm>

#include "operators/boxes.h"

namespace oarlock {
namespace {

void InferAssign(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 3, 3);
  OARLOCK_CHECK(x.shape[1] != 0, "input X must have a target for one prior or more, but got ", x);
  const Shape& matches = ctx.InputOfRank("MatchIndices", 2, 2).shape;
  ExpectImageCount(ctx, "X", {}, matches[0]);
  if (ctx.Has("NegIndices")) {
    ColumnSize(ctx, "NegIndices");
    ExpectImageCount(ctx, "NegIndices", {}, matches[0]);
  }
  ctx.Set("Out", {x.dtype, Concatenated(matches, {x.shape[2]})});
  ctx.Set("OutWeight", {DataType::kFloat32, Concatenated(matches, {1})});
}

void DecomposeAssign(Builder& b) {
  const Value x = b.In("X");
  const Shape& shape = x.shape();
  const Value match = Cast(b.In("MatchIndices"), kInt64);
  const int64_t priors = match.shape()[1];
  const Sequences in = Sequences::OfOffsets(
      b, x.meta().lod.empty() ? Constant(b, {2}, kInt64, Ints{0, shape[0]}) : LoDOffsets(x),
      shape[0]);
  Value is_positive = Above(match, -1);
  Value has_weight = is_positive;
  if (b.Has("NegIndices")) {
    const Value at = ImageOfEachRow(b, "NegIndices") * Integer(b, priors) +
                     Checked(Flat(b.In("NegIndices")), priors);
    const Value unlisted =
        Equal(Reshape(ScatterAdd(Full(b, at.shape(), kInt64, 1), at, 0, in.count * priors),
                      match.shape()),
              0);
    has_weight = Where(unlisted, is_positive, 1);
    is_positive = Both(is_positive, unlisted);
  }
  const Value row = (Leading(in.starts, 2) + match) * Integer(b, shape[1]) +
                    Call("prim.mod", {Counting(b, priors), Integer(b, shape[1])});
  // A match beyond its own image gets a row that is out of range, and so raises.
  b.Set("Out", GatherOr(Reshape(x, {shape[0] * shape[1], shape[2]}),
                        Where(Less(match, Leading(in.lengths, 2)), row, -1), is_positive,
                        Cast(Integer(b, b.Int("mismatch_value")), x.dtype())));
  b.Set("OutWeight", Leading(Cast(has_weight, DataType::kFloat32), 3));
}

void InferYoloLoss(ShapeContext& ctx) {
  const Ints& anchors = ctx.IntList("anchors");
  const Ints& mask = ctx.IntList("anchor_mask");
  OARLOCK_CHECK(!anchors.empty() && anchors.size() % 2 == 0 && std::ranges::min(anchors) > 0,
                "anchors must be pairs of positive sizes, but got ", anchors);
  OARLOCK_CHECK(!mask.empty() && std::ranges::min(mask) >= 0 &&
                    std::ranges::max(mask) < std::ssize(anchors) / 2,
                "anchor_mask must name some of the ", anchors.size() / 2, " anchors, but got ",
                mask);
  IntAtLeast(ctx, "downsample_ratio", 1);
  const int64_t each = AddSizes(IntAtLeast(ctx, "class_num", 1), 5);
  ctx.ExpectShape("X", {kUnknown, MultiplySizes(std::ssize(mask), each), kUnknown, kUnknown});
  const TensorMeta& x = ctx.Input("X");
  OARLOCK_CHECK(Numel(x.shape, 2, 4) != 0, "input X must not have an empty grid, but got ", x);
  ctx.ExpectShape("GTBox", {x.shape[0], kUnknown, 4});
  const Shape truths = Dims(ctx.Input("GTBox").shape, 0, 2);
  for (const char* slot : {"GTLabel", "GTScore"}) ctx.ExpectShape(slot, truths);
  ctx.Set("Loss", {x.dtype, {x.shape[0]}});
  ctx.Set("ObjectnessMask", {x.dtype, WithSize(x.shape, 1, std::ssize(mask))});
  ctx.Set("GTMatchMask", {DataType::kInt32, truths});
}

Value Area(Value size) {
  const Values sides = Split(size, -1, {1, 1});
  return sides[0] * sides[1];
}

// Of boxes of these sizes, whose centers are `distance` apart.
Value Overlap(Value size, Value other, Value distance) {
  const Value both = Area(AtLeast(Min(Min(size, other), (size + other) / 2 - Abs(distance)), 0));
  return both / OneIfZero(Area(size) + Area(other) - both);
}

// Values are [images, predicted or true boxes, numbers].
void DecomposeYoloLoss(Builder& b) {
  const Shape shape = b.Input("X").shape;
  const DataType dtype = b.Input("X").dtype;
  const Ints& mask = b.IntList("anchor_mask");
  const int64_t layers = std::ssize(mask);
  const int64_t anchors = std::ssize(b.IntList("anchors")) / 2;
  const int64_t classes = b.Int("class_num");
  const int64_t cells = shape[2] * shape[3];
  const int64_t truths = b.Input("GTBox").shape[1];
  const Value x =
      Reshape(MoveAxis(Reshape(b.In("X"), {shape[0], layers, 5 + classes, cells}), 2, 3),
              {shape[0], layers * cells, 5 + classes});
  const Value grid = Constant(b, {2}, dtype, Ints{shape[3], shape[2]});
  const Value anchor = Constant(b, {anchors, 2}, dtype, b.IntList("anchors")) /
                       (grid * static_cast<double>(b.Int("downsample_ratio")));
  const Values truth = Split(Cast(b.In("GTBox"), dtype), 2, {2, 2});
  const Value exists = Equal(Sum(Cast(Below(truth[1], 1e-6), kInt64), {2}), 0);
  const auto listed = [&](Value boxes, int64_t axis) {
    return Reshape(boxes, Spliced(boxes.shape(), axis, 0, {1}));
  };

  // A prediction that overlaps any true box enough is not punished for its confidence.
  const Values raw = Split(Reshape(SliceAxis(x, 2, 0, 4), {shape[0], layers, cells, 4}), 3, {2, 2});
  const Value center = (Reshape(CellGrid(b, shape, dtype), {cells, 2}) +
                        (Sigmoid(raw[0]) - 0.5) * b.Float("scale_x_y") + 0.5) /
                       grid;
  const Value size = Exp(raw[1]) * Gather(anchor, Constant(b, {layers, 1}, kInt64, mask), 0);
  const Shape predicted{shape[0], layers * cells, 1, 2};
  const Value overlaps = Overlap(Reshape(size, predicted), listed(truth[1], 1),
                                 Reshape(center, predicted) - listed(truth[0], 1));
  const Value near = Both(listed(exists, 1), Above(overlaps, b.Float("ignore_thresh")));
  const Value ignored =
      Reshape(Above(Sum(Cast(near, kInt64), {2}), 0), {shape[0], layers * cells, 1});

  // A true box belongs to the anchor of the most similar size, in the cell of its center.
  const Shape column{shape[0], truths, 1};
  const Value best =
      Reshape(ArgSort(Overlap(listed(truth[1], 2), anchor, Scalar(x, 0)), 2, 1, true), column);
  Ints layer_of(anchors, -1);
  for (int64_t i = layers - 1; i >= 0; --i) layer_of[mask[i]] = i;
  const Value layer = Where(exists, Gather(Constant(b, {anchors}, kInt64, layer_of), best, 0), -1);
  const Value matched = Above(layer, -1);
  const Value place = Where(matched, truth[0] * grid, 0);
  const Value cell = Min(AtLeast(Call("floor", {place}), 0), grid - 1);
  const Values at = Split(Cast(cell, kInt64), 2, {1, 1});
  const Value index =
      Where(matched, layer * Integer(b, cells) + at[1] * Integer(b, shape[3]) + at[0], 0);
  const Values own = Split(TakeAlong(x, Broadcast(index, WithSize(column, 2, 5 + classes)), 1), 2,
                           {2, 2, 1, classes});

  const Value score =
      b.Has("GTScore") ? Reshape(Cast(b.In("GTScore"), dtype), column) : Full(b, column, dtype, 1);
  const Value stretch =
      Log(Where(matched, truth[1] / Gather(anchor, Reshape(best, {shape[0], truths}), 0), 1));
  const Value misplaced = SigmoidCrossEntropy(own[0], place - cell) + Abs(own[1] - stretch);
  const double smooth =
      b.Bool("use_label_smooth") ? 1 / std::max(static_cast<double>(classes), 40.0) : 0;
  const Value label = Checked(Where(matched, Reshape(b.In("GTLabel"), column), 0), classes);
  const Value wanted = Where(Equal(label, Counting(b, classes)), 1 - smooth, Scalar(x, smooth));
  const Value each = Sum(misplaced, {2}) * Where(matched, 2 - Area(truth[1]), 0) +
                     Sum(SigmoidCrossEntropy(own[3], wanted), {2});

  // The boxes without a match write to a spare row.
  const int64_t rows = layers * cells;
  const Value spare = Pad(Where(ignored, -1, Scalar(x, 0)), {0, 0, 0}, {shape[0], rows + 1, 1}, 0);
  const Value objectness = SliceAxis(
      PutAlong(spare, score, Where(matched, index, static_cast<double>(rows)), 1, rows + 1), 1, 0,
      rows);
  const Value confidence = SliceAxis(x, 2, 4, 1);
  const Value doubt = Where(Above(objectness, 1e-5), Softplus(-confidence) * objectness,
                            Where(Above(objectness, -0.5), Softplus(confidence), 0));
  b.Set("Loss", Flat(Sum(Where(matched, each * score, 0), {1}) + Sum(doubt, {1})));
  b.Set("ObjectnessMask", Reshape(objectness, b.Output("ObjectnessMask").shape));
  b.Set("GTMatchMask", Reshape(Cast(layer, DataType::kInt32), {shape[0], truths}));
}

void InferMining(ShapeContext& ctx) {
  const Shape& shape = ctx.InputOfRank("ClsLoss", 2, 2).shape;
  for (const char* slot : {"LocLoss", "MatchIndices", "MatchDist"}) ctx.ExpectShape(slot, shape);
  if (ctx.Choice("mining_type", {"max_negative", "hard_example"}) == "hard_example")
    IntAtLeast(ctx, "sample_size", 1);
  OARLOCK_CHECK(ctx.Float("neg_pos_ratio") >= 0, "neg_pos_ratio must be at least 0, but got ",
                ctx.Float("neg_pos_ratio"));
  ctx.Set("NegIndices", RowsByImage(DataType::kInt32, 1, shape[0]));
  ctx.Set("UpdatedMatchIndices", {DataType::kInt32, shape});
}

void InferMeanPrecision(ShapeContext& ctx) {
  ctx.ExpectShape("DetectRes", {kUnknown, 6});
  const TensorMeta& label = ctx.InputOfRank("Label", 2, 2);
  OARLOCK_CHECK(MayEqual(label.shape[1], 5) || label.shape[1] == 6,
                "input Label must have 5 or 6 columns, but got ", label);
  ExpectImageCount(ctx, "Label", {}, ImageCount(ctx, "DetectRes"));
  ctx.ExpectNumel("HasState", 1);
  ctx.Choice("ap_type", {"integral", "11point"});
  const int64_t classes = IntAtLeast(ctx, "class_num", 1);
  const DataType dtype = ctx.Input("DetectRes").dtype;
  ctx.Set("AccumPosCount", {DataType::kInt32, {classes, 1}});
  for (const char* slot : {"AccumTruePos", "AccumFalsePos"})
    ctx.Set(slot, RowsByImage(dtype, 2, classes));
  ctx.Set("MAP", {dtype, {1}});
}

}  // namespace

OARLOCK_REGISTER() {
  Op("target_assign")
      .Doc(
          "For each prior, the row of its image's X that MatchIndices names, with weight 1; or "
          "else mismatch_value, with weight 1 only at NegIndices.")
      .Input("X")
      .Input("MatchIndices", kIntegers)
      .Input("NegIndices", kIntegers, kOptional)
      .Output("Out")
      .Output("OutWeight")
      .Attr("mismatch_value", 0)
      .NotDifferentiable()
      .MovesData()
      .InferShape(InferAssign)
      .Decompose({"prim.gather"}, DecomposeAssign);

  Op("yolov3_loss")
      .Doc(
          "The loss of a YOLOv3 head for each image. A true box is its center and size, as shares "
          "of the image; one of size 0 is padding.")
      .Input("X", kFloats)
      .Input("GTBox", kFloats, kNoGrad)
      .Input("GTLabel", kIntegers, kNoGrad)
      .Input("GTScore", kFloats, kOptional | kNoGrad)
      .Output("Loss")
      .Output("ObjectnessMask", kIntermediate | kNoGrad)
      .Output("GTMatchMask", kIntermediate | kNoGrad)
      .RequiredAttr("class_num", AttrType::kInt)
      .Attr("anchors", Ints{})
      .Attr("anchor_mask", Ints{})
      .Attr("downsample_ratio", 32)
      .Attr("ignore_thresh", 0.7)
      .Attr("use_label_smooth", true)
      .Attr("scale_x_y", 1.0)
      .InferShape(InferYoloLoss)
      .Decompose({"sigmoid", "prim.take_along_axis"}, DecomposeYoloLoss);

  Op("bipartite_match")
      .Doc(
          "Pairs each image's rows with columns, the most similar first. With per_prediction, a "
          "column that is left takes its best row, if that reaches dist_threshold.")
      .Input("DistMat", kFloats)
      .Output("ColToRowMatchIndices")
      .Output("ColToRowMatchDist")
      .Attr("match_type", "bipartite")
      .Attr("dist_threshold", 0.5)
      .NotDifferentiable()
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.InputOfRank("DistMat", 2, 2);
        ctx.Choice("match_type", {"bipartite", "per_prediction"});
        const Shape shape{ImageCount(ctx, "DistMat"), x.shape[1]};
        ctx.Set("ColToRowMatchIndices", {DataType::kInt32, shape});
        ctx.Set("ColToRowMatchDist", {x.dtype, shape});
      });

  Op("mine_hard_examples")
      .Doc(
          "The unmatched priors of the greatest loss: neg_pos_ratio for each match, or for "
          "hard_example those among the sample_size worst, outside which matches are dropped.")
      .Input("ClsLoss", kWideFloats)
      .Input("LocLoss", kWideFloats, kOptional)
      .Input("MatchIndices", {DataType::kInt32, kInt64})
      .Input("MatchDist", kWideFloats)
      .Output("NegIndices")
      .Output("UpdatedMatchIndices")
      .Attr("neg_pos_ratio", 1.0)
      .Attr("neg_dist_threshold", 0.5)
      .Attr("sample_size", 0)
      .Attr("mining_type", "max_negative")
      .NotDifferentiable()
      .DataDependentShape()
      .InferShape(InferMining);

  Op("detection_map")
      .Doc(
          "The mean average precision of rows (class, score, box) against rows (class, perhaps "
          "difficult, box); where HasState is not 0, together with earlier batches.")
      .Input("DetectRes", kWideFloats)
      .Input("Label", kWideFloats)
      .Input("HasState", kIntegers, kOptional)
      .Input("PosCount", kIntegers, kOptional)
      .Input("TruePos", kWideFloats, kOptional)
      .Input("FalsePos", kWideFloats, kOptional)
      .Output("AccumPosCount")
      .Output("AccumTruePos")
      .Output("AccumFalsePos")
      .Output("MAP")
      .RequiredAttr("class_num", AttrType::kInt)
      .Attr("background_label", 0)
      .Attr("overlap_threshold", 0.5)
      .Attr("evaluate_difficult", true)
      .Attr("ap_type", "integral")
      .NotDifferentiable()
      .DataDependentShape()
      .InferShape(InferMeanPrecision);
}

}  // namespace oarlock
