// Ops that slide a window along sequences, or make sequences of an image's windows.
#include <algorithm>

#include "framework/summary.h"
#include "operators/sequences.h"

namespace oarlock {
namespace {

// Keeps the arithmetic of positions far from overflow.
constexpr int64_t kMaxReach = INT32_MAX;

// For each row, `size` steps from `first` steps after it. All are [rows, size].
struct Context {
  Context(const Builder& b, const Sequences& in, int64_t first, int64_t size)
      : position(Leading(in.position, 2) + Counting(b, size) + Integer(b, first)),
        row(position + Leading(Gather(in.starts, in.owner, 0), 2)),
        overhang(position - Leading(Gather(in.lengths, in.owner, 0), 2)),
        early(Less(position, Integer(b, 0))),
        inside(Both(Equal(early, 0), Less(overhang, Integer(b, 0)))) {}

  Value position;
  Value row;
  Value overhang;  // 0 for the first step past the end.
  Value early;
  Value inside;
};

int64_t RowsBefore(const OpContext& ctx) { return std::max<int64_t>(-ctx.Int("contextStart"), 0); }

void InferConv(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 2, 2);
  SequenceCount(ctx, "X");
  const int64_t size = IntAtLeast(ctx, "contextLength", 1);
  const int64_t first = IntAtLeast(ctx, "contextStart", -kMaxReach);
  OARLOCK_CHECK(std::max(first, size) <= kMaxReach,
                "contextStart and contextLength must be at most ", kMaxReach, ", but got ", first,
                " and ", size);
  OARLOCK_CHECK(ctx.Int("contextStride") == 1, "contextStride must be 1, but got ",
                ctx.Int("contextStride"));
  ctx.ExpectSameType("Filter", "X");
  ctx.ExpectShape("Filter", {MultiplySizes(size, x.shape[1]), kUnknown});
  if (ctx.Bool("paddingTrainable")) {
    OARLOCK_CHECK(ctx.Has("PaddingData"), "paddingTrainable needs the input PaddingData");
    ctx.ExpectSameType("PaddingData", "X");
    ctx.ExpectShape("PaddingData",
                    {RowsBefore(ctx) + std::max<int64_t>(first + size - 1, 0), x.shape[1]});
  }
  ctx.Set("Out", x.WithShape({x.shape[0], ctx.Input("Filter").shape[1]}));
}

void DecomposeConv(Builder& b) {
  const Value x = b.In("X");
  const Context near(b, Sequences::Of(b, x), b.Int("contextStart"), b.Int("contextLength"));
  const Value padding_row =
      Where(near.early, near.position, near.overhang) + Integer(b, x.shape()[0] + RowsBefore(b));
  const Value windows = b.Bool("paddingTrainable")
                            ? Gather(Concat({x, b.In("PaddingData")}, 0),
                                     Where(near.inside, near.row, padding_row), 0)
                            : GatherOr(x, near.row, near.inside);
  b.Set("Out",
        Matmul(Reshape(windows, {x.shape()[0], b.Input("Filter").shape[0]}), b.In("Filter")));
}

void DecomposeRowConv(Builder& b) {
  const Shape shape = b.Input("X").shape;
  const int64_t rows = Numel(shape, 0, std::ssize(shape) - 1);
  const Sequences in =
      shape.size() == 2
          ? Sequences::Of(b, b.In("X"))
          : Sequences::OfOffsets(b, Counting(b, shape[0] + 1) * Integer(b, shape[1]), rows);
  const Context ahead(b, in, 0, b.Input("Filter").shape[0]);
  const Value windows = GatherOr(Reshape(b.In("X"), {rows, shape.back()}), ahead.row, ahead.inside);
  b.Set("Out",
        Reshape(Sum(Where(Leading(ahead.inside, 3), windows * b.In("Filter"), 0), {1}), shape));
}

// The heights and widths in Y, rounded down; -1 for what is no size.
Ints WholeSizes(const Tensor& given) {
  const Tensor sizes = given.On(nullptr);
  if (kIntegers.Has(sizes.dtype())) return sizes.ToInts();
  Ints whole;
  for (int64_t i = 0; i < sizes.numel(); ++i) {
    const double size =
        sizes.dtype() == DataType::kFloat32 ? sizes.data<float>()[i] : sizes.data<double>()[i];
    whole.push_back(size >= 0 && size <= kMaxReach ? static_cast<int64_t>(size) : -1);
  }
  return whole;
}

int64_t WindowCount(const OpContext& ctx, int64_t axis, int64_t size) {
  if (size == kUnknown) return kUnknown;
  const Ints& pads = ctx.IntList("paddings");
  const int64_t padded = AddSizes(size, pads[axis] + pads[axis + 2]);
  const int64_t kernel = ctx.IntList("kernels")[axis];
  OARLOCK_CHECK(kernel <= padded, "a kernel of ", kernel, " does not fit a padded size of ",
                padded);
  return (padded - kernel) / ctx.IntList("strides")[axis] + 1;
}

// As in Paddle, one image alone has no padding for Y to leave out.
bool HasRealSizes(const OpContext& ctx) { return ctx.Has("Y") && ctx.Input("X").shape[0] != 1; }

// For each image, how many windows it has down and across.
std::optional<Ints> RealGrids(const OpContext& ctx) {
  std::optional<Ints> grids = SummaryOfElements(ctx, "Y", WholeSizes);
  for (int64_t i = 0; grids && i < std::ssize(*grids); ++i) {
    int64_t& size = (*grids)[i];
    OARLOCK_CHECK(0 <= size && size <= kMaxReach, "input Y must hold sizes from 0 to ", kMaxReach,
                  ", but element ", i, " is none");
    const int64_t stride = ctx.IntList("out_stride")[i % 2];
    size = WindowCount(ctx, i % 2, (size + stride - 1) / stride);
  }
  return grids;
}

void InferPatches(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 4, 4);
  for (const std::string_view attr : {"kernels", "strides", "out_stride", "paddings"}) {
    const Ints& sizes = ctx.IntList(attr);
    const int64_t least = attr == "paddings" ? 0 : 1;
    const int64_t count = attr == "paddings" ? 4 : 2;
    OARLOCK_CHECK(std::ssize(sizes) == count && std::ranges::min(sizes) >= least &&
                      std::ranges::max(sizes) <= kMaxReach,
                  attr, " must be ", count, " sizes from ", least, " to ", kMaxReach, ", but got ",
                  sizes);
  }
  int64_t rows = kUnknown;
  if (!HasRealSizes(ctx)) {
    rows =
        Numel(Shape{x.shape[0], WindowCount(ctx, 0, x.shape[2]), WindowCount(ctx, 1, x.shape[3])});
  } else {
    ctx.ExpectShape("Y", {x.shape[0], 2});
    if (const std::optional<Ints> grids = RealGrids(ctx)) {
      rows = 0;
      for (int64_t i = 0; i < std::ssize(*grids); i += 2)
        rows = AddSizes(rows, Numel(*grids, i, i + 2));
    }
  }
  ctx.Set(
      "Out",
      {x.dtype, {rows, MultiplySizes(x.shape[1], Numel(ctx.IntList("kernels")))}, {{x.shape[0]}}});
}

