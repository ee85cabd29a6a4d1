// Ops that rank, search and count. NaN is above every number, and ties go by index.
#include <algorithm>

#include "operators/declare.h"
#include "operators/functions.h"
#include "operators/moves.h"

namespace oarlock {
namespace {

bool IsOn(const OpContext& ctx, std::string_view attr) {
  return ctx.HasAttr(attr) && ctx.Bool(attr);
}

// X as the op sees it, with a rank of 1 or more.
struct Lines {
  explicit Lines(const OpContext& ctx)
      : shape(IsOn(ctx, "flatten") ? Shape{ctx.Input("X").numel()}
                                   : AtLeastRankOne(ctx.Input("X").shape)),
        axis(IsOn(ctx, "flatten") ? 0 : NormalizeAxis(ctx.Int("axis"), std::ssize(shape))) {}

  Shape shape;
  int64_t axis;
};

// The shape of one element from each line.
Shape Picked(const OpContext& ctx) {
  const auto [shape, axis] = Lines(ctx);
  OARLOCK_CHECK(shape[axis] != 0, "axis ", axis, " must have an element, but X is ",
                ctx.Input("X"));
  const bool keeps = IsOn(ctx, "keepdims") || IsOn(ctx, "keepdim");
  return AtLeastRankOne(Spliced(shape, axis, 1, keeps ? Shape{1} : Shape{}));
}

void InferArgExtreme(ShapeContext& ctx) {
  const auto [shape, axis] = Lines(ctx);
  const DataType dtype = ctx.Int("dtype") == -1
                             ? DataType::kInt64
                             : TypeAmong(ctx, {DataType::kInt32, DataType::kInt64});
  OARLOCK_CHECK(dtype == DataType::kInt64 || shape[axis] <= INT32_MAX,
                "dtype must be int64 for an axis of size ", shape[axis], ", but got ", dtype);
  ctx.Set("Out", {dtype, Picked(ctx)});
}

void ArgExtreme(std::string_view type, std::string_view doc, bool largest) {
  Op(type)
      .Doc(doc)
      .Input("X", kReals, kNoGrad)
      .Output("Out")
      .RequiredAttr("axis", AttrType::kInt)
      .Attr("keepdims", false)
      .Attr("flatten", false)
      .Attr("dtype", DataType::kInt64)
      .InferShape(InferArgExtreme)
      .Decompose({"prim.arg_top_k"}, [largest](Builder& b) {
        const auto [shape, axis] = Lines(b);
        const Value x = Reshape(b.In("X"), shape);
        // NaN is the minimum too, as it is for reduce_min.
        const bool negates = !largest && kFloats.Has(x.dtype());
        const Value index = ArgSort(negates ? -x : x, axis, 1, largest || negates);
        b.Set("Out", Cast(Reshape(index, b.Output("Out").shape), b.Output("Out").dtype));
      });
}

using Chooser = Value (*)(const Builder&, Value x, int64_t axis);

// An op that gives the elements which `choose` finds, and their indices.
OpDeclaration Choosing(std::string_view type, std::string_view doc,
                       TensorMeta (*result)(const OpContext&), Chooser choose) {
  return Op(type)
      .Doc(doc)
      .Input("X", kReals)
      .Output("Out")
      .Output("Indices", kNoGrad)
      .Attr("axis", -1)
      .InferShape([result](ShapeContext& ctx) {
        ctx.Set("Out", result(ctx));
        ctx.Set("Indices", result(ctx).WithType(DataType::kInt64));
      })
      .Decompose({"prim.arg_top_k"}, [choose](Builder& b) {
        const auto [shape, axis] = Lines(b);
        const Value x = Reshape(b.In("X"), shape);
        const Value index = choose(b, x, axis);
        b.Set("Indices", Reshape(index, b.Output("Out").shape));
        b.Set("Out", Reshape(TakeAlong(x, index, axis), b.Output("Out").shape));
      });
}

TensorMeta Sorted(const OpContext& ctx) {
  static_cast<void>(Lines(ctx));
  return ctx.Input("X");
}

TensorMeta OnePerLine(const OpContext& ctx) {
  const auto [shape, axis] = Lines(ctx);
  const int64_t k = ctx.HasAttr("k") ? IntAtLeast(ctx, "k", 1) : 0;
  OARLOCK_CHECK(shape[axis] == kUnknown || k <= shape[axis], "k must be at most ", shape[axis],
                ", but got ", k);
  return {ctx.Input("X").dtype, Picked(ctx)};
}

// Each line of `sorted` along its last axis serves the same line of `values`; a vector serves all.
Value Search(Value sorted, Value values, bool right) {
  const int64_t lines = Numel(sorted.shape(), 0, sorted.rank() - 1);
  const int64_t count = sorted.rank() == 1 ? values.meta().numel() : values.shape().back();
  return Reshape(
      Call("prim.search_sorted",
           {Reshape(sorted, {lines, sorted.shape().back()}), Reshape(values, {lines, count})},
           {{"right", right}}),
      values.shape());
}

Value MostFrequent(const Builder& b, Value x, int64_t axis) {
  const int64_t last = x.rank() - 1;
  const int64_t size = x.shape()[axis];
  const Value lines = MoveAxis(x, axis, last);
  const Value order = ArgSort(lines, last, size, false);
  const Value sorted = TakeAlong(lines, order, last);
  const Value equals_before = Counting(b, size) - Search(sorted, sorted, false);
  return MoveAxis(TakeAlong(order, ArgSort(equals_before, last, 1, true), last), last, axis);
}

void InferSearchSorted(ShapeContext& ctx) {
  const TensorMeta& sorted = ctx.InputOfRank("SortedSequence", 1, kMaxRank);
  if (sorted.rank() > 1) ctx.ExpectShape("Values", WithSize(sorted.shape, -1, kUnknown));
  OARLOCK_CHECK(!ctx.Bool("out_int32") || sorted.shape.back() <= INT32_MAX,
                "out_int32 needs lines that int32 can count, but SortedSequence is ", sorted);
  ctx.Set("Out", ctx.Input("Values").WithType(ctx.Bool("out_int32") ? DataType::kInt32
                                                                    : DataType::kInt64));
}

void DecomposeSearchSorted(Builder& b) {
  const Value sorted = b.In("SortedSequence");
  const Value values = b.In("Values");
  const DataTypes exact = kNarrowIntegers | DataTypes{DataType::kInt32, DataType::kInt64};
  DataType common = exact.Has(sorted.dtype()) && exact.Has(values.dtype()) ? DataType::kInt64
                                                                           : DataType::kFloat64;
  if (sorted.dtype() == values.dtype()) common = sorted.dtype();
  b.Set("Out", Cast(Search(Cast(sorted, common), Cast(values, common), b.Bool("right")),
                    b.Output("Out").dtype));
}

// The bounds of the histogram: the attributes, or if they are equal those of the finite elements.
std::pair<Value, Value> Bounds(const Builder& b, Value x) {
  if (b.Int("min") != b.Int("max")) {
    return {Cast(Integer(b, b.Int("min")), x.dtype()), Cast(Integer(b, b.Int("max")), x.dtype())};
  }
  const Value finite = IsFinite(x);
  const Value low = Call("prim.reduce_min", {Where(finite, x, kInfinity)}, {{"axes", Ints{0}}});
  const Value high = Call("prim.reduce_max", {Where(finite, x, -kInfinity)}, {{"axes", Ints{0}}});
  const Value margin = Cast(Equal(low, high), x.dtype());
  return {low - margin, high + margin};
}

void DecomposeHistogram(Builder& b) {
  const Value x = Cast(Flat(b.In("X")), DataType::kFloat64);
  const int64_t bins = b.Int("bins");
  const auto [low, high] = Bounds(b, x);
  const Value bin = Cast((x - low) * static_cast<double>(bins) / (high - low), DataType::kInt64);
  const Value inside = Where(IsFinite(x), Equal(Min(Max(x, low), high), x), 0);
  const Value counts = Cast(inside, DataType::kInt64);
  b.Set("Out", ScatterAdd(counts, Clamp(bin, 0, static_cast<double>(bins - 1)), 0, bins));
}

void InferBincount(ShapeContext& ctx) {
  ctx.ExpectShape("Weights", ctx.InputOfRank("X", 1, 1).shape);
  IntAtLeast(ctx, "minlength", 0);
  DataType dtype = ctx.Has("Weights") ? DataType::kFloat64 : DataType::kInt64;
  if (ctx.Has("Weights") && ctx.Input("Weights").dtype == DataType::kFloat32)
    dtype = DataType::kFloat32;
  ctx.Set("Out", {dtype, {kUnknown}});
}

}  // namespace

OARLOCK_REGISTER() {
  ArgExtreme("arg_max", "Where the first maximum or NaN lies along `axis`.", true);
  ArgExtreme("arg_min", "Where the first minimum or NaN lies along `axis`.", false);

  Choosing("argsort", "X in a stable order along `axis`, and where each element came from.", Sorted,
           [](const Builder& b, Value x, int64_t axis) {
             return ArgSort(x, axis, x.shape()[axis], b.Bool("descending"));
           })
      .Attr("descending", false);

  Choosing("kthvalue", "The kth smallest along `axis`, counted from 1, and its index.", OnePerLine,
           [](const Builder& b, Value x, int64_t axis) {
             return SliceAxis(ArgSort(x, axis, b.Int("k"), false), axis, b.Int("k") - 1, 1);
           })
      .Attr("k", 1)
      .Attr("keepdim", false);

  Choosing("mode", "The smallest of the most frequent values along `axis`, and its last index.",
           OnePerLine, MostFrequent)
      .Attr("keepdim", false);

  Op("searchsorted")
      .Doc(
          "Where Values would go in the ascending last axis: before their equals, or `right` "
          "after.")
      .Input("SortedSequence", kReals, kNoGrad)
      .Input("Values", kReals, kNoGrad)
      .Output("Out")
      .Attr("out_int32", false)
      .Attr("right", false)
      .InferShape(InferSearchSorted)
      .Decompose({"prim.search_sorted"}, DecomposeSearchSorted);

  Op("histogram")
      .Doc("Counts in equal bins from min to max; if those are equal, over X's finite elements.")
      .Input("X", kReals, kNoGrad)
      .Output("Out")
      .Attr("bins", 100)
      .Attr("min", 0)
      .Attr("max", 0)
      .InferShape([](ShapeContext& ctx) {
        IntAtLeast(ctx, "max", ctx.Int("min"));
        ctx.Set("Out", {DataType::kInt64, {IntAtLeast(ctx, "bins", 1)}});
      })
      .Decompose({"prim.scatter_rows"}, DecomposeHistogram);

  Op("bincount")
      .Doc("How often X holds each number from 0 on, or the sum of its Weights there.")
      .Input("X", kIntegers, kNoGrad)
      .Input("Weights",
             {DataType::kFloat32, DataType::kFloat64, DataType::kInt32, DataType::kInt64},
             kOptional)
      .Output("Out")
      .Attr("minlength", 0)
      .DataDependentShape()
      .InferShape(InferBincount)
      .GradientReads({"X", "Weights"})
      .Gradient([](Builder& b) {
        if (const Value weights = b.In("Weights"))
          b.SetGrad("Weights", Cast(Gather(b.Grad("Out"), b.In("X"), 0), weights.dtype()));
      });
}

}  // namespace oarlock
