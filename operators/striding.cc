// Ops that read or write evenly spaced elements.
#include <algorithm>
#include <utility>

#include "operators/declare.h"
#include "operators/moves.h"

namespace oarlock {
namespace {

bool Lists(const Ints& axes, int64_t axis) {
  return std::count(axes.begin(), axes.end(), axis) > 0;
}

Ints AxesOf(const OpContext& ctx, std::string_view slot, std::string_view attr) {
  return NormalizeAxes(ctx.IntList(attr), ctx.Input(slot).rank(), attr);
}

void Flip(std::string_view type) {
  Op(type)
      .Doc("X in reverse order along each of `axis`.")
      .Input("X")
      .Output("Out")
      .RequiredAttr("axis", AttrType::kInts)
      .MovesData()
      .InferShape([](ShapeContext& ctx) {
        AxesOf(ctx, "X", "axis");
        ctx.Set("Out", ctx.Input("X"));
      })
      .Decompose({"prim.slice"}, [](Builder& b) {
        const Value x = b.In("X");
        Region all{Ints(x.rank(), 0), x.shape(), Ints(x.rank(), 1)};
        for (const int64_t axis : AxesOf(b, "X", "axis")) {
          all.starts[axis] = std::max<int64_t>(x.shape()[axis] - 1, 0);
          all.steps[axis] = -1;
        }
        b.Set("Out", Slice(x, all));
      });
}

void InferRoll(ShapeContext& ctx) {
  const Ints& axes = ctx.IntList("axis");
  const auto [shifts, known] = IntsFrom(ctx, {"ShiftsTensor"}, "shifts");
  for (const int64_t axis : axes) NormalizeAxis(axis, ctx.Input("X").rank());
  OARLOCK_CHECK(!known || shifts.size() == std::max<size_t>(axes.size(), 1),
                "shifts must be one number for each of the axes ", axes,
                ", or one for no axis, but got ", shifts);
  ctx.Set("Out", ctx.Input("X"));
}

void DecomposeRoll(Builder& b) {
  const Ints& axes = b.IntList("axis");
  const Ints shifts = IntsFrom(b, {"ShiftsTensor"}, "shifts").values;
  Value x = axes.empty() ? Flat(b.In("X")) : b.In("X");
  for (size_t i = 0; i < shifts.size() && x.meta().numel() > 0; ++i) {
    const int64_t axis = axes.empty() ? 0 : NormalizeAxis(axes[i], x.rank());
    const int64_t size = x.shape()[axis];
    const int64_t moved = (shifts[i] % size + size) % size;
    const Values parts = Split(x, axis, {size - moved, moved});
    x = Concat({parts[1], parts[0]}, axis);
  }
  b.Set("Out", Reshape(x, b.Input("X").shape));
}

// The first position and the count of Python's slice.
std::pair<int64_t, int64_t> Select(int64_t size, int64_t start, int64_t end, int64_t step) {
  const int64_t least = step < 0 ? -1 : 0;
  const auto clamp = [&](int64_t index) {
    return std::clamp(index < 0 ? index + size : index, least, size + least);
  };
  // Paddle writes x[::-1] with an end of -1.
  const int64_t span = (step < 0 && end == -1 ? -1 : clamp(end)) - clamp(start);
  if (step < 0 ? span >= 0 : span <= 0) return {0, 0};
  return {clamp(start), (span + (step < 0 ? 1 : -1)) / step + 1};
}

// What strided_slice reads and set_value writes.
struct Selection {
  explicit Selection(const OpContext& ctx) {
    const bool writes = ctx.HasAttr("steps");
    const TensorMeta& input = ctx.Input("Input");
    const Ints& axes = ctx.IntList("axes");
    const GivenInts starts = IntsFrom(ctx, {"StartsTensor", "StartsTensorList"}, "starts");
    const GivenInts ends = IntsFrom(ctx, {"EndsTensor", "EndsTensorList"}, "ends");
    GivenInts steps = IntsFrom(ctx, {"StridesTensor", "StridesTensorList", "StepsTensorList"},
                               writes ? "steps" : "strides");
    if (steps.values.empty()) steps.values.assign(axes.size(), 1);
    const bool known = starts.known && ends.known && steps.known;
    dropped = AxesOf(ctx, "Input", writes ? "decrease_axes" : "decrease_axis");
    keeps_rows = !Lists(AxesOf(ctx, "Input", "axes"), 0) && !Lists(dropped, 0);
    OARLOCK_CHECK(
        !known || (starts.values.size() == axes.size() && ends.values.size() == axes.size() &&
                   steps.values.size() == axes.size()),
        "axes, starts, ends and steps must have one length, but got ", axes, ", ", starts.values,
        ", ", ends.values, " and ", steps.values);
    OARLOCK_CHECK(!steps.known || !Lists(steps.values, 0), "no step may be 0, but got ",
                  steps.values);
    region = {Ints(input.rank(), 0), input.shape, Ints(input.rank(), 1)};
    for (size_t i = 0; i < axes.size(); ++i) {
      const int64_t axis = NormalizeAxis(axes[i], input.rank());
      const int64_t size = std::exchange(region.shape[axis], kUnknown);
      if (!known || size == kUnknown) continue;
      // Paddle writes x[-1] as the range from -1 to 0.
      const bool is_last = starts.values[i] == -1 && ends.values[i] == 0 && Lists(dropped, axis);
      region.steps[axis] = is_last ? 1 : steps.values[i];
      std::tie(region.starts[axis], region.shape[axis]) =
          Select(size, starts.values[i], is_last ? size : ends.values[i], region.steps[axis]);
    }
    for (const int64_t axis : dropped) {
      OARLOCK_CHECK(MayEqual(region.shape[axis], 1), "axis ", axis,
                    " needs one element to be dropped, but the slice of ", input, " has ",
                    region.shape[axis]);
    }
  }

