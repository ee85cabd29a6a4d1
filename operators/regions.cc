// Ops that pool or resample regions of images. Each says what weight a row and a column of pixels
// have in a bin, and prim.sum_bins does the rest.
#include "operators/boxes.h"

namespace oarlock {
namespace {

// The most samples, over half a pixel apart, that can reach one pixel; and one to spare.
constexpr int64_t kSamplesInReach = 5;
// In pixels: a point this close to a line is on it.
constexpr double kNear = 1e-4;

Value Floor(Value x) { return Call("floor", {x}); }
Value Ceil(Value x) { return Call("ceil", {x}); }
Value Round(Value x) { return Call("round", {x}); }

const char* ImageSlot(const OpContext& ctx) { return ctx.Has("Input") ? "Input" : "X"; }
const char* CountSlot(const OpContext& ctx) {
  return ctx.Has("BatchRoINums") ? "BatchRoINums" : "RoisNum";
}

// Returns [regions, channels, rows, columns].
TensorMeta Pooled(const ShapeContext& ctx, int64_t coordinates = 4,
                  const std::string& size = "pooled") {
  const TensorMeta& x = ctx.InputOfRank(ImageSlot(ctx), 4, 4);
  ctx.ExpectShape("ROIs", {kUnknown, coordinates});
  ExpectImageCount(ctx, "ROIs", CountSlot(ctx), x.shape[0]);
  OARLOCK_CHECK(ctx.Float("spatial_scale") > 0, "spatial_scale must be positive, but got ",
                ctx.Float("spatial_scale"));
  return {x.dtype,
          {ctx.Input("ROIs").shape[0], x.shape[1], IntAtLeast(ctx, size + "_height", 1),
           IntAtLeast(ctx, size + "_width", 1)}};
}

// The regions along the height (0) or the width (1). Values are [regions, bins, pixels, samples].
struct Axis {
  Axis(const Builder& b, int64_t axis)
      : dtype(b.Input(ImageSlot(b)).dtype),
        size(b.Input(ImageSlot(b)).shape[2 + axis]),
        bins(b.Int(axis == 0 ? "pooled_height" : "pooled_width")),
        scale(b.Float("spatial_scale")),
        low(Leading(Cast(SliceAxis(b.In("ROIs"), 1, 1 - axis, 1), dtype), 4)),
        high(Leading(Cast(SliceAxis(b.In("ROIs"), 1, 3 - axis, 1), dtype), 4)),
        bin(Cast(Counting(b, bins, 2), dtype)),
        pixel(Cast(Counting(b, size, 1), dtype)) {}

  // Where the bins begin, or with `ahead` 1 end, in a region of this extent.
  Value Edge(Value extent, double ahead) const {
    return (bin + ahead) * extent / static_cast<double>(bins);
  }

  // 1 for the pixels that a bin touches.
  Value Touched(Value start, Value extent) const {
    return Cast(Both(Less(Floor(start + Edge(extent, 0)), pixel + 1),
                     Less(pixel, Ceil(start + Edge(extent, 1)))),
                dtype);
  }

  Value IsNear(Value position, double margin) const {
    return Equal(Clamp(position, -margin, static_cast<double>(size - 1) + margin), position);
  }

  // The weights of linear interpolation. Beyond its edge, the image repeats that edge.
  Value Tent(Value position) const {
    return AtLeast(1 - Abs(Clamp(position, 0, static_cast<double>(size - 1)) - pixel), 0);
  }

