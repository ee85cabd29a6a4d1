// Regions of images, each a grid of bins. In region r, which lies in image Image[r], pixel (y, x)
// has the weight Down[r, i, y] * Across[r, j, x] in bin (i, j).
#include "operators/declare.h"
#include "operators/moves.h"

namespace oarlock {
namespace {

OpDeclaration Binned(std::string_view type, std::string_view doc) {
  return Op(type)
      .Doc(doc)
      .Input("X", kFloats)
      .Input("Image", {DataType::kInt64}, kNoGrad)
      .Input("Down", kFloats)
      .Input("Across", kFloats)
      .Output("Out");
}

// The shapes of the images and of the bins.
std::pair<Shape, Shape> BothShapes(const ShapeContext& ctx, int64_t images) {
  const int64_t channels = ctx.InputOfRank("X", 4, 4).shape[1];
  const int64_t regions = ctx.InputOfRank("Image", 1, 1).shape[0];
  for (const char* slot : {"Down", "Across"}) {
    ctx.ExpectSameType(slot, "X");
    ctx.ExpectShape(slot, {regions, kUnknown, kUnknown});
  }
  const Shape& down = ctx.Input("Down").shape;
  const Shape& across = ctx.Input("Across").shape;
  return {{images, channels, down[2], across[2]}, {regions, channels, down[1], across[1]}};
}

Shape BinsShape(const ShapeContext& ctx) {
  const auto [images, bins] = BothShapes(ctx, kUnknown);
  ctx.ExpectShape("X", images);
  return bins;
}

// Each pixel as a bin of its own, along the axis of these weights.
Value Unpooled(const Builder& b, Value weights) {
  const int64_t size = weights.shape()[2];
  return Broadcast(Cast(Equal(Counting(b, size, 1), Counting(b, size)), weights.dtype()),
                   {weights.shape()[0], size, size});
}

// Multiplies [regions, channels, ., .] tensors, and sums over all but the regions and `axis`.
Value Contracted(Value bins, Value pixels, int64_t axis) {
  const auto matrix = [axis](Value x) {
    const Value moved = MoveAxis(x, axis, 1);
    return Reshape(moved, {x.shape()[0], x.shape()[axis], Numel(moved.shape(), 2, 4)});
  };
  return Matmul(matrix(bins), SwapLastAxes(matrix(pixels)));
}

void SetWeightGradients(Builder& b, Value images, Value bins) {
  const Value down = b.In("Down");
  const Value across = b.In("Across");
  const auto pooled = [&](Value rows, Value columns) {
    return Call("prim.sum_bins", {images, b.In("Image"), rows, columns});
  };
  b.SetGrad("Down", Contracted(bins, pooled(Unpooled(b, down), across), 2));
  b.SetGrad("Across", Contracted(bins, pooled(down, Unpooled(b, across)), 3));
}

}  // namespace

OARLOCK_REGISTER() {
  Binned("prim.sum_bins",
         "Bin (i, j) of region r sums the pixels (y, x) of image Image[r], times Down[r, i, y] * "
         "Across[r, j, x] wherever that is not 0.")
      .InferShape([](ShapeContext& ctx) { ctx.Set("Out", {ctx.Input("X").dtype, BinsShape(ctx)}); })
      .Gradient([](Builder& b) {
        b.SetGrad("X", Call("prim.spread_bins",
                            {b.Grad("Out"), b.In("Image"), b.In("Down"), b.In("Across")},
                            {{"images", b.In("X").shape()[0]}}));
        SetWeightGradients(b, b.In("X"), b.Grad("Out"));
      });

  Binned("prim.spread_bins", "The transpose of prim.sum_bins, from bins to `images` images.")
      .RequiredAttr("images", AttrType::kInt)
      .InferShape([](ShapeContext& ctx) {
        const auto [images, bins] = BothShapes(ctx, IntAtLeast(ctx, "images", 0));
        ctx.ExpectShape("X", bins);
        ctx.Set("Out", {ctx.Input("X").dtype, images});
      })
      .Gradient([](Builder& b) {
        b.SetGrad("X", Call("prim.sum_bins",
                            {b.Grad("Out"), b.In("Image"), b.In("Down"), b.In("Across")}));
        SetWeightGradients(b, b.Grad("Out"), b.In("X"));
      });

  Binned(
      "prim.arg_max_bins",
      "Where in its plane the first largest pixel lies that prim.sum_bins would add, or else -1. "
      "NaN is the largest.")
      .NotDifferentiable()
      .InferShape([](ShapeContext& ctx) { ctx.Set("Out", {DataType::kInt64, BinsShape(ctx)}); });
}

}  // namespace oarlock
