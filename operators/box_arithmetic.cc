// Overlaps of boxes, and boxes from a network's offsets and back.
#include "operators/boxes.h"

namespace oarlock {
namespace {

// Boxes in pixels include their far corner.
double FarCorner(const OpContext& ctx) { return ctx.Bool("box_normalized") ? 0 : 1; }

Values Halves(Value boxes) { return Split(boxes, -1, {2, 2}); }

// A list of boxes as [count, 1, 4] for axis 0, or as [1, count, 4] for axis 1.
Value ListedAlong(Value boxes, int64_t axis) {
  return Reshape(boxes, WithSize({1, 1, 4}, axis, boxes.shape()[0]));
}

void DecomposeIou(Builder& b) {
  const Values x = Halves(ListedAlong(b.In("X"), 0));
  const Values y = Halves(ListedAlong(b.In("Y"), 1));
  const auto area = [&](Value low, Value high) {
    const Values sides = Split(AtLeast(high - low + FarCorner(b), 0), -1, {1, 1});
    return sides[0] * sides[1];
  };
  const Value both = area(Max(x[0], y[0]), Min(x[1], y[1]));
  const Value either = area(x[0], x[1]) + area(y[0], y[1]) - both;
  b.Set("Out", Reshape(both / OneIfZero(either), b.Output("Out").shape));
}

bool Encodes(const OpContext& ctx) {
  return ctx.Choice("code_type", {"encode_center_size", "decode_center_size"}) ==
         "encode_center_size";
}

// The axis of OutputBox along which the priors vary.
int64_t PriorAxis(const OpContext& ctx) {
  OARLOCK_CHECK(ctx.Int("axis") == 0 || ctx.Int("axis") == 1, "axis must be 0 or 1, but got ",
                ctx.Int("axis"));
  return Encodes(ctx) ? 1 : 1 - ctx.Int("axis");
}

void InferBoxCoder(ShapeContext& ctx) {
  ctx.ExpectShape("PriorBox", {kUnknown, 4});
  ctx.ExpectLike("PriorBoxVar", "PriorBox");
  ctx.ExpectSameType("TargetBox", "PriorBox");
  const size_t variances = ctx.FloatList("variance").size();
  OARLOCK_CHECK(variances == 0 || variances == 4, "variance must have 4 numbers or none, but got ",
                variances);
  const int64_t priors = ctx.Input("PriorBox").shape[0];
  const Shape offsets = WithSize({kUnknown, kUnknown, 4}, PriorAxis(ctx), priors);
  ctx.ExpectShape("TargetBox", Encodes(ctx) ? Shape{kUnknown, 4} : offsets);
  const TensorMeta& target = ctx.Input("TargetBox");
  ctx.Set("OutputBox", Encodes(ctx) ? target.WithShape({target.shape[0], priors, 4}) : target);
}

void DecomposeBoxCoder(Builder& b) {
  const Values prior = Halves(ListedAlong(b.In("PriorBox"), PriorAxis(b)));
  const Value size = prior[1] - prior[0] + FarCorner(b);
  const Value center = prior[0] + size / 2;
  const Floats& listed = b.FloatList("variance");
  const Value variance =
      b.Has("PriorBoxVar") ? ListedAlong(b.In("PriorBoxVar"), PriorAxis(b))
                           : Constant(b, {4}, size.dtype(), listed.empty() ? Floats(4, 1) : listed);
  if (Encodes(b)) {
    const Values box = Halves(ListedAlong(b.In("TargetBox"), 0));
    const Value shift = ((box[0] + box[1]) / 2 - center) / size;
    return b.Set("OutputBox",
                 Concat({shift, Log(Abs((box[1] - box[0] + FarCorner(b)) / size))}, 2) / variance);
  }
  const Values offsets = Halves(b.In("TargetBox") * variance);
  const Value middle = center + offsets[0] * size;
  const Value reach = Exp(offsets[1]) * size / 2;
  b.Set("OutputBox", Concat({middle - reach, middle + reach - FarCorner(b)}, 2));
}

void InferClip(ShapeContext& ctx) {
  const TensorMeta& boxes = ctx.InputOfRank("Input", 2, kMaxRank);
  OARLOCK_CHECK(boxes.shape.back() == kUnknown || boxes.shape.back() % 4 == 0,
                "input Input must end in boxes of 4 numbers, but got ", boxes);
  ctx.ExpectShape("ImInfo", {kUnknown, 3});
  const int64_t images = ctx.Input("ImInfo").shape[0];
  if (!boxes.lod.empty() || !MayEqual(boxes.shape[0], images))
    ExpectImageCount(ctx, "Input", {}, images);
  ctx.Set("Output", boxes);
}

void DecomposeClip(Builder& b) {
  const Value boxes = b.In("Input");
  const int64_t rows = boxes.shape()[0];
  const Values info = Split(Cast(b.In("ImInfo"), boxes.dtype()), 1, {1, 1, 1});
  Value far = Call("round", {Concat({info[1], info[0]}, 1) / info[2]}) - 1;
  if (!boxes.meta().lod.empty()) far = Gather(far, ImageOfEachRow(b, "Input"), 0);
  const Value points = Reshape(boxes, {rows, Numel(boxes.shape(), 1, boxes.rank()) / 2, 2});
  b.Set("Output",
        Reshape(AtLeast(Min(points, Reshape(far, {far.shape()[0], 1, 2})), 0), boxes.shape()));
}

void InferDecodeAndAssign(ShapeContext& ctx) {
  ctx.ExpectShape("PriorBox", {kUnknown, 4});
  const TensorMeta& priors = ctx.Input("PriorBox");
  for (const char* slot : {"PriorBoxVar", "TargetBox"}) ctx.ExpectSameType(slot, "PriorBox");
  ctx.ExpectNumel("PriorBoxVar", 4);
  ctx.ExpectShape("BoxScore", {priors.shape[0], kUnknown});
  ctx.ExpectShape("TargetBox", {priors.shape[0], MultiplySizes(ctx.Input("BoxScore").shape[1], 4)});
  ctx.Set("DecodeBox", ctx.Input("TargetBox"));
  ctx.Set("OutputAssignBox", priors);
}

void DecomposeDecodeAndAssign(Builder& b) {
  const Shape shape = b.Input("BoxScore").shape;
  const Values prior = Halves(ListedAlong(b.In("PriorBox"), 0));
  const Value size = prior[1] - prior[0] + 1;
  const Value targets = Reshape(b.In("TargetBox"), {shape[0], shape[1], 4});
  const Values offsets =
      Halves(b.Has("PriorBoxVar") ? targets * Flat(b.In("PriorBoxVar")) : targets);
  const Value middle = prior[0] + (offsets[0] + 0.5) * size;
  const Value reach = Exp(Min(offsets[1], Scalar(size, b.Float("box_clip")))) * size / 2;
  const Value boxes = Concat({middle - reach, middle + reach - 1}, 2);
  b.Set("DecodeBox", Reshape(boxes, b.Input("TargetBox").shape));
  if (shape[1] < 2) return b.Set("OutputAssignBox", b.In("PriorBox"));
  const Value best = ArgSort(SliceAxis(b.In("BoxScore"), 1, 1, shape[1] - 1), 1, 1, true) + 1;
  b.Set("OutputAssignBox",
        Reshape(TakeAlong(boxes, Broadcast(Leading(best, 3), {shape[0], 1, 4}), 1), {shape[0], 4}));
}

void InferPolygon(ShapeContext& ctx) {
  const TensorMeta& input = ctx.InputOfRank("Input", 4, 4);
  OARLOCK_CHECK(input.shape[1] == kUnknown || input.shape[1] % 2 == 0,
                "input Input must have its channels in pairs, but got ", input);
  ctx.Set("Output", input);
}

void DecomposePolygon(Builder& b) {
  const Value input = b.In("Input");
  const Shape& shape = input.shape();
  const Value offsets = Reshape(input, {shape[0] * shape[1] / 2, 2, shape[2], shape[3]});
  b.Set("Output",
        Reshape(Transpose(CellGrid(b, shape, input.dtype()), {2, 0, 1}) * 4 - offsets, shape));
}

void InferYolo(ShapeContext& ctx) {
  const Ints& anchors = ctx.IntList("anchors");
  OARLOCK_CHECK(!anchors.empty() && anchors.size() % 2 == 0,
                "anchors must be pairs of width and height, but got ", anchors);
  for (const char* attr : {"class_num", "downsample_ratio"})
    OARLOCK_CHECK(ctx.Int(attr) >= 1, attr, " must be at least 1, but got ", ctx.Int(attr));
  const double factor = ctx.Float("iou_aware_factor");
  OARLOCK_CHECK(!ctx.Bool("iou_aware") || (0 <= factor && factor <= 1),
                "iou_aware_factor must be in [0, 1], but got ", factor);
  const int64_t count = std::ssize(anchors) / 2;
  const int64_t each = AddSizes(ctx.Int("class_num"), ctx.Bool("iou_aware") ? 6 : 5);
  ctx.ExpectShape("X", {kUnknown, MultiplySizes(count, each), kUnknown, kUnknown});
  const TensorMeta& x = ctx.Input("X");
  ctx.ExpectShape("ImgSize", {x.shape[0], 2});
  const int64_t boxes = MultiplySizes(count, Numel(x.shape, 2, 4));
  ctx.Set("Boxes", {x.dtype, {x.shape[0], boxes, 4}});
  ctx.Set("Scores", {x.dtype, {x.shape[0], boxes, ctx.Int("class_num")}});
}

void DecomposeYolo(Builder& b) {
  const Value x = b.In("X");
  const Shape& shape = x.shape();
  const int64_t anchors = std::ssize(b.IntList("anchors")) / 2;
  const int64_t classes = b.Int("class_num");
  // As [image, anchor, row, column, number].
  const auto by_box = [&](Value channels, int64_t each) {
    return Transpose(Reshape(channels, {shape[0], anchors, each, shape[2], shape[3]}),
                     {0, 1, 3, 4, 2});
  };
  const int64_t leading = b.Bool("iou_aware") ? anchors : 0;
  const Values channels = Split(x, 1, {leading, shape[1] - leading});
  const Values parts = Split(by_box(channels[1], 5 + classes), 4, {2, 2, 1, classes});
  Value confidence = Sigmoid(parts[2]);
  if (b.Bool("iou_aware")) {
    const double factor = b.Float("iou_aware_factor");
    confidence = Pow(confidence, 1 - factor) * Pow(Sigmoid(by_box(channels[0], 1)), factor);
  }

  const Values height_and_width =
      Split(Reshape(Cast(b.In("ImgSize"), x.dtype()), {shape[0], 1, 1, 1, 2}), 4, {1, 1});
  const Value image = Concat({height_and_width[1], height_and_width[0]}, 4);
  const Value cell = image / Constant(b, {2}, x.dtype(), Ints{shape[3], shape[2]});
  const Value center =
      (CellGrid(b, shape, x.dtype()) + (Sigmoid(parts[0]) - 0.5) * b.Float("scale_x_y") + 0.5) *
      cell;
  const Value anchor = Constant(b, {anchors, 1, 1, 2}, x.dtype(), b.IntList("anchors"));
  const Value reach =
      Exp(parts[1]) * (anchor * cell / (2 * static_cast<double>(b.Int("downsample_ratio"))));
  const Value boxes = b.Bool("clip_bbox")
                          ? Concat({AtLeast(center - reach, 0), Min(center + reach, image - 1)}, 4)
                          : Concat({center - reach, center + reach}, 4);
  const Value doubtful = Below(confidence, b.Float("conf_thresh"));
  b.Set("Boxes", Reshape(Where(doubtful, 0, boxes), b.Output("Boxes").shape));
  b.Set("Scores",
        Reshape(Where(doubtful, 0, confidence * Sigmoid(parts[3])), b.Output("Scores").shape));
}

}  // namespace

OARLOCK_REGISTER() {
  Op("iou_similarity")
      .Doc("Intersection over union of each box of X with each of Y; 0 where both are empty.")
      .Input("X", kFloats)
      .Input("Y", kFloats)
      .Output("Out")
      .Attr("box_normalized", true)
      .NotDifferentiable()
      .InferShape([](ShapeContext& ctx) {
        for (const char* slot : {"X", "Y"}) ctx.ExpectShape(slot, {kUnknown, 4});
        ctx.ExpectSameType("Y", "X");
        const TensorMeta& x = ctx.Input("X");
        ctx.Set("Out", x.WithShape({x.shape[0], ctx.Input("Y").shape[0]}));
      })
      .Decompose({"prim.max", "prim.min"}, DecomposeIou);

  Op("box_coder")
      .Doc(
          "Each box as offsets from each prior, or boxes from such offsets. In decoding, the "
          "priors repeat along `axis`.")
      .Input("PriorBox", kFloats)
      .Input("PriorBoxVar", kFloats, kOptional)
      .Input("TargetBox", kFloats)
      .Output("OutputBox")
      .Attr("code_type", "encode_center_size")
      .Attr("box_normalized", true)
      .Attr("axis", 0)
      .Attr("variance", Floats{})
      .NotDifferentiable()
      .InferShape(InferBoxCoder)
      .Decompose({"prim.mul"}, DecomposeBoxCoder);

  Op("box_clip")
      .Doc("The boxes, cut to their image at its first size. ImInfo is (height, width, scale).")
      .Input("Input", kFloats)
      .Input("ImInfo", kFloats)
      .Output("Output")
      .NotDifferentiable()
      .InferShape(InferClip)
      .Decompose({"prim.max", "prim.min"}, DecomposeClip);

  Op("box_decoder_and_assign")
      .Doc("Each prior moved by the offsets of each class, and by those of the best but class 0.")
      .Input("PriorBox", kFloats)
      .Input("PriorBoxVar", kFloats, kOptional)
      .Input("TargetBox", kFloats)
      .Input("BoxScore", kFloats)
      .Output("DecodeBox")
      .Output("OutputAssignBox")
      .Attr("box_clip", 4.135)
      .NotDifferentiable()
      .InferShape(InferDecodeAndAssign)
      .Decompose({"exp", "prim.take_along_axis"}, DecomposeDecodeAndAssign);

  Op("polygon_box_transform")
      .Doc(
          "4 times each pixel's column less the even channels, and 4 times its row less the odd "
          "ones.")
      .Input("Input", kFloats)
      .Output("Output")
      .NotDifferentiable()
      .InferShape(InferPolygon)
      .Decompose({"prim.sub"}, DecomposePolygon);

  Op("yolo_box")
      .Doc(
          "The boxes and class scores of a YOLOv3 head, in the pixels of ImgSize; zeros where "
          "confidence is below conf_thresh.")
      .Input("X", kFloats)
      .Input("ImgSize", kIntegers)
      .Output("Boxes")
      .Output("Scores")
      .RequiredAttr("class_num", AttrType::kInt)
      .Attr("anchors", Ints{})
      .Attr("downsample_ratio", 32)
      .Attr("conf_thresh", 0.01)
      .Attr("clip_bbox", true)
      .Attr("scale_x_y", 1.0)
      .Attr("iou_aware", false)
      .Attr("iou_aware_factor", 0.5)
      .NotDifferentiable()
      .InferShape(InferYolo)
      .Decompose({"sigmoid", "exp"}, DecomposeYolo);
}

}  // namespace oarlock
