// Ops that cut, join and repeat.
#include <algorithm>
#include <utility>

#include "operators/declare.h"

namespace oarlock {
namespace {

void InferConcat(ShapeContext& ctx) {
  const TensorMeta& first = ctx.Input("X");
  ctx.ExpectSameType("X", "X");
  const std::optional<int64_t> given = IntFrom(ctx, "AxisTensor", "axis");
  if (!given) return ctx.Set("Out", {first.dtype, Shape(first.rank(), kUnknown), first.lod});
  const int64_t axis = NormalizeAxis(*given, first.rank());
  Shape shape = WithSize(first.shape, axis, kUnknown);
  int64_t total = 0;
  for (size_t i = 0; i < ctx.Count("X"); ++i) {
    const Shape& part = ctx.Input("X", i).shape;
    OARLOCK_CHECK(MayEqual(part, shape), "the inputs X may differ only along axis ", axis,
                  ", but got ", first, " and ", ctx.Input("X", i));
    for (int64_t other = 0; other < first.rank(); ++other) {
      if (other != axis) shape[other] = std::max(shape[other], part[other]);
    }
    total = AddSizes(total, part[axis]);
  }
  shape[axis] = total;
  ctx.Set("Out", {first.dtype, shape, axis == 0 ? JoinedLoD(ctx, "X") : first.lod});
}

// The parts' sizes along an axis of `size`.
Ints Sections(const OpContext& ctx, int64_t size) {
  auto [sections, known] = IntsFrom(ctx, {"SectionsTensorList"}, "sections");
  if (sections.empty()) {
    const int64_t count = ctx.Int("num");
    OARLOCK_CHECK(0 < count && count <= 1 << 20 && (size == kUnknown || size % count == 0),
                  "num must divide the size ", size, ", but got ", count);
    return Ints(count, size == kUnknown ? kUnknown : size / count);
  }
  if (!known || size == kUnknown) return sections;
  const Ints given = sections;
  const auto rest = std::find(sections.begin(), sections.end(), -1);
  int64_t total = 0;
  for (const int64_t section : sections) total = AddSizes(total, std::max<int64_t>(section, 0));
  if (rest != sections.end()) *rest = size - total;
  OARLOCK_CHECK(IsKnown(sections) && (rest != sections.end() || total == size),
                "sections must add up to ", size, ", with at most one -1, but got ", given);
  return sections;
}

void InferSplit(ShapeContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  const std::optional<int64_t> given = IntFrom(ctx, "AxisTensor", "axis");
  const int64_t axis = NormalizeAxis(given.value_or(0), x.rank());
  const Shape shape = given ? x.shape : Shape(x.rank(), kUnknown);
  for (const int64_t size : Sections(ctx, shape[axis])) {
    ctx.Append("Out", {x.dtype, WithSize(shape, axis, given ? size : kUnknown),
                       axis == 0 ? LoDMeta{} : x.lod});
  }
}

struct Box {
  Ints starts;
  Shape shape;
};

Box SliceBox(const OpContext& ctx) {
  const TensorMeta& input = ctx.Input("Input");
  const Ints& axes = ctx.IntList("axes");
  const GivenInts starts = IntsFrom(ctx, {"StartsTensor", "StartsTensorList"}, "starts");
  const GivenInts ends = IntsFrom(ctx, {"EndsTensor", "EndsTensorList"}, "ends");
  const bool known = starts.known && ends.known;
  NormalizeAxes(axes, input.rank(), "axes");
  OARLOCK_CHECK(
      !known || (starts.values.size() == axes.size() && ends.values.size() == axes.size()),
      "axes, starts and ends must have one length, but got ", axes, ", ", starts.values, " and ",
      ends.values);
  const Ints dropped = NormalizeAxes(ctx.IntList("decrease_axis"), input.rank(), "decrease_axis");
  Box box{Ints(input.rank(), 0), input.shape};
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = NormalizeAxis(axes[i], input.rank());
    const int64_t size = std::exchange(box.shape[axis], kUnknown);
    if (!known || size == kUnknown) continue;
    const auto clamp = [&](int64_t index) {
      return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
    };
    // Paddle writes x[-1] as the range from -1 to 0.
    const bool is_last = starts.values[i] == -1 && ends.values[i] == 0 &&
                         std::binary_search(dropped.begin(), dropped.end(), axis);
    box.starts[axis] = clamp(starts.values[i]);
    box.shape[axis] =
        std::max<int64_t>((is_last ? size : clamp(ends.values[i])) - box.starts[axis], 0);
  }
  return box;
}

void InferSlice(ShapeContext& ctx) {
  const TensorMeta& input = ctx.Input("Input");
  Shape shape = SliceBox(ctx).shape;
  const Ints dropped = NormalizeAxes(ctx.IntList("decrease_axis"), input.rank(), "decrease_axis");
  for (auto axis = dropped.rbegin(); axis != dropped.rend(); ++axis) {
    OARLOCK_CHECK(MayEqual(shape[*axis], 1), "decrease_axis needs one element along axis ", *axis,
                  ", but the slice of ", input, " has ", shape[*axis]);
    shape.erase(shape.begin() + *axis);
  }
  const Ints axes = NormalizeAxes(ctx.IntList("axes"), input.rank(), "axes");
  const bool keeps_rows = (axes.empty() || axes[0] != 0) && (dropped.empty() || dropped[0] != 0);
  ctx.Set("Out", {input.dtype, dropped.empty() ? shape : AtLeastRankOne(shape),
                  keeps_rows ? input.lod : LoDMeta{}});
}

GivenInts Repeats(const OpContext& ctx) {
  return IntsFrom(ctx, {"ExpandTimes", "expand_times_tensor"}, "expand_times");
}

void InferExpand(ShapeContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  auto [times, known] = Repeats(ctx);
  if (!known && times.empty()) times.assign(x.rank(), kUnknown);
  OARLOCK_CHECK(std::ssize(times) == x.rank() && (!known || IsKnown(times)),
                "expand_times must be ", x.rank(), " counts for X, ", x, ", but got ", times);
  Shape shape = x.shape;
  for (size_t i = 0; i < shape.size(); ++i)
    shape[i] = MultiplySizes(shape[i], std::max(times[i], kUnknown));
  ctx.Set("Out", {x.dtype, shape, !times.empty() && times[0] == 1 ? x.lod : LoDMeta{}});
}

void DecomposeExpand(Builder& b) {
  const Value x = b.In("X");
  const Ints times = Repeats(b).values;
  Shape source;
  Shape repeated;
  for (size_t i = 0; i < times.size(); ++i) {
    if (times[i] != 1) {
      source.push_back(1);
      repeated.push_back(times[i]);
    }
    source.push_back(x.shape()[i]);
    repeated.push_back(x.shape()[i]);
  }
  b.Set("Out", Reshape(Broadcast(Reshape(x, source), repeated), b.Output("Out").shape));
}

}  // namespace

