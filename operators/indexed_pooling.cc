// Pooling that tells where its maxima lie, its inverse, and pooling at several scales.
#include <algorithm>

#include "operators/declare.h"
#include "operators/moves.h"
#include "operators/window.h"

namespace oarlock {
namespace {

Shape ImageOf(const Shape& shape) { return Dims(shape, 2, std::ssize(shape)); }
Shape WithImage(const Shape& shape, const Shape& image) {
  return Concatenated(Dims(shape, 0, 2), image);
}
Value WithFlatImage(Value x) {
  return Reshape(x, WithImage(x.shape(), {Numel(ImageOf(x.shape()))}));
}

const TensorMeta& Images(const ShapeContext& ctx, int64_t rank) {
  const TensorMeta& x = ctx.InputOfRank("X", rank + 2, rank + 2);
  OARLOCK_CHECK(Numel(ImageOf(x.shape)) != 0, "input X must not have an empty image, but got ", x);
  return x;
}

const Ints& KernelSize(const OpContext& ctx) {
  const Ints& ksize = ctx.IntList("ksize");
  const int64_t rank = ctx.Input("X").rank() - 2;
  OARLOCK_CHECK(std::ssize(ksize) == rank && IsKnown(ksize) && Numel(ksize) > 0, "ksize must be ",
                rank, " positive numbers, but got ", ksize);
  return ksize;
}

Window WindowOf(const OpContext& ctx) {
  return Window::FromPaddle(ctx, ImageOf(ctx.Input("X").shape), KernelSize(ctx));
}

Shape Positions(const OpContext& ctx) {
  if (ctx.Bool("global_pooling")) return Shape(ctx.Input("X").rank() - 2, 1);
  if (ctx.Bool("adaptive")) return KernelSize(ctx);
  const Window window = WindowOf(ctx);
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    OARLOCK_CHECK(std::max(window.pad_before(axis), window.pad_after(axis)) < window.kernel[axis],
                  "paddings must be less than ksize, ", window.kernel, ", but got ",
                  ctx.IntList("paddings"));
  }
  return window.Positions();
}

// [positions, cells]: the pixels of each window along one axis. A short window repeats an end.
Value CellsAlong(const Builder& b, int64_t axis) {
  const int64_t size = b.Input("X").shape[axis + 2];
  const int64_t count = b.Output("Out").shape[axis + 2];
  const Value position = Counting(b, count, 1);
  if (b.Bool("global_pooling") || b.Bool("adaptive")) {
    const Value start = position * Integer(b, size) / Integer(b, count);
    const Value last = ((position + 1) * Integer(b, size) - 1) / Integer(b, count);
    return Min(start + Counting(b, size / count + (size % count == 0 ? 0 : 2)), last);
  }
  const Window window = WindowOf(b);
  const Value start =
      position * Integer(b, window.strides[axis]) - Integer(b, window.pad_before(axis));
  return Min(Max(start, Integer(b, 0)) + Counting(b, std::min(window.kernel[axis], size)),
             Min(start + Integer(b, window.kernel[axis] - 1), Integer(b, size - 1)));
}

void DecomposeMaxPool(Builder& b) {
  const Shape image = ImageOf(b.Input("X").shape);
  const Shape& shape = b.Output("Out").shape;
  Value cells = Full(b, {1, 1}, DataType::kInt64, 0);
  for (int64_t axis = 0; axis < std::ssize(image); ++axis) {
    const Value along = CellsAlong(b, axis);
    const Value both =
        Reshape(cells, {cells.shape()[0], 1, cells.shape()[1], 1}) * Integer(b, image[axis]) +
        Reshape(along, Spliced(along.shape(), 1, 0, {1}));
    cells = Reshape(both, {Numel(both.shape(), 0, 2), Numel(both.shape(), 2, 4)});
  }
  const Value x = WithFlatImage(b.In("X"));
  const Value best = ArgSort(Gather(x, cells, 2), 3, 1, true);
  const Value entry = Counting(b, cells.shape()[0], 1) * Integer(b, cells.shape()[1]) + best;
  const Value mask = WithFlatImage(Gather(Flat(cells), entry, 0));
  b.Set("Out", Reshape(TakeAlong(x, mask, 2), shape));
  b.Set("Mask", Reshape(Cast(mask, DataType::kInt32), shape));
}

OpDeclaration Windowed(std::string_view type, std::string_view doc, int64_t rank) {
  return Op(type)
      .Doc(doc)
      .Input("X", kFloats)
      .Output("Out")
      .RequiredAttr("ksize", AttrType::kInts)
      .Attr("strides", Ints(rank, 1))
      .Attr("paddings", Ints(rank, 0))
      .MovesData();
}

void MaxPool(std::string_view type, int64_t rank) {
  Windowed(type, "Each window's first maximum or NaN, and in Mask its offset in the image.", rank)
      .Output("Mask", kNoGrad)
      .Attr("global_pooling", false)
      .Attr("adaptive", false)
      .InferShape([rank](ShapeContext& ctx) {
        const TensorMeta& x = Images(ctx, rank);
        OARLOCK_CHECK(Numel(ImageOf(x.shape)) <= INT32_MAX,
                      "an image's offsets must fit in int32, but X is ", x);
        const TensorMeta out = x.WithShape(WithImage(x.shape, Positions(ctx)));
        ctx.Set("Out", out);
        ctx.Set("Mask", out.WithType(DataType::kInt32));
      })
      .Decompose({"prim.arg_top_k"}, DecomposeMaxPool);
}

Shape Unpooled(const OpContext& ctx) {
  const Window window = WindowOf(ctx);
  Shape sizes = ctx.IntList("output_size");
  if (sizes.empty()) sizes.resize(window.rank());
  OARLOCK_CHECK(std::ssize(sizes) == window.rank() && IsKnown(sizes), "output_size must be ",
                window.rank(), " sizes, but got ", sizes);
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    if (sizes[axis] > 0) continue;
    sizes[axis] = kUnknown;
    if (window.image[axis] == kUnknown) continue;
    sizes[axis] = (window.image[axis] - 1) * window.strides[axis] + window.kernel[axis] -
                  window.pad_before(axis) - window.pad_after(axis);
    OARLOCK_CHECK(sizes[axis] > 0, "the paddings ", ctx.IntList("paddings"), " leave no output");
  }
  return sizes;
}

