// Ops that keep the best of many boxes. Their kernels are the CPU's alone.
#include "operators/boxes.h"

namespace oarlock {
namespace {

constexpr int64_t kMostLevels = 64;

// Sets whichever of the outputs the op has.
void SetSelection(ShapeContext& ctx, int64_t images,
                  std::initializer_list<std::pair<const char*, int64_t>> widths) {
  const DataType dtype = ctx.Input(ctx.def().inputs[0].name).dtype;
  for (const auto& [slot, width] : widths) ctx.Set(slot, RowsByImage(dtype, width, images));
  for (const SlotDef& slot : ctx.def().outputs) {
    if (slot.name == "Index") ctx.Set(slot.name, RowsByImage(DataType::kInt32, 1, images));
    if (slot.name.ends_with("RoisNum")) ctx.Set(slot.name, {DataType::kInt32, {images}});
  }
}

void InferSuppression(ShapeContext& ctx) {
  const TensorMeta& boxes = ctx.InputOfRank("BBoxes", 3, 3);
  const int64_t size = boxes.shape[2];
  OARLOCK_CHECK(MayEqual(size, 4) || (size >= 6 && size % 2 == 0),
                "each of BBoxes must be 2 corners, or the 3 or more of a polygon, but got ", boxes);
  const bool is_ragged = ctx.InputOfRank("Scores", 2, 3).rank() == 2;
  ctx.ExpectShape("Scores", is_ragged ? Dims(boxes.shape, 0, 2)
                                      : Shape{boxes.shape[0], kUnknown, boxes.shape[1]});
  SetSelection(ctx, is_ragged ? ImageCount(ctx, "BBoxes", "RoisNum") : boxes.shape[0],
               {{"Out", AddSizes(size, 2)}});
}

void ExpectLevels(const ShapeContext& ctx, std::string_view slot, std::string_view as) {
  OARLOCK_CHECK(ctx.Count(slot) == ctx.Count(as), "input ", slot, " must list ", ctx.Count(as),
                " levels as ", as, " does, but lists ", ctx.Count(slot));
}

void ExpectLevelShape(const ShapeContext& ctx, std::string_view slot, size_t level,
                      const Shape& shape) {
  OARLOCK_CHECK(MayEqual(ctx.Input(slot, level).shape, shape), "level ", level, " of ", slot,
                " must have shape ", shape, ", but got ", ctx.Input(slot, level));
}

void InferRetinanet(ShapeContext& ctx) {
  ctx.ExpectShape("ImInfo", {kUnknown, 3});
  const int64_t images = ctx.Input("ImInfo").shape[0];
  for (const char* slot : {"Scores", "Anchors"}) ExpectLevels(ctx, slot, "BBoxes");
  const int64_t classes = ctx.InputOfRank("Scores", 3, 3).shape[2];
  for (size_t level = 0; level < ctx.Count("BBoxes"); ++level) {
    ExpectLevelShape(ctx, "Anchors", level, {kUnknown, 4});
    const int64_t anchors = ctx.Input("Anchors", level).shape[0];
    ExpectLevelShape(ctx, "BBoxes", level, {images, anchors, 4});
    ExpectLevelShape(ctx, "Scores", level, {images, anchors, classes});
  }
  SetSelection(ctx, images, {{"Out", 6}});
}

void InferProposals(ShapeContext& ctx) {
  const Shape& scores = ctx.InputOfRank("Scores", 4, 4).shape;
  ctx.ExpectShape("BboxDeltas", WithSize(scores, 1, MultiplySizes(scores[1], 4)));
  ctx.ExpectShape("ImInfo", {scores[0], 3});
  ctx.ExpectShape("ImShape", {scores[0], 2});
  for (const char* slot : {"Anchors", "Variances"})
    ctx.ExpectNumel(slot, MultiplySizes(Numel(scores, 1, 4), 4));
  SetSelection(ctx, scores[0], {{"RpnRois", 4}, {"RpnRoiProbs", 1}});
}

void InferCollect(ShapeContext& ctx) {
  IntAtLeast(ctx, "post_nms_topN", 0);
  ExpectLevels(ctx, "MultiLevelScores", "MultiLevelRois");
  if (ctx.Has("MultiLevelRoIsNum")) ExpectLevels(ctx, "MultiLevelRoIsNum", "MultiLevelRois");
  const int64_t images = ImageCount(ctx, "MultiLevelRois", "MultiLevelRoIsNum");
  for (size_t level = 0; level < ctx.Count("MultiLevelRois"); ++level) {
    ExpectLevelShape(ctx, "MultiLevelRois", level, {kUnknown, 4});
    ExpectLevelShape(ctx, "MultiLevelScores", level,
                     {ctx.Input("MultiLevelRois", level).shape[0], 1});
    ExpectImageCount(ctx, "MultiLevelRois", "MultiLevelRoIsNum", images, level);
  }
  SetSelection(ctx, images, {{"FpnRois", 4}});
}

void InferDistribute(ShapeContext& ctx) {
  ctx.ExpectShape("FpnRois", {kUnknown, 4});
  IntAtLeast(ctx, "refer_scale", 1);
  const int64_t first = IntAtLeast(ctx, "min_level", 0);
  const int64_t last = IntAtLeast(ctx, "max_level", first);
  OARLOCK_CHECK(last < kMostLevels, "max_level must be below ", kMostLevels, ", but got ", last);
  const TensorMeta& boxes = ctx.Input("FpnRois");
  const int64_t images = ImageCount(ctx, "FpnRois", "RoisNum");
  for (int64_t level = first; level <= last; ++level) {
    ctx.Append("MultiFpnRois", RowsByImage(boxes.dtype, 4, images));
    ctx.Append("MultiLevelRoIsNum", {DataType::kInt32, {images}});
  }
  ctx.Set("RestoreIndex", {DataType::kInt32, {boxes.shape[0], 1}});
}

OpDeclaration Selector(std::string_view type, std::string_view doc, const SlotNames& inputs,
                       unsigned flags = 0) {
  OpDeclaration op = Op(type).Doc(doc).NotDifferentiable().DataDependentShape();
  for (const char* slot : inputs) op.Input(slot, kWideFloats, flags);
  return op;
}

OpDeclaration Detections(OpDeclaration op) {
  return op.Output("Out")
      .RequiredAttr("score_threshold", AttrType::kFloat)
      .RequiredAttr("nms_top_k", AttrType::kInt)
      .RequiredAttr("keep_top_k", AttrType::kInt);
}

OpDeclaration Suppression(std::string_view type, std::string_view doc, int background = 0) {
  return Detections(Selector(type, doc, {"BBoxes", "Scores"}))
      .Attr("background_label", background)
      .Attr("normalized", true)
      .InferShape(InferSuppression);
}

OpDeclaration Greedy(std::string_view type, std::string_view doc, int background = 0) {
  return Suppression(type, doc, background).Attr("nms_threshold", 0.3).Attr("nms_eta", 1.0);
}

OpDeclaration Proposals(std::string_view type, std::string_view doc, const char* sizes) {
  return Selector(type, doc, {"Scores", "BboxDeltas", sizes, "Anchors", "Variances"})
      .Output("RpnRois")
      .Output("RpnRoiProbs")
      .Output("RpnRoisNum", kOptional)
      .RequiredAttr("pre_nms_topN", AttrType::kInt)
      .RequiredAttr("post_nms_topN", AttrType::kInt)
      .RequiredAttr("nms_thresh", AttrType::kFloat)
      .RequiredAttr("min_size", AttrType::kFloat)
      .RequiredAttr("eta", AttrType::kFloat)
      .InferShape(InferProposals);
}

}  // namespace

OARLOCK_REGISTER() {
  Op("nms")
      .Doc("The indices of the boxes that overlap no earlier one that is kept, filled up with 0.")
      .Input("Boxes", kFloats)
      .Output("KeepBoxesIdxs")
      .Attr("iou_threshold", 1.0)
      .NotDifferentiable()
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectShape("Boxes", {kUnknown, 4});
        ctx.Set("KeepBoxesIdxs", {kInt64, {ctx.Input("Boxes").shape[0]}});
      });

  Selector("nms_by_class",
           "Rows of (image, class, box), for the boxes that greedy suppression keeps. Boxes is "
           "[images, boxes, 4] with the low corner first, and Scores [images, classes, boxes]. "
           "Limits holds the most for a class, the most overlap, and the score to exceed.",
           {"Boxes", "Scores", "Limits"})
      .Output("Out")
      .InferShape([](ShapeContext& ctx) {
        const Shape& scores = ctx.InputOfRank("Scores", 3, 3).shape;
        ctx.ExpectShape("Boxes", {scores[0], scores[2], 4});
        ctx.ExpectShape("Limits", {3});
        ctx.Set("Out", {kInt64, {kUnknown, 3}});
      });

  Greedy("multiclass_nms",
         "Rows (class, score, box) of the boxes that no better one of their class overlaps. Scores "
         "are [images, classes, boxes], or [boxes, classes] with a box for each.");
  Greedy("multiclass_nms2", "multiclass_nms, with the Index of each box in BBoxes.")
      .Output("Index", kIntermediate);
  Greedy("multiclass_nms3", "multiclass_nms2, with counts in place of a LoD.")
      .Input("RoisNum", kIntegers, kOptional)
      .Output("Index", kIntermediate)
      .Output("NmsRoisNum", kOptional);
  Greedy("locality_aware_nms",
         "multiclass_nms, after merging each run of overlapping boxes, weighted by their scores.",
         -1);

  Suppression(
      "matrix_nms",
      "Rows (class, score, box), where overlapping a better box of its class lowers a score.")
      .Output("Index")
      .Output("RoisNum", kOptional)
      .Attr("post_threshold", 0.0)
      .Attr("use_gaussian", false)
      .Attr("gaussian_sigma", 2.0);

  Detections(Selector("retinanet_detection_output",
                      "multiclass_nms of each level's best decoded boxes, with classes from 1.",
                      {"BBoxes", "Scores", "Anchors"}, kList))
      .Input("ImInfo", kWideFloats)
      .RequiredAttr("nms_threshold", AttrType::kFloat)
      .RequiredAttr("nms_eta", AttrType::kFloat)
      .InferShape(InferRetinanet);

  Proposals("generate_proposals",
            "The best anchors, moved by BboxDeltas and cut to the image, without the small and the "
            "overlapping ones. An image that has none gets a box of zeros.",
            "ImInfo");
  Proposals("generate_proposals_v2", "generate_proposals for images that have no scale.", "ImShape")
      .Attr("pixel_offset", true);

  Selector("collect_fpn_proposals", "The post_nms_topN best boxes of all levels, by image.",
           {"MultiLevelRois", "MultiLevelScores"}, kList)
      .Input("MultiLevelRoIsNum", kIntegers, kOptional | kList)
      .Output("FpnRois")
      .Output("RoisNum", kOptional)
      .RequiredAttr("post_nms_topN", AttrType::kInt)
      .InferShape(InferCollect);

  Selector("distribute_fpn_proposals",
           "Sorts boxes into levels by size: one of refer_scale goes to refer_level, and one twice "
           "as wide and high to the next. RestoreIndex finds each in the levels joined.",
           {"FpnRois"})
      .Input("RoisNum", kIntegers, kOptional)
      .Output("MultiFpnRois", kList)
      .Output("RestoreIndex")
      .Output("MultiLevelRoIsNum", kOptional | kList)
      .RequiredAttr("min_level", AttrType::kInt)
      .RequiredAttr("max_level", AttrType::kInt)
      .RequiredAttr("refer_level", AttrType::kInt)
      .RequiredAttr("refer_scale", AttrType::kInt)
      .Attr("pixel_offset", true)
      .InferShape(InferDistribute);
}

}  // namespace oarlock