OARLOCK_REGISTER() {
  Op("concat")
      .Doc("The inputs joined along `axis`. Along axis 0, so are their sequences.")
      .Input("X", kAnyType, kList)
      .Input("AxisTensor", kIntegers, kSizes)
      .Output("Out")
      .Attr("axis", 0)
      .MovesData()
      .InferShape(InferConcat)
      .Decompose({"prim.concat"}, [](Builder& b) {
        b.Set("Out", Concat(b.Ins("X"), IntFrom(b, "AxisTensor", "axis").value_or(0)));
      });

  Op("split")
      .Doc("X cut along `axis` into `sections`, or into `num` equal parts.")
      .Input("X")
      .Input("AxisTensor", kIntegers, kSizes)
      .Input("SectionsTensorList", kIntegers, kSizes | kList)
      .Output("Out", kList)
      .Attr("sections", Ints{})
      .Attr("num", 0)
      .Attr("axis", 0)
      .MovesData()
      .InferShape(InferSplit)
      .Decompose({"prim.slice"},
                 [](Builder& b) {
                   const Value x = b.In("X");
                   const int64_t axis =
                       NormalizeAxis(IntFrom(b, "AxisTensor", "axis").value_or(0), x.rank());
                   b.Set("Out", Split(x, axis, Sections(b, x.shape()[axis])));
                 })
      // The derived gradient would pad every part to the whole, and add them.
      .Gradient([](Builder& b) {
        Values parts = b.Ins("Out@GRAD");
        for (size_t i = 0; i < parts.size(); ++i) {
          if (!parts[i]) parts[i] = Full(b, b.In("Out", i).shape(), b.In("X").dtype(), 0);
        }
        b.SetGrad("X", Concat(parts, IntFrom(b, "AxisTensor", "axis").value_or(0)));
      });

  Op("slice")
      .Doc("Input from `starts` up to `ends` along `axes`, as in Python. decrease_axis drops axes.")
      .Input("Input")
      .Input("StartsTensor", kIntegers, kSizes)
      .Input("EndsTensor", kIntegers, kSizes)
      .Input("StartsTensorList", kIntegers, kSizes | kList)
      .Input("EndsTensorList", kIntegers, kSizes | kList)
      .Output("Out")
      .RequiredAttr("axes", AttrType::kInts)
      .Attr("starts", Ints{})
      .Attr("ends", Ints{})
      .Attr("infer_flags", Ints{})
      .Attr("decrease_axis", Ints{})
      .MovesData()
      .InferShape(InferSlice)
      .Decompose({"prim.slice"}, [](Builder& b) {
        const Box box = SliceBox(b);
        b.Set("Out", Reshape(Slice(b.In("Input"), box.starts, box.shape), b.Output("Out").shape));
      });

  Op("expand")
      .Doc("X tiled expand_times along each axis.")
      .Input("X")
      .Input("ExpandTimes", kIntegers, kSizes)
      .Input("expand_times_tensor", kIntegers, kSizes | kList)
      .Output("Out")
      .Attr("expand_times", Ints{})
      .MovesData()
      .InferShape(InferExpand)
      .Decompose({"prim.broadcast"}, DecomposeExpand);

  Op("masked_select")
      .Doc("The elements of X where Mask holds, as a vector.")
      .Input("X")
      .Input("Mask", kBools, kNoGrad)
      .Output("Y")
      .MovesData()
      .DataDependentShape()
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectShape("Mask", ctx.Input("X").shape);
        ctx.Set("Y", {ctx.Input("X").dtype, {kUnknown}});
      })
      .GradientReads({"X", "Mask"});
}

}  // namespace oarlock
