// Moves whose sizes may be tensors, or follow from an input's, so that one Program serves any
// shapes. They mean what NumPy's do. Each becomes a primitive of fixed sizes when a Plan is bound.
#include <algorithm>

#include "operators/declare.h"
#include "operators/moves.h"

namespace oarlock {
namespace {

OpDeclaration Move(std::string_view type, std::string_view doc) {
  return Op(type).Doc(doc).Input("X").Output("Out").MovesData();
}

void SetShape(ShapeContext& ctx, const Shape& shape) {
  ctx.Set("Out", {ctx.Input("X").dtype, shape});
}

void AsReshape(Builder& b) { b.Set("Out", Reshape(b.In("X"), b.Output("Out").shape)); }

// While a Program is built, the attribute tells what is known of the result.
Shape Hinted(const GivenInts& sizes) {
  Shape shape = sizes.values;
  for (int64_t& size : shape) size = std::max(size, kUnknown);
  return shape;
}

void InferReshape(ShapeContext& ctx) {
  const GivenInts sizes = IntsFrom(ctx, {"Shape"}, "shape");
  const TensorMeta& x = ctx.Input("X");
  if (!sizes.known) return SetShape(ctx, Hinted(sizes));
  if (ctx.Bool("zero_copies") || std::ranges::count(sizes.values, 0) == 0)
    return SetShape(ctx, ResolveReshape(x.shape, sizes.values));
  OARLOCK_CHECK(IsKnown(sizes.values) && MayEqual(x.numel(), 0), "cannot reshape X from ", x.shape,
                " to ", sizes.values);
  SetShape(ctx, sizes.values);
}

void InferRegroup(ShapeContext& ctx) {
  Shape kept = ctx.Input("X").shape;
  const Ints dropped = NormalizeAxes(ctx.IntList("dropped"), std::ssize(kept), "dropped");
  for (auto axis = dropped.rbegin(); axis != dropped.rend(); ++axis) {
    OARLOCK_CHECK(MayEqual(kept[*axis], 1), "axis ", *axis, " must have size 1, but X is ",
                  ctx.Input("X"));
    kept.erase(kept.begin() + *axis);
  }
  Shape shape;
  int64_t next = 0;
  for (const int64_t count : ctx.IntList("groups")) {
    if (count < 0 || count > std::ssize(kept) - next) break;
    shape.push_back(Numel(kept, next, next + count));
    next += count;
  }
  OARLOCK_CHECK(next == std::ssize(kept) && shape.size() == ctx.IntList("groups").size(),
                "groups must be counts that add up to ", kept.size(), ", but got ",
                ctx.IntList("groups"));
  SetShape(ctx, shape);
}

void InferExpand(ShapeContext& ctx) {
  const GivenInts sizes = IntsFrom(ctx, {"Shape"}, "shape");
  OARLOCK_CHECK(!sizes.known || IsKnown(sizes.values), "no size may be negative, but got ",
                sizes.values);
  SetShape(ctx, BroadcastShapes(ctx.Input("X").shape, Hinted(sizes)));
}

Region SlicedRegion(const OpContext& ctx) {
  const Shape& shape = ctx.Input("X").shape;
  const Ints& axes = ctx.IntList("axes");
  NormalizeAxes(axes, std::ssize(shape), "axes");
  const GivenInts starts = IntsFrom(ctx, {"Starts"}, "starts");
  const GivenInts ends = IntsFrom(ctx, {"Ends"}, "ends");
  const GivenInts steps = IntsFrom(ctx, {"Steps"}, "steps");
  const bool is_known = starts.known && ends.known && steps.known;
  OARLOCK_CHECK(
      !is_known || (starts.values.size() == axes.size() && ends.values.size() == axes.size() &&
                    steps.values.size() == axes.size()),
      "starts, ends and steps must each have a number for each of the axes ", axes, ", but got ",
      starts.values, ", ", ends.values, " and ", steps.values);
  Region region{Ints(shape.size(), 0), shape, Ints(shape.size(), 1)};
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = NormalizeAxis(axes[i], std::ssize(shape));
    const int64_t size = shape[axis];
    region.shape[axis] = kUnknown;
    if (!is_known || size == kUnknown) continue;
    OARLOCK_CHECK(steps.values[i] != 0, "no step may be 0, but got ", steps.values);
    const int64_t step = std::clamp(steps.values[i], -size - 1, size + 1);
    const auto within = [&](int64_t at, int64_t least) {
      return std::min(std::max(at < 0 ? at + size : at, least), step > 0 ? size : size - 1);
    };
    const int64_t start = within(starts.values[i], 0);
    const int64_t span = within(ends.values[i], step > 0 ? 0 : -1) - start;
    const int64_t count = std::max<int64_t>((span + step + (step > 0 ? -1 : 1)) / step, 0);
    region.starts[axis] = count > 0 ? start : 0;
    region.shape[axis] = count;
    region.steps[axis] = count > 1 ? step : 1;
  }
  if (region.steps == Ints(shape.size(), 1)) region.steps.clear();
  return region;
}

void InferPad(ShapeContext& ctx) {
  Shape shape = ctx.Input("X").shape;
  ctx.ExpectSameType("Value", "X");
  ctx.ExpectNumel("Value", 1);
  const GivenInts pads = IntsFrom(ctx, {"Pads"}, "pads");
  if (!pads.known) return SetShape(ctx, Shape(shape.size(), kUnknown));
  OARLOCK_CHECK(pads.values.size() == 2 * shape.size(), "pads must be ", 2 * shape.size(),
                " numbers for X of ", ctx.Input("X"), ", but got ", pads.values);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == kUnknown) continue;
    int64_t size = 0;
    OARLOCK_CHECK(
        !__builtin_add_overflow(shape[axis], pads.values[axis], &size) &&
            !__builtin_add_overflow(size, pads.values[shape.size() + axis], &size) && size >= 0,
        "the pads ", pads.values, " do not leave a size for axis ", axis, " of ", ctx.Input("X"));
    shape[axis] = size;
  }
  SetShape(ctx, shape);
}

