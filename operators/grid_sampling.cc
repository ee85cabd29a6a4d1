// Sampling at coordinates, which run from -1 to 1 across an image and begin with the width's.
#include <cmath>

#include "operators/declare.h"
#include "operators/functions.h"
#include "operators/moves.h"

namespace oarlock {
namespace {

void InferAffineGrid(ShapeContext& ctx) {
  const TensorMeta& theta = ctx.InputOfRank("Theta", 3, 3);
  const int64_t rank = theta.shape[1] == 3 ? 3 : 2;
  ctx.ExpectShape("Theta", {kUnknown, rank, rank + 1});
  const auto [sizes, known] = IntsFrom(ctx, {"OutputShape"}, "output_shape");
  OARLOCK_CHECK(!known || (std::ssize(sizes) == rank + 2 && IsKnown(Dims(sizes, 2, rank + 2))),
                "output_shape must be the batch, the channels and ", rank, " sizes, but got ",
                sizes);
  const Shape image = known ? Dims(sizes, 2, rank + 2) : Shape(rank, kUnknown);
  ctx.Set("Output", theta.WithShape(Spliced({theta.shape[0], rank}, 1, 0, image)));
}

void DecomposeAffineGrid(Builder& b) {
  const Value theta = b.In("Theta");
  const Shape& shape = b.Output("Output").shape;
  const int64_t rank = shape.back();
  const Shape image = Dims(shape, 1, rank + 1);
  const Shape column{1, Numel(image), 1};
  Values columns;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    const auto size = static_cast<double>(image[axis]);
    const Value twice = Cast(Counting(b, image[axis], rank - 1 - axis), theta.dtype()) * 2;
    const Value coordinate =
        b.Bool("align_corners") ? twice / std::max(size - 1, 1.0) - 1 : (twice + 1) / size - 1;
    columns.push_back(Reshape(Broadcast(coordinate, image), column));
  }
  columns.push_back(Full(b, column, theta.dtype(), 1));
  b.Set("Output", Reshape(Matmul(Concat(columns, 2), SwapLastAxes(theta)), shape));
}

void InferGridSampler(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 4, 5);
  const int64_t rank = x.rank() - 2;
  ctx.Choice("mode", {"bilinear", "nearest"});
  ctx.Choice("padding_mode", {"zeros", "border", "reflection"});
  ctx.ExpectSameType("Grid", "X");
  ctx.ExpectShape("Grid", Spliced({x.shape[0], rank}, 1, 0, Shape(rank, kUnknown)));
  OARLOCK_CHECK(Numel(x.shape, 2, x.rank()) != 0, "input X must not have an empty image, but got ",
                x);
  ctx.Set("Output",
          x.WithShape(Spliced(x.shape, 2, rank, Dims(ctx.Input("Grid").shape, 1, rank + 1))));
}

// A coordinate in pixels, brought near the image. NaN stays.
Value InPixels(const OpContext& ctx, Value coordinate, double size) {
  const double margin = ctx.Bool("align_corners") ? 0 : 0.5;
  const double span = size - 1 + 2 * margin;
  const std::string& padding = ctx.String("padding_mode");
  Value distance = (coordinate + 1) * (span / 2);
  if (padding == "zeros") return Clamp(distance - margin, -2, size + 1);
  if (padding == "reflection" && span > 0) {
    distance = Call("prim.mod", {distance, Scalar(distance, 2 * span)});
    distance = Min(distance, 2 * span - distance);
  }
  return Clamp(distance - margin, 0, size - 1);
}

// The samples from the axes of the image that begin with `axis`. `pixels` is [all pixels,
// channels], and `row` and `inside` have taken in the earlier axes.
Value Sample(const Builder& b, Value pixels, int64_t axis, Value row, Value inside) {
  const Shape& x = b.Input("X").shape;
  if (axis == std::ssize(x)) {
    const Value values = Gather(pixels, Reshape(row, Dims(row.shape(), 0, row.rank() - 1)), 0);
    return inside ? Where(inside, values, 0) : values;
  }
  const Value grid = b.In("Grid");
  const auto size = static_cast<double>(x[axis]);
  const Value position =
      InPixels(b, SliceAxis(grid, grid.rank() - 1, std::ssize(x) - 1 - axis, 1), size);
  const auto at = [&](Value index) {
    const Value clamped = Clamp(index, 0, size - 1);
    Value fits = b.String("padding_mode") == "zeros" ? Equal(clamped, index) : Value{};
    if (inside) fits = Where(inside, fits, inside);
    return Sample(b, pixels, axis + 1, row * size + clamped, fits);
  };
  if (b.String("mode") == "nearest") {
    const Value nearest = at(Cast(Call("round", {position}), DataType::kInt64));
    return Where(IsNumber(position), nearest, std::nan(""));
  }
  const Value low = Cast(Call("floor", {position}), DataType::kInt64);
  const Value fraction = position - Cast(low, position.dtype());
  return at(low) * (1 - fraction) + at(low + 1) * fraction;
}

void DecomposeGridSampler(Builder& b) {
  const Value x = b.In("X");
  const Shape& shape = x.shape();
  const Value pixels = Reshape(ChannelsBack(x, true), {Numel(WithSize(shape, 1, 1)), shape[1]});
  b.Set("Output",
        ChannelsFirst(Sample(b, pixels, 2, Counting(b, shape[0], x.rank() - 1), {}), true));
}

}  // namespace

OARLOCK_REGISTER() {
  Op("affine_grid")
      .Doc("The coordinates of each pixel of output_shape, transformed by Theta, for grid_sampler.")
      .Input("Theta", kFloats)
      .Input("OutputShape", kIntegers, kSizes)
      .Output("Output")
      .Attr("align_corners", true)
      .Attr("output_shape", Ints{})
      .InferShape(InferAffineGrid)
      .Decompose({"prim.matmul"}, DecomposeAffineGrid);

  Op("grid_sampler")
      .Doc("X at the coordinates in Grid: (x, y) or (x, y, z), each from -1 to 1 across the image.")
      .Input("X", kFloats)
      .Input("Grid", kFloats)
      .Output("Output")
      .Attr("align_corners", true)
      .Attr("mode", "bilinear")
      .Attr("padding_mode", "zeros")
      .InferShape(InferGridSampler)
      .Decompose({"prim.gather"}, DecomposeGridSampler);
}

}  // namespace oarlock