void DecomposePatches(Builder& b) {
  const Shape shape = b.Input("X").shape;
  const Value given =
      HasRealSizes(b) ? Constant(b, {shape[0], 2}, kInt64, RealGrids(b).value_or(Ints{}))
                      : Constant(b, {2}, kInt64,
                                 Ints{WindowCount(b, 0, shape[2]), WindowCount(b, 1, shape[3])});
  const Values grid = Unstacked(SwapLastAxes(Broadcast(given, {shape[0], 2})));
  const Sequences out = Sequences::OfLengths(b, grid[0] * grid[1], b.Output("Out").shape[0]);
  const Value across = Gather(grid[1], out.owner, 0);
  const Value down = Quotient(out.position, across);
  const Values window{down, out.position - down * across};
  Value pixel = Leading(out.owner, 3);
  Value inside = Trues(pixel, {});
  for (int64_t axis = 0; axis < 2; ++axis) {
    const Value at = Leading(window[axis], 3) * Integer(b, b.IntList("strides")[axis]) +
                     Counting(b, b.IntList("kernels")[axis], 1 - axis) -
                     Integer(b, b.IntList("paddings")[axis]);
    const Value size = Integer(b, shape[2 + axis]);
    inside = Both(inside, Both(Less(Integer(b, -1), at), Less(at, size)));
    pixel = pixel * size + at;
  }
  const Value pixels =
      Reshape(MoveAxis(b.In("X"), 1, 3), {shape[0] * shape[2] * shape[3], shape[1]});
  const Value patches = MoveAxis(GatherOr(pixels, pixel, inside), 3, 1);
  b.Set("Out", WithOffsets(Reshape(patches, b.Output("Out").shape), out.offsets));
}

}  // namespace