void Unpool(std::string_view type, int64_t rank, const char* format) {
  Windowed(type,
           "Zeros with X at the offsets Indices. An output_size of 0 follows from the window.",
           rank)
      .Input("Indices", kIntegers, kNoGrad)
      .RequiredAttr("unpooling_type", AttrType::kString)
      .Attr("output_size", Ints(rank, 0))
      .Attr("data_format", format)
      .InferShape([rank](ShapeContext& ctx) {
        const TensorMeta& x = Images(ctx, rank);
        ctx.Choice("unpooling_type", {"max"});
        ctx.Choice("data_format", {"NCHW", "NCDHW"});
        ctx.ExpectShape("Indices", x.shape);
        ctx.Set("Out", x.WithShape(WithImage(x.shape, Unpooled(ctx))));
      })
      .Decompose({"prim.take_along_axis"}, [](Builder& b) {
        const Value x = WithFlatImage(b.In("X"));
        const Shape& shape = b.Output("Out").shape;
        const Value index = WithFlatImage(b.In("Indices"));
        b.Set("Out", Reshape(PutAlong(Scalar(x, 0), x, index, 2, Numel(ImageOf(shape))), shape));
      });
}

void InferPyramid(ShapeContext& ctx) {
  const TensorMeta& x = Images(ctx, 2);
  const int64_t levels = IntAtLeast(ctx, "pyramid_height", 1);
  OARLOCK_CHECK(levels <= 16, "pyramid_height must be at most 16, but got ", levels);
  ctx.Choice("pooling_type", {"max", "avg"});
  const int64_t bins = ((int64_t{1} << 2 * levels) - 1) / 3;
  ctx.Set("Out", x.WithShape({x.shape[0], MultiplySizes(x.shape[1], bins)}));
}

void DecomposePyramid(Builder& b) {
  const Shape& shape = b.Input("X").shape;
  Values levels;
  for (int64_t bins = 1; std::ssize(levels) < b.Int("pyramid_height"); bins *= 2) {
    Window window{ImageOf(shape), {}, {}, {1, 1}};
    for (const int64_t size : window.image) {
      window.kernel.push_back((size + bins - 1) / bins);
      window.pads.push_back((window.kernel.back() * bins - size + 1) / 2);
    }
    window.strides = window.kernel;
    window.pads = Concatenated(window.pads, window.pads);
    const Value pooled = window.Apply("prim.pool", {b.In("X")},
                                      {{"mode", b.String("pooling_type") == "max" ? "max" : "mean"},
                                       {"output", Ints{bins, bins}}});
    levels.push_back(Reshape(pooled, {shape[0], shape[1] * bins * bins}));
  }
  b.Set("Out", Concat(levels, 1));
}

}  // namespace

OARLOCK_REGISTER() {
  MaxPool("max_pool2d_with_index", 2);
  MaxPool("max_pool3d_with_index", 3);
  Unpool("unpool", 2, "NCHW");
  Unpool("unpool3d", 3, "NCDHW");

  Op("spp")
      .Doc("Each image pooled to 1 by 1, 2 by 2, 4 by 4 and so on, all in one row.")
      .Input("X", kFloats)
      .Output("Out")
      .RequiredAttr("pyramid_height", AttrType::kInt)
      .RequiredAttr("pooling_type", AttrType::kString)
      .InferShape(InferPyramid)
      .Decompose({"prim.pool"}, DecomposePyramid);
}

}  // namespace oarlock