void DecomposePad(Builder& b) {
  const Value x = b.In("X");
  const Shape& shape = b.Output("Out").shape;
  const Ints pads = IntsFrom(b, {"Pads"}, "pads").values;
  Region kept{Ints(x.rank()), x.shape()};
  Ints starts(x.rank());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    kept.starts[axis] = -std::clamp<int64_t>(pads[axis], -x.shape()[axis], 0);
    starts[axis] = std::clamp<int64_t>(pads[axis], 0, shape[axis]);
    kept.shape[axis] = std::min(x.shape()[axis] - kept.starts[axis], shape[axis] - starts[axis]);
  }
  b.Set("Out", Embed(Slice(x, kept), {starts}, shape,
                     b.Has("Value") ? Reshape(b.In("Value"), {}) : Value{}));
}

void DecomposeTake(Builder& b) {
  const Value x = b.In("X");
  const int64_t axis = NormalizeAxis(b.Int("axis"), x.rank());
  const Value index = Cast(b.In("Index"), DataType::kInt64);
  const Value wrapped = index + Integer(b, x.shape()[axis]);
  // One that is too low stays as it came, for the message.
  const Value zero = Integer(b, 0);
  b.Set(
      "Out",
      Gather(x, Where(Less(index, zero), Where(Less(wrapped, zero), index, wrapped), index), axis));
}

}  // namespace

OARLOCK_REGISTER() {
  Move("prim.shape", "The sizes of X, as int64.")
      .NotDifferentiable()
      .InferShape(
          [](ShapeContext& ctx) { ctx.Set("Out", {DataType::kInt64, {ctx.Input("X").rank()}}); })
      .Decompose({"prim.constant"}, [](Builder& b) {
        b.Set("Out", Constant(b, b.Output("Out").shape, DataType::kInt64, b.Input("X").shape));
      });

  Op("prim.count")
      .Doc("The int64 vector 0, 1, ..., up to Size or `size` and without it.")
      .Input("Size", kIntegers, kSizes)
      .Output("Out")
      .Attr("size", 0)
      .InferShape([](ShapeContext& ctx) {
        const auto size = IntFrom(ctx, "Size", "size");
        ctx.Set("Out", {DataType::kInt64, {size ? std::max<int64_t>(*size, 0) : kUnknown}});
      })
      .Decompose({"prim.iota"},
                 [](Builder& b) { b.Set("Out", Counting(b, b.Output("Out").shape[0])); });

  Move("prim.reshape_to",
       "X in the shape Shape or `shape`, where -1 takes what is left. With zero_copies, 0 is X's "
       "size at that axis.")
      .Input("Shape", kIntegers, kSizes)
      .Attr("shape", Ints{})
      .Attr("zero_copies", false)
      .InferShape(InferReshape)
      .Decompose({"prim.reshape"}, AsReshape);

  Move("prim.regroup",
       "X without the `dropped` axes, of size 1. Each of `groups` then merges so many of the rest "
       "into one; 0 makes an axis of size 1.")
      .RequiredAttr("groups", AttrType::kInts)
      .Attr("dropped", Ints{})
      .InferShape(InferRegroup)
      .Decompose({"prim.reshape"}, AsReshape);

  Move("prim.expand", "X broadcast against Shape or `shape`.")
      .Input("Shape", kIntegers, kSizes)
      .Attr("shape", Ints{})
      .InferShape(InferExpand)
      .Decompose({"prim.broadcast"},
                 [](Builder& b) { b.Set("Out", Broadcast(b.In("X"), b.Output("Out").shape)); });

  Move("prim.slice_by",
       "X[start:end:step] along each of `axes`. Negative bounds count from the end, and all are "
       "held to the axis.")
      .Input("Starts", kIntegers, kSizes)
      .Input("Ends", kIntegers, kSizes)
      .Input("Steps", kIntegers, kSizes)
      .RequiredAttr("axes", AttrType::kInts)
      .Attr("starts", Ints{})
      .Attr("ends", Ints{})
      .Attr("steps", Ints{})
      .InferShape([](ShapeContext& ctx) { SetShape(ctx, SlicedRegion(ctx).shape); })
      .Decompose({"prim.slice"},
                 [](Builder& b) { b.Set("Out", Slice(b.In("X"), SlicedRegion(b))); });

  Move("prim.pad_by",
       "X with Value or 0 around it: Pads or `pads` before each axis, then after each. Negative "
       "ones cut.")
      .Input("Pads", kIntegers, kSizes)
      .Input("Value", kAnyType, kOptional)
      .Attr("pads", Ints{})
      .InferShape(InferPad)
      .Decompose({"prim.pad"}, DecomposePad);

  Move("prim.take",
       "The slices of X along `axis` that Index names. Negative ones count from the end.")
      .Input("Index", {DataType::kInt32, DataType::kInt64}, kNoGrad)
      .Attr("axis", 0)
      .InferShape([](ShapeContext& ctx) {
        const Shape& x = ctx.InputOfRank("X", 1, kMaxRank).shape;
        SetShape(ctx, Spliced(x, NormalizeAxis(ctx.Int("axis"), std::ssize(x)), 1,
                              ctx.Input("Index").shape));
      })
      .Decompose({"prim.gather"}, DecomposeTake);
}

}  // namespace oarlock