OARLOCK_REGISTER() {
  Op("sequence_conv")
      .Doc(
          "contextLength rows from contextStart after each row, side by side, times Filter. "
          "Beyond a sequence lie zeros, or with paddingTrainable the rows of PaddingData.")
      .Input("X", kFloats)
      .Input("PaddingData", kFloats, kOptional)
      .Input("Filter", kFloats)
      .Output("Out")
      .Attr("paddingTrainable", false)
      .RequiredAttr("contextLength", AttrType::kInt)
      .Attr("contextStart", 0)
      .Attr("contextStride", 1)
      .InferShape(InferConv)
      .Decompose({"prim.matmul", "prim.lod_offsets"}, DecomposeConv);

  Op("sequence_enumerate")
      .Doc("Each id and those after it in its sequence, filled up to win_size with pad_value.")
      .Input("X", kIntegers, kNoGrad)
      .Output("Out")
      .RequiredAttr("win_size", AttrType::kInt)
      .Attr("pad_value", 0)
      .InferShape([](ShapeContext& ctx) {
        SequenceCount(ctx, "X");
        ctx.Set("Out",
                ctx.Input("X").WithShape({ColumnSize(ctx, "X"), IntAtLeast(ctx, "win_size", 1)}));
      })
      .Decompose({"prim.gather", "prim.lod_offsets"}, [](Builder& b) {
        const Value x = b.In("X");
        const Context ahead(b, Sequences::Of(b, x), 0, b.Int("win_size"));
        b.Set("Out", GatherOr(Flat(x), ahead.row, ahead.inside,
                              Cast(Integer(b, b.Int("pad_value")), x.dtype())));
      });

  Op("row_conv")
      .Doc("The sum over j of X[t + j] * Filter[j], within each sequence or each X[i] of rank 3.")
      .Input("X", kFloats)
      .Input("Filter", kFloats)
      .Output("Out")
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.InputOfRank("X", 2, 3);
        if (x.rank() == 2) SequenceCount(ctx, "X");
        ctx.ExpectSameType("Filter", "X");
        ctx.ExpectShape("Filter", {kUnknown, x.shape.back()});
        ctx.Set("Out", x);
      })
      .Decompose({"prim.gather", "prim.lod_offsets"}, DecomposeRowConv);

  Op("im2sequence")
      .Doc(
          "For each image, the sequence of its windows. paddings are top, left, bottom and right. "
          "Y / out_stride, rounded up, gives each image's own height and width.")
      .Input("X")
      .Input("Y", kIntegers | kWideFloats, kSizes)
      .Output("Out")
      .RequiredAttr("kernels", AttrType::kInts)
      .Attr("strides", Ints{1, 1})
      .Attr("paddings", Ints{0, 0, 0, 0})
      .Attr("out_stride", Ints{1, 1})
      .MovesData()
      .InferShape(InferPatches)
      .Decompose({"prim.gather", "prim.with_lod"}, DecomposePatches);
}

}  // namespace oarlock