  // The shape without the dropped axes, and with a 1 before each of the axes `added`.
  Shape Seen(const Ints& added = {}) const {
    Shape shape;
    const auto rank = std::ssize(region.shape);
    for (int64_t axis = 0; axis <= rank; ++axis) {
      for (const int64_t before : added) {
        if (std::clamp<int64_t>(before, 0, rank) == axis) shape.push_back(1);
      }
      if (axis < rank && !Lists(dropped, axis)) shape.push_back(region.shape[axis]);
    }
    return shape;
  }

  Region region;
  Ints dropped;
  bool keeps_rows;
};

OpDeclaration Selecting(std::string_view type, std::string_view doc) {
  return Op(type)
      .Doc(doc)
      .Input("Input")
      .Input("StartsTensorList", kIntegers, kSizes | kList)
      .Input("EndsTensorList", kIntegers, kSizes | kList)
      .Output("Out")
      .RequiredAttr("axes", AttrType::kInts)
      .Attr("starts", Ints{})
      .Attr("ends", Ints{})
      .MovesData();
}

Ints ListedInts(const OpContext& ctx) {
  return Concatenated(Concatenated(ctx.IntList("bool_values"), ctx.IntList("int32_values")),
                      ctx.IntList("int64_values"));
}

const Floats& ListedFloats(const OpContext& ctx) {
  return ctx.FloatList(ctx.FloatList("fp64_values").empty() ? "fp32_values" : "fp64_values");
}

// Without its leading ones, which may outnumber the selection's axes.
Shape ValueShape(const OpContext& ctx) {
  const Shape& shape =
      ctx.Has("ValueTensor") ? ctx.Input("ValueTensor").shape : ctx.IntList("shape");
  return {std::find_if(shape.begin(), shape.end(), [](int64_t size) { return size != 1; }),
          shape.end()};
}

void InferSetValue(ShapeContext& ctx) {
  const Shape value = ValueShape(ctx);
  const auto count = std::ssize(ListedInts(ctx)) + std::ssize(ListedFloats(ctx));
  OARLOCK_CHECK(ctx.Has("ValueTensor") || (IsKnown(value) && Numel(value) == count), "the shape ",
                ctx.IntList("shape"), " does not hold the ", count, " values that it got");
  ctx.ExpectSameType("ValueTensor", "Input");
  const Shape target = Selection(ctx).Seen(ctx.IntList("none_axes"));
  OARLOCK_CHECK(!IsKnown(value) || MayEqual(BroadcastShapes(value, target), target),
                "cannot broadcast the value from ", value, " to the slice's ", target);
  ctx.Set("Out", ctx.Input("Input"));
}

void DecomposeSetValue(Builder& b) {
  const Value input = b.In("Input");
  const Selection selection(b);
  const Shape shape = ValueShape(b);
  const Value value = b.Has("ValueTensor")    ? Reshape(b.In("ValueTensor"), shape)
                      : ListedInts(b).empty() ? Constant(b, shape, input.dtype(), ListedFloats(b))
                                              : Constant(b, shape, input.dtype(), ListedInts(b));
  const Value whole = Broadcast(value, selection.Seen(b.IntList("none_axes")));
  b.Set("Out",
        Embed(Reshape(whole, selection.region.shape), selection.region, input.shape(), input));
}

// The first column and the width of the part of each input.
std::pair<int64_t, int64_t> Columns(const OpContext& ctx) {
  const int64_t size = ctx.Input("X").shape[1];
  const int64_t length = IntAtLeast(ctx, "length", -1);
  if (size == kUnknown) return {0, length};
  const int64_t start = NormalizeAxis(ctx.Int("start_index"), size, "start_index");
  OARLOCK_CHECK(length <= size - start, "length must be at most ", size - start, ", but got ",
                length);
  return {start, length == -1 ? size - start : length};
}

OpDeclaration Partial(std::string_view type, std::string_view doc, bool joins) {
  return Op(type)
      .Doc(doc)
      .Input("X", joins ? kAnyType : kNumbers, kList)
      .Output("Out")
      .Attr("start_index", 0)
      .Attr("length", -1)
      .InferShape([joins](ShapeContext& ctx) {
        const TensorMeta& first = ctx.InputOfRank("X", 2, 2);
        ctx.ExpectSameType("X", "X");
        for (size_t i = 0; i < ctx.Count("X"); ++i) {
          OARLOCK_CHECK(MayEqual(ctx.Input("X", i).shape, first.shape),
                        "the inputs X must have one shape, but got ", first, " and ",
                        ctx.Input("X", i));
        }
        const auto copies = static_cast<int64_t>(joins ? ctx.Count("X") : 1);
        ctx.Set("Out",
                first.WithShape({first.shape[0], MultiplySizes(Columns(ctx).second, copies)}));
      })
      .Decompose({"prim.slice"}, [joins](Builder& b) {
        const auto [start, length] = Columns(b);
        Values parts = b.Ins("X");
        for (Value& part : parts) part = SliceAxis(part, 1, start, length);
        for (size_t i = 1; !joins && i < parts.size(); ++i) parts[0] = parts[0] + parts[i];
        b.Set("Out", joins ? Concat(parts, 1) : parts[0]);
      });
}

}  // namespace

OARLOCK_REGISTER() {
  Flip("flip");
  Flip("reverse");

  Op("roll")
      .Doc("X rotated by `shifts` along each of `axis`, or without an axis as if it were flat.")
      .Input("X")
      .Input("ShiftsTensor", kIntegers, kSizes)
      .Output("Out")
      .Attr("shifts", Ints{})
      .Attr("axis", Ints{})
      .MovesData()
      .InferShape(InferRoll)
      .Decompose({"prim.concat"}, DecomposeRoll);

  Selecting("strided_slice", "Input[starts:ends:strides] along `axes`. decrease_axis drops axes.")
      .Input("StartsTensor", kIntegers, kSizes)
      .Input("EndsTensor", kIntegers, kSizes)
      .Input("StridesTensor", kIntegers, kSizes)
      .Input("StridesTensorList", kIntegers, kSizes | kList)
      .Attr("strides", Ints{})
      .Attr("infer_flags", Ints{})
      .Attr("decrease_axis", Ints{})
      .InferShape([](ShapeContext& ctx) {
        const Selection selection(ctx);
        const Shape shape = selection.Seen();
        ctx.Set("Out", Rearranged(ctx.Input("Input"),
                                  selection.dropped.empty() ? shape : AtLeastRankOne(shape),
                                  selection.keeps_rows));
      })
      .Decompose({"prim.slice"}, [](Builder& b) {
        b.Set("Out", Reshape(Slice(b.In("Input"), Selection(b).region), b.Output("Out").shape));
      });

  Selecting("set_value",
            "Input after Input[starts:ends:steps] = ValueTensor, or else the values listed.")
      .Input("ValueTensor", kAnyType, kOptional)
      .Input("StepsTensorList", kIntegers, kSizes | kList)
      .Attr("steps", Ints{})
      .Attr("decrease_axes", Ints{})
      .Attr("none_axes", Ints{})
      .Attr("dtype", DataType::kFloat32)
      .Attr("shape", Ints{})
      .Attr("bool_values", Ints{})
      .Attr("int32_values", Ints{})
      .Attr("int64_values", Ints{})
      .Attr("fp32_values", Floats{})
      .Attr("fp64_values", Floats{})
      .InferShape(InferSetValue)
      .Decompose({"prim.pad"}, DecomposeSetValue);

  Partial("partial_concat", "`length` columns from start_index of each matrix, side by side.", true)
      .MovesData();
  Partial("partial_sum", "The sum of `length` columns from start_index of each matrix.", false);
}

}  // namespace oarlock
