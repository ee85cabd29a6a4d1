// The default boxes of detectors: one pattern, repeated at each cell of a feature map.
#include <algorithm>
#include <cmath>

#include "operators/boxes.h"

namespace oarlock {
namespace {

// Boxes in pixels, around a cell's center.
struct Pattern {
  void Add(double width, double height, double x = 0, double y = 0) {
    corners.insert(corners.end(), {x - width / 2, y - height / 2, x + width / 2, y + height / 2});
  }
  // Of this area's square root, and this ratio of width to height.
  void AddStretched(double size, double ratio, double x = 0, double y = 0) {
    Add(size * std::sqrt(ratio), size / std::sqrt(ratio), x, y);
  }
  int64_t count() const { return std::ssize(corners) / 4; }

  Floats corners;
};

// The pixels from one cell to the next.
struct Step {
  double x = 0;
  double y = 0;
};

using PatternRule = Pattern (*)(const OpContext&, Step);

const Floats& Positives(const OpContext& ctx, std::string_view attr) {
  for (const double value : ctx.FloatList(attr))
    OARLOCK_CHECK(value > 0 && std::isfinite(value), attr, " must be positive and finite, but got ",
                  value);
  return ctx.FloatList(attr);
}

Step StepOf(const OpContext& ctx) {
  if (ctx.HasAttr("stride")) {
    const Floats& stride = Positives(ctx, "stride");
    OARLOCK_CHECK(stride.size() == 2, "stride must have 2 numbers, but got ", stride.size());
    return {stride[0], stride[1]};
  }
  const Step given{ctx.Float("step_w"), ctx.Float("step_h")};
  OARLOCK_CHECK(given.x >= 0 && given.y >= 0, "step_w and step_h must not be negative, but got ",
                given.x, " and ", given.y);
  if (given.x != 0 && given.y != 0) return given;
  const auto covered = [&](int axis) {
    return static_cast<double>(ctx.Input("Image").shape[axis]) /
           static_cast<double>(ctx.Input("Input").shape[axis]);
  };
  return {covered(3), covered(2)};
}

// The ratios other than 1, each once.
Floats OtherRatios(const OpContext& ctx) {
  Floats ratios{1};
  for (const double ratio : Positives(ctx, "aspect_ratios")) {
    if (std::ranges::any_of(ratios, [&](double known) { return std::abs(known - ratio) < 1e-6; }))
      continue;
    ratios.push_back(ratio);
    if (ctx.Bool("flip")) ratios.push_back(1 / ratio);
  }
  return {ratios.begin() + 1, ratios.end()};
}

Pattern SsdPattern(const OpContext& ctx, Step /*step*/) {
  const Floats& least = Positives(ctx, "min_sizes");
  const Floats& most = Positives(ctx, "max_sizes");
  OARLOCK_CHECK(most.empty() || most.size() == least.size(),
                "max_sizes must be empty or as long as min_sizes, ", least.size(), ", but got ",
                most.size());
  const bool squares_first = ctx.Bool("min_max_aspect_ratios_order");
  Pattern pattern;
  for (size_t i = 0; i < least.size(); ++i) {
    const auto add_larger_square = [&] {
      if (!most.empty()) pattern.AddStretched(std::sqrt(least[i] * most[i]), 1);
    };
    pattern.AddStretched(least[i], 1);
    if (squares_first) add_larger_square();
    for (const double ratio : OtherRatios(ctx)) pattern.AddStretched(least[i], ratio);
    if (!squares_first) add_larger_square();
  }
  return pattern;
}

Pattern DensePattern(const OpContext& ctx, Step step) {
  const Floats& sizes = Positives(ctx, "fixed_sizes");
  const Ints& densities = ctx.IntList("densities");
  OARLOCK_CHECK(sizes.size() == densities.size(), "densities must be as long as fixed_sizes, ",
                sizes.size(), ", but got ", densities);
  // Saved models rely on these distances being whole pixels.
  const double span = std::floor((step.x + step.y) / 2);
  Pattern pattern;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const int64_t density = densities[i];
    OARLOCK_CHECK(1 <= density && density <= 256, "densities must be in [1, 256], but got ",
                  densities);
    const double shift = std::floor(span / static_cast<double>(density));
    const auto at = [&](int64_t index) {
      return (static_cast<double>(index) + 0.5) * shift - span / 2;
    };
    for (const double ratio : Positives(ctx, "fixed_ratios")) {
      for (int64_t k = 0; k < density * density; ++k)
        pattern.AddStretched(sizes[i], ratio, at(k % density), at(k / density));
    }
  }
  return pattern;
}

// Here a ratio is height over width, and a box includes its far corner.
Pattern AnchorPattern(const OpContext& ctx, Step step) {
  const double offset = ctx.Float("offset");
  Pattern pattern;
  for (const double ratio : Positives(ctx, "aspect_ratios")) {
    const double width = std::round(std::sqrt(step.x * step.y / ratio));
    const double height = std::round(width * ratio);
    for (const double size : Positives(ctx, "anchor_sizes"))
      pattern.Add(size / step.x * width - 1, size / step.y * height - 1, -offset, -offset);
  }
  return pattern;
}

void InferPriors(ShapeContext& ctx, PatternRule rule) {
  const TensorMeta& input = ctx.InputOfRank("Input", 4, 4);
  if (ctx.Has("Image")) {
    const TensorMeta& image = ctx.InputOfRank("Image", 4, 4);
    OARLOCK_CHECK(Numel(image.shape, 2, 4) != 0, "input Image must have pixels, but got ", image);
  }
  const size_t variances = Positives(ctx, "variances").size();
  OARLOCK_CHECK(variances == 4, "variances must have 4 numbers, but got ", variances);
  Shape shape{input.shape[2], input.shape[3], rule(ctx, StepOf(ctx)).count(), 4};
  OARLOCK_CHECK(shape[2] > 0, "its sizes and ratios must give a box for each cell, but give none");
  if (ctx.HasAttr("flatten_to_2d") && ctx.Bool("flatten_to_2d")) shape = {Numel(shape, 0, 3), 4};
  for (const SlotDef& slot : ctx.def().outputs) ctx.Set(slot.name, {input.dtype, shape});
}

void DecomposePriors(Builder& b, PatternRule rule) {
  const TensorMeta& input = b.Input("Input");
  const Step step = StepOf(b);
  const Pattern pattern = rule(b, step);
  const Value steps = Constant(b, {2}, input.dtype, Floats{step.x, step.y});
  const Value centers = (CellGrid(b, input.shape, input.dtype) + b.Float("offset")) * steps;
  Value corners = Reshape(centers, {Numel(input.shape, 2, 4), 1, 1, 2}) +
                  Constant(b, {pattern.count(), 2, 2}, input.dtype, pattern.corners);
  if (b.Has("Image")) {
    const Shape& image = b.Input("Image").shape;
    corners = corners / Constant(b, {2}, input.dtype, Ints{image[3], image[2]});
    if (b.Bool("clip")) corners = Clamp(corners, 0, 1);
  }
  if (b.HasAttr("densities")) {
    // Even without `clip`, these boxes do not reach out of the image.
    const Values ends = Split(corners, 2, {1, 1});
    corners = Concat({AtLeast(ends[0], 0), Min(ends[1], Scalar(corners, 1))}, 2);
  }
  const Shape& shape = b.Output("Variances").shape;
  b.Set(b.def().outputs[0].name, Reshape(corners, shape));
  b.Set("Variances", Broadcast(Constant(b, {4}, input.dtype, b.FloatList("variances")), shape));
}

OpDeclaration Priors(std::string_view type, std::string_view doc, std::string_view output,
                     PatternRule rule) {
  return Op(type)
      .Doc(doc)
      .Input("Input", kFloats)
      .Output(output)
      .Output("Variances")
      .RequiredAttr("variances", AttrType::kFloats)
      .Attr("offset", 0.5)
      .NotDifferentiable()
      .InferShape([rule](ShapeContext& ctx) { InferPriors(ctx, rule); })
      .Decompose({"prim.add"}, [rule](Builder& b) { DecomposePriors(b, rule); });
}

OpDeclaration WithinImage(std::string_view type, std::string_view doc, PatternRule rule) {
  return Priors(type, doc, "Boxes", rule)
      .Input("Image")
      .Attr("clip", true)
      .Attr("step_w", 0.0)
      .Attr("step_h", 0.0);
}

}  // namespace

OARLOCK_REGISTER() {
  WithinImage("prior_box", "SSD's default boxes for each cell of Input, as fractions of Image.",
              SsdPattern)
      .RequiredAttr("min_sizes", AttrType::kFloats)
      .Attr("max_sizes", Floats{})
      .RequiredAttr("aspect_ratios", AttrType::kFloats)
      .Attr("flip", true)
      .Attr("min_max_aspect_ratios_order", false);
  WithinImage("density_prior_box",
              "For each cell, size and ratio, a square grid of boxes, as fractions of Image.",
              DensePattern)
      .Attr("fixed_sizes", Floats{})
      .Attr("fixed_ratios", Floats{})
      .Attr("densities", Ints{})
      .Attr("flatten_to_2d", false);
  Priors("anchor_generator", "Faster R-CNN's anchors for each cell of Input, in pixels.", "Anchors",
         AnchorPattern)
      .RequiredAttr("anchor_sizes", AttrType::kFloats)
      .RequiredAttr("aspect_ratios", AttrType::kFloats)
      .Attr("stride", Floats{16, 16});
}

}  // namespace oarlock