  DataType dtype;
  int64_t size;
  int64_t bins;
  double scale;
  Value low;
  Value high;
  Value bin;
  Value pixel;
};

Value Matrices(Value weights) { return Reshape(weights, Dims(weights.shape(), 0, 3)); }

Value Binned(const Builder& b, const char* primitive,
             Value (*weights)(const Builder&, const Axis&)) {
  return Call(primitive, {b.In("X"), ImageOfEachRow(b, "ROIs", CountSlot(b)),
                          Matrices(weights(b, Axis(b, 0))), Matrices(weights(b, Axis(b, 1)))});
}

Value AlignedWeights(const Builder& b, const Axis& axis) {
  const bool aligned = b.Bool("aligned");
  const Value span = (axis.high - axis.low) * axis.scale;
  const Value extent = aligned ? span : AtLeast(span, 1);
  const Value start = axis.low * axis.scale - (aligned ? 0.5 : 0) + axis.Edge(extent, 0);
  const Value bin_size = extent / static_cast<double>(axis.bins);
  const int64_t fixed = b.Int("sampling_ratio");
  const Value count = fixed > 0 ? Scalar(extent, static_cast<double>(fixed)) : Ceil(bin_size);
  const Value step = bin_size / AtLeast(count, 1);
  Value sample = Cast(Counting(b, fixed > 0 ? fixed : kSamplesInReach), axis.dtype);
  if (fixed <= 0) {
    const Value first = Floor((axis.pixel - 1 - start) / OneIfZero(step) - 0.5);
    sample = sample + AtLeast(Min(first, count - 1), 0);
  }
  const Value position = start + (sample + 0.5) * step;
  const Value counts = Both(Less(sample, count), axis.IsNear(position, 1));
  return Sum(Where(counts, axis.Tent(position), 0), {3}) / AtLeast(count, 1);
}

Value WholePixels(const Builder& /*b*/, const Axis& axis) {
  const Value start = Round(axis.low * axis.scale);
  return axis.Touched(start, AtLeast(Round(axis.high * axis.scale) - start + 1, 1));
}

void DecomposeMaxPool(Builder& b) {
  const Shape shape = b.Input("X").shape;
  const Value found = Binned(b, "prim.arg_max_bins", WholePixels);
  const Value plane = Leading(ImageOfEachRow(b, "ROIs", "RoisNum"), 4) * Integer(b, shape[1]) +
                      Counting(b, shape[1], 2);
  b.Set("Out", GatherOr(Flat(b.In("X")), plane * Integer(b, shape[2] * shape[3]) + found,
                        Above(found, -1)));
  b.Set("Argmax", found);
}

// The mean of each pixel's tent over each bin.
Value IntegratedWeights(const Builder& /*b*/, const Axis& axis) {
  const Value extent = AtLeast((axis.high - axis.low) * axis.scale, 0);
  const auto integral = [&](double ahead) {
    const Value t = Clamp(axis.low * axis.scale + axis.Edge(extent, ahead) - axis.pixel, -1, 1);
    return t - t * Abs(t) / 2;
  };
  return (integral(1) - integral(0)) / OneIfZero(extent / static_cast<double>(axis.bins));
}

// Where each bin reads channels of its own, it becomes a region and they an image. `x` is [images,
// classes, channels, groups, height, width], and `group` is [rows, columns]. The weights broadcast
// to [regions, classes, rows, columns, pixels].
Value SumSensitiveBins(const Builder& b, Value x, Value group, Value down, Value across) {
  const Shape& in = x.shape();
  const Shape bins = Concatenated({b.Input("ROIs").shape[0], in[1]}, group.shape());
  const Value image = Leading(ImageOfEachRow(b, "ROIs", "RoisNum"), 4) * Integer(b, in[1]);
  const auto matrices = [&](Value weights, int64_t size) {
    return Reshape(Broadcast(weights, Concatenated(bins, {size})), {Numel(bins), 1, size});
  };
  const Value sums = Call("prim.sum_bins",
                          {Reshape(MoveAxis(x, 3, 2), {in[0] * in[1] * in[3], in[2], in[4], in[5]}),
                           Flat((image + Counting(b, in[1], 2)) * Integer(b, in[3]) + group),
                           matrices(down, in[4]), matrices(across, in[5])});
  return Reshape(MoveAxis(Reshape(sums, Concatenated(bins, {in[2]})), 4, 2),
                 WithSize(bins, 1, in[1] * in[2]));
}

void InferSensitive(ShapeContext& ctx) {
  TensorMeta out = Pooled(ctx);
  out.shape[1] = IntAtLeast(ctx, "output_channels", 0);
  ctx.ExpectShape("X", {kUnknown, Numel(out.shape, 1, 4), kUnknown, kUnknown});
  ctx.Set("Out", out);
}

void DecomposeSensitive(Builder& b) {
  const Shape out = b.Output("Out").shape;
  const auto weights = [&](int64_t index) {
    const Axis axis(b, index);
    const Value start = Round(axis.low) * axis.scale;
    const Value touched =
        axis.Touched(start, AtLeast((Round(axis.high) + 1) * axis.scale - start, 0.1));
    return Reshape(touched / OneIfZero(Sum(touched, {2})),
                   WithSize({out[0], 1, 1, 1, axis.size}, 2 + index, axis.bins));
  };
  const int64_t bins = out[2] * out[3];
  b.Set("Out", SumSensitiveBins(
                   b, Reshape(b.In("X"), Spliced(b.Input("X").shape, 1, 1, {1, out[1], bins})),
                   Reshape(Counting(b, bins), Dims(out, 2, 4)), weights(0), weights(1)));
}

int64_t ShiftedClasses(const OpContext& ctx) {
  const int64_t channels = ctx.Bool("no_trans") ? 2 : ctx.Input("Trans").shape[1];
  return channels == kUnknown ? 1 : channels / 2;
}

void InferDeformable(ShapeContext& ctx) {
  TensorMeta out = Pooled(ctx);
  out.shape[1] = IntAtLeast(ctx, "output_dim", 0);
  IntAtLeast(ctx, "sample_per_part", 1);
  for (const char* attr : {"group_size", "part_size"}) {
    const Ints& sizes = ctx.IntList(attr);
    OARLOCK_CHECK(sizes.size() == 2 && sizes[0] > 0 && sizes[1] > 0, attr,
                  " must be 2 positive sizes, but got ", sizes);
  }
  const int64_t channels = MultiplySizes(out.shape[1], Numel(ctx.IntList("group_size")));
  ctx.ExpectShape("Input", {kUnknown, channels, kUnknown, kUnknown});
  if (!ctx.Bool("no_trans")) {
    ctx.ExpectSameType("Trans", "Input");
    ctx.ExpectShape("Trans", Concatenated({out.shape[0], kUnknown}, ctx.IntList("part_size")));
    const int64_t classes = ShiftedClasses(ctx);
    OARLOCK_CHECK(classes > 0 && MayEqual(ctx.Input("Trans").shape[1], 2 * classes) &&
                      out.shape[1] % classes == 0,
                  "input Trans must have an x and a y for classes that divide output_dim ",
                  out.shape[1], ", but got ", ctx.Input("Trans"));
  }
  for (const char* slot : {"Output", "TopCount"}) ctx.Set(slot, out);
}

// For each bin, which cell of the coarser grid `attr` it lies in.
Value CellOfBin(const Builder& b, std::string_view attr) {
  const Shape bins = Dims(b.Output("Output").shape, 2, 4);
  const Ints& cells = b.IntList(attr);
  const auto along = [&](int64_t axis) {
    return Quotient(Counting(b, bins[axis], 1 - axis) * Integer(b, cells[axis]),
                    Integer(b, bins[axis]));
  };
  return along(0) * Integer(b, cells[1]) + along(1);
}

void DecomposeDeformable(Builder& b) {
  const Shape out = b.Output("Output").shape;
  const int64_t classes = ShiftedClasses(b);
  const int64_t samples = b.Int("sample_per_part");
  Values weights;
  Values counts;
  for (int64_t index = 0; index < 2; ++index) {
    // As [regions, classes, rows, columns, pixels, samples].
    const Axis axis(b, index);
    const Value start = Leading(Round(axis.low), 6) * axis.scale;
    const Value extent = AtLeast(Leading(Round(axis.high) + 1, 6) * axis.scale - start, 0.1);
    Value share = (Leading(axis.bin, 4 - index) +
                   Cast(Counting(b, samples), axis.dtype) / static_cast<double>(samples)) /
                  static_cast<double>(axis.bins);
    if (!b.Bool("no_trans")) {
      const Value shifts =
          Reshape(b.In("Trans"), {out[0], classes, 2, Numel(b.IntList("part_size"))});
      const Value own = Gather(SliceAxis(shifts, 2, 1 - index, 1), CellOfBin(b, "part_size"), 3);
      share = share + Reshape(own, {out[0], classes, out[2], out[3], 1, 1}) * b.Float("trans_std");
    }
    const Value position = start - 0.5 + share * extent;
    const Value inside = axis.IsNear(position, 0.5);
    counts.push_back(Sum(Cast(inside, axis.dtype), {5}));
    const Value mean = Sum(Where(inside, axis.Tent(position), 0), {5}) / OneIfZero(counts.back());
    weights.push_back(Reshape(mean, Dims(mean.shape(), 0, 5)));
  }
  const Shape channels{classes, out[1] / classes, Numel(b.IntList("group_size"))};
  b.Set("Output",
        SumSensitiveBins(b, Reshape(b.In("Input"), Spliced(b.Input("Input").shape, 1, 1, channels)),
                         CellOfBin(b, "group_size"), weights[0], weights[1]));
  const Value count = counts[0] * counts[1];
  b.Set("TopCount", Reshape(Broadcast(Reshape(count, Spliced(Dims(count.shape(), 0, 4), 2, 0, {1})),
                                      Spliced(out, 1, 1, Dims(channels, 0, 2))),
                            out));
}

void InferPerspective(ShapeContext& ctx) {
  TensorMeta out = Pooled(ctx, 8, "transformed");
  out.lod = ctx.Input("ROIs").lod;
  ctx.Set("Out", out);
  ctx.Set("Mask", {DataType::kInt32, WithSize(out.shape, 1, 1)});
  ctx.Set("TransformMatrix", {out.dtype, {out.shape[0], 9}});
  InferWorkspaces(ctx);
}

// The homographies [regions, 3, 3] that take (0, 0) and `far` to opposite corners.
Value Homographies(const Values& corners, Value far) {
  const auto cross = [](Value u, Value v) {
    return SliceAxis(u, 1, 0, 1) * SliceAxis(v, 1, 1, 1) -
           SliceAxis(u, 1, 1, 1) * SliceAxis(v, 1, 0, 1);
  };
  const Value right = corners[1] - corners[2];
  const Value bottom = corners[3] - corners[2];
  const Value skew = corners[0] - corners[1] - bottom;
  const Value tilt =
      Concat({cross(skew, bottom), cross(right, skew)}, 1) / (cross(right, bottom) + 1e-5);
  const Value one = Broadcast(Scalar(far, 1), {far.shape()[0], 1});
  const auto column = [&](Value corner, int64_t axis) {
    const Value own = SliceAxis(tilt, 1, axis, 1);
    return Concat({corner - corners[0] + own * corner, own}, 1) / SliceAxis(far, 1, axis, 1);
  };
  return Concat({Leading(column(corners[1], 0), 3), Leading(column(corners[3], 1), 3),
                 Leading(Concat({corners[0], one}, 1), 3)},
                2);
}

// Whether each point lies on an edge, or else has an odd number of edges on its right.
Value IsEnclosed(Value x, Value y, const Values& corners) {
  const auto coordinate = [&](size_t ahead, int64_t axis) {
    Values all;
    for (size_t i = 0; i < 4; ++i) all.push_back(SliceAxis(corners[(i + ahead) % 4], 1, axis, 1));
    return Reshape(Concat(all, 1), {x.shape()[0], 1, 4});
  };
  const auto between = [](Value v, Value a, Value b) {
    return Both(Less(Min(a, b) - kNear, v), Less(v, Max(a, b) + kNear));
  };
  const Values from{coordinate(0, 0), coordinate(0, 1)};
  const Values to{coordinate(1, 0), coordinate(1, 1)};
  const Value is_level = Below(Abs(to[1] - from[1]), kNear);
  const Value gap = from[0] - x + (y - from[1]) * (to[0] - from[0]) / (to[1] - from[1]);
  const Value is_beside = between(y, from[1], to[1]);
  const Value touches = Where(is_level, between(x, from[0], to[0]), Below(Abs(gap), kNear));
  const Value crosses =
      Both(Less(Min(from[1], to[1]) + kNear, y), Where(is_level, 0, Above(gap, 0)));
  const auto count = [&](Value edges) { return Sum(Cast(Both(is_beside, edges), kInt64), {2}); };
  return Above(count(touches) + Call("prim.mod", {count(crosses), Scalar(count(crosses), 2)}), 0);
}

void DecomposePerspective(Builder& b) {
  const Value x = b.In("X");
  const Shape& in = x.shape();
  const Shape out = b.Output("Out").shape;
  const Values corners =
      Split(Cast(b.In("ROIs"), x.dtype()) * b.Float("spatial_scale"), 1, Ints(4, 2));
  const auto side = [&](int from, int to) {
    return Sqrt(Sum(Call("square", {corners[from] - corners[to]}), {1}));
  };
  // The result keeps the region's aspect, and so may leave its last columns empty.
  const double last_row = std::max(static_cast<double>(out[2] - 1), 1.0);
  const Value aspect = (side(0, 1) + side(2, 3)) / OneIfZero(side(1, 2) + side(3, 0));
  const Value last_column =
      Clamp(Round(aspect * last_row), 1, std::max(static_cast<double>(out[3] - 1), 1.0));
  const Value matrices =
      Homographies(corners, Concat({last_column, Broadcast(Scalar(x, last_row), {out[0], 1})}, 1));

  // As [regions, pixels of the result, numbers].
  const int64_t cells = out[2] * out[3];
  const Value grid = Reshape(CellGrid(b, out, x.dtype()), {1, cells, 2});
  const Values mapped =
      Split(Matmul(Pad(grid, {0, 0, 0}, {1, cells, 3}, 1), SwapLastAxes(matrices)), 2, {1, 1, 1});
  Value inside = IsEnclosed(mapped[0] / mapped[2], mapped[1] / mapped[2], corners);
  Value pixel = Leading(ImageOfEachRow(b, "ROIs", {}), 3);
  Value weight = Scalar(x, 1);
  for (int64_t axis = 0; axis < 2; ++axis) {
    const auto size = static_cast<double>(in[2 + axis]);
    const Value position = mapped[1 - axis] / mapped[2];
    inside = Both(inside, Both(Above(position, kNear - 0.5), Below(position, size - 0.5 - kNear)));
    const Value held = Clamp(Where(inside, position, 0), 0, size - 1);
    const Value ahead =
        Constant(b, {4}, x.dtype(), axis == 0 ? Ints{0, 0, 1, 1} : Ints{0, 1, 0, 1});
    const Value neighbour = Floor(held) + ahead;
    weight = weight * (1 - Abs(held - neighbour));
    pixel = pixel * size + Cast(Clamp(neighbour, 0, size - 1), kInt64);
  }
  const Value pixels = Reshape(MoveAxis(x, 1, 3), {in[0] * in[2] * in[3], in[1]});
  const Value sums = Sum(GatherOr(pixels, pixel, inside) * Leading(weight, 4), {2});
  b.Set("Out", Reshape(MoveAxis(sums, 3, 1), out));
  b.Set("Mask", Reshape(Cast(inside, DataType::kInt32), b.Output("Mask").shape));
  b.Set("TransformMatrix", Reshape(matrices, {out[0], 9}));
  SetWorkspaces(b);
}

OpDeclaration Pooling(std::string_view type, std::string_view doc, const char* counts = "RoisNum",
                      unsigned box_flags = kNoGrad) {
  return Op(type)
      .Doc(doc)
      .Input("X", kFloats)
      .Input("ROIs", kFloats, box_flags)
      .Input(counts, kIntegers, kSizes)
      .Output("Out")
      .Attr("spatial_scale", 1.0)
      .Attr("pooled_height", 1)
      .Attr("pooled_width", 1)
      .InferShape([](ShapeContext& ctx) { ctx.Set("Out", Pooled(ctx)); });
}

}  // namespace

OARLOCK_REGISTER() {
  Pooling("roi_align",
          "The mean of interpolated samples in each bin of each box: sampling_ratio along each "
          "axis, or if that is not positive, one for each pixel.")
      .Attr("sampling_ratio", -1)
      .Attr("aligned", false)
      .Decompose({"prim.sum_bins"},
                 [](Builder& b) { b.Set("Out", Binned(b, "prim.sum_bins", AlignedWeights)); });

  Pooling("roi_pool", "The largest pixel in each bin of each box; 0, at -1, where there is none.")
      .Output("Argmax", kIntermediate | kNoGrad)
      .InferShape([](ShapeContext& ctx) {
        ctx.Set("Out", Pooled(ctx));
        ctx.Set("Argmax", Pooled(ctx).WithType(kInt64));
      })
      .Decompose({"prim.arg_max_bins"}, DecomposeMaxPool);

  Pooling("prroi_pool", "The exact mean of the interpolated image over each bin of each box.",
          "BatchRoINums", 0)
      .Decompose({"prim.sum_bins"},
                 [](Builder& b) { b.Set("Out", Binned(b, "prim.sum_bins", IntegratedWeights)); });

  Pooling("psroi_pool", "The mean of each bin of each box, over a channel of the bin's own.")
      .RequiredAttr("output_channels", AttrType::kInt)
      .InferShape(InferSensitive)
      .Decompose({"prim.sum_bins"}, DecomposeSensitive);

  Op("deformable_psroi_pooling")
      .Doc(
          "The mean of interpolated samples in each bin, which Trans moves, over the channels of "
          "the bin's group. TopCount counts the samples inside the image.")
      .Input("Input", kFloats)
      .Input("ROIs", kFloats, kNoGrad)
      .Input("Trans", kFloats)
      .Output("TopCount", kNoGrad)
      .Output("Output")
      .RequiredAttr("no_trans", AttrType::kBool)
      .RequiredAttr("spatial_scale", AttrType::kFloat)
      .RequiredAttr("output_dim", AttrType::kInt)
      .RequiredAttr("group_size", AttrType::kInts)
      .RequiredAttr("pooled_height", AttrType::kInt)
      .RequiredAttr("pooled_width", AttrType::kInt)
      .RequiredAttr("part_size", AttrType::kInts)
      .RequiredAttr("sample_per_part", AttrType::kInt)
      .RequiredAttr("trans_std", AttrType::kFloat)
      .InferShape(InferDeformable)
      .Decompose({"prim.sum_bins"}, DecomposeDeformable);

  WithWorkspaces(Op("roi_perspective_transform")
                     .Output("Out")
                     .Output("Mask", kNoGrad)
                     .Output("TransformMatrix", kNoGrad),
                 {"Out2InIdx", "Out2InWeights"})
      .Doc("Each quadrilateral, clockwise from its top left, made upright; 0 outside Mask.")
      .Input("X", kFloats)
      .Input("ROIs", kFloats, kNoGrad)
      .Attr("spatial_scale", 1.0)
      .Attr("transformed_height", 1)
      .Attr("transformed_width", 1)
      .InferShape(InferPerspective)
      .Decompose({"prim.gather"}, DecomposePerspective);
}

}  // namespace oarlock
