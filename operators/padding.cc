// Ops that add a margin, and that cut one off.
#include <algorithm>

#include "operators/declare.h"
#include "operators/functions.h"
#include "operators/moves.h"

namespace oarlock {
namespace {

// The margins of every axis, which are kUnknown while they are in a tensor.
struct Margins {
  explicit Margins(const OpContext& ctx) : before(ctx.Input("X").rank(), 0), after(before) {
    const int64_t rank = ctx.Input("X").rank();
    Ints axes = Iota(0, rank);
    if (ctx.HasAttr("data_format")) {
      axes = Dims(ChannelsFirst(axes, ChannelsAreLast(ctx, "data_format")), 2, rank);
      // pad3d begins with the width, and pad2d with the height.
      if (rank == 5) std::reverse(axes.begin(), axes.end());
    }
    const auto [given, known] = IntsFrom(ctx, {"Paddings"}, "paddings");
    OARLOCK_CHECK(!known || (given.size() == 2 * axes.size() && IsKnown(given)),
                  "paddings must be ", 2 * axes.size(), " numbers that are not negative, but got ",
                  given);
    for (size_t i = 0; i < axes.size(); ++i) {
      before[axes[i]] = known ? given[2 * i] : kUnknown;
      after[axes[i]] = known ? given[2 * i + 1] : kUnknown;
    }
  }

  Ints before;
  Ints after;
};

std::string Mode(const OpContext& ctx) {
  if (!ctx.HasAttr("mode")) return "constant";
  return ctx.Choice("mode", {"constant", "reflect", "edge", "replicate", "circular"});
}

void InferPad(ShapeContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  const Margins margins(ctx);
  const std::string mode = Mode(ctx);
  Shape shape = x.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t widest = std::max(margins.before[axis], margins.after[axis]);
    if (mode != "constant" && widest > 0 && shape[axis] != kUnknown) {
      const int64_t least = mode == "reflect" ? AddSizes(widest, 1) : 1;
      OARLOCK_CHECK(shape[axis] >= least, "a padding of ", widest, " in mode ", mode, " needs ",
                    least, " or more elements along axis ", axis, ", but X is ", x);
    }
    shape[axis] = AddSizes(shape[axis], AddSizes(margins.before[axis], margins.after[axis]));
  }
  ctx.Set("Out",
          Rearranged(x, shape, x.rank() > 0 && margins.before[0] == 0 && margins.after[0] == 0));
}

// The element that stands at each position, which may lie outside an axis of `size`.
Value Source(Value position, const std::string& mode, int64_t size) {
  const auto last = static_cast<double>(size - 1);
  if (mode == "circular") return Call("prim.mod", {position, Scalar(position, last + 1)});
  if (mode != "reflect") return Clamp(position, 0, last);
  const Value distance = Max(position, -position);
  return Min(distance, 2 * last - distance);
}

OpDeclaration Padding(std::string_view type, std::string_view doc, const char* value) {
  return Op(type)
      .Doc(doc)
      .Input("X")
      .Output("Out")
      .Attr(value, 0.0)
      .MovesData()
      .Decompose({"prim.pad"}, [value](Builder& b) {
        Value x = b.In("X");
        const Shape& shape = b.Output("Out").shape;
        const Ints before = Margins(b).before;
        if (Mode(b) == "constant") return b.Set("Out", Pad(x, before, shape, b.Float(value)));
        for (int64_t axis = x.rank() - 1; axis >= 0; --axis) {
          if (shape[axis] == x.shape()[axis]) continue;
          const Value position = Counting(b, shape[axis]) - Integer(b, before[axis]);
          x = Gather(x, Source(position, Mode(b), x.shape()[axis]), axis);
        }
        b.Set("Out", x);
      });
}

void ImagePadding(std::string_view type, std::string_view doc, const char* value,
                  const std::string& format) {
  Padding(type, doc, value)
      .Input("Paddings", kIntegers, kSizes)
      .Attr("paddings", Ints{})
      .Attr("mode", "constant")
      .Attr("data_format", format)
      .InferShape([rank = std::ssize(format)](ShapeContext& ctx) {
        ctx.InputOfRank("X", rank, rank);
        InferPad(ctx);
      });
}

void InferPadLike(ShapeContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  const TensorMeta& y = ctx.InputOfRank("Y", x.rank(), x.rank());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    OARLOCK_CHECK(x.shape[axis] == kUnknown || y.shape[axis] <= x.shape[axis],
                  "input Y must fit into X, ", x, ", but got ", y);
  }
  ctx.Set("Out", x.WithType(y.dtype));
}

Region Cropped(const OpContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  GivenInts shape = ctx.Has("Y") ? GivenInts{ctx.Input("Y").shape, IsKnown(ctx.Input("Y").shape)}
                                 : IntsFrom(ctx, {"ShapeTensor", "Shape"}, "shape");
  GivenInts offsets = IntsFrom(ctx, {"OffsetsTensor", "Offsets"}, "offsets");
  if (!shape.known && shape.values.empty()) shape.values.assign(x.rank(), kUnknown);
  if (!offsets.known || offsets.values.empty()) offsets.values.assign(x.rank(), 0);
  Region region{offsets.values, shape.values};
  bool fits = region.shape.size() == x.shape.size() && region.starts.size() == x.shape.size() &&
              IsKnown(region.starts);
  for (int64_t axis = 0; fits && axis < x.rank(); ++axis) {
    int64_t& size = region.shape[axis];
    const int64_t room = x.shape[axis] - region.starts[axis];
    if (!shape.known) {
      if (size <= 0) size = kUnknown;
      continue;
    }
    fits = size >= -1 && (x.shape[axis] == kUnknown || std::max<int64_t>(size, 0) <= room);
    if (size == -1 && offsets.known && x.shape[axis] != kUnknown) size = room;
  }
  OARLOCK_CHECK(fits, "the shape ", shape.values, " at the offsets ", offsets.values,
                " does not lie within X, ", x);
  return region;
}

OpDeclaration Crop(std::string_view type, std::string_view doc) {
  return Op(type)
      .Doc(doc)
      .Input("X")
      .Input("Offsets", kIntegers, kSizes)
      .Output("Out")
      .Attr("offsets", Ints{})
      .Attr("shape", Ints{})
      .MovesData()
      .InferShape(
          [](ShapeContext& ctx) { ctx.Set("Out", {ctx.Input("X").dtype, Cropped(ctx).shape}); })
      .Decompose({"prim.slice"}, [](Builder& b) { b.Set("Out", Slice(b.In("X"), Cropped(b))); });
}

}  // namespace

OARLOCK_REGISTER() {
  Padding("pad", "X with `paddings` of pad_value: before and after axis 0, then axis 1, and so on.",
          "pad_value")
      .RequiredAttr("paddings", AttrType::kInts)
      .InferShape(InferPad);
  ImagePadding("pad2d", "Images with `paddings` at the top, bottom, left and right.", "pad_value",
               "NCHW");
  ImagePadding("pad3d", "Volumes with `paddings` at the left, right, top, bottom, front and back.",
               "value", "NCDHW");

  Op("pad_constant_like")
      .Doc("Y, followed by pad_value along each axis up to the shape of X.")
      .Input("Y")
      .Input("X", kAnyType, kNoGrad)
      .Output("Out")
      .Attr("pad_value", 0.0)
      .MovesData()
      .InferShape(InferPadLike)
      .Decompose({"prim.pad"}, [](Builder& b) {
        const Shape& shape = b.Input("X").shape;
        b.Set("Out", Pad(b.In("Y"), Ints(shape.size(), 0), shape, b.Float("pad_value")));
      });

  Crop("crop", "The box at `offsets` that has Y's shape, or else `shape`.")
      .Input("Y", kAnyType, kOptional | kNoGrad);
  Crop("crop_tensor", "The box of `shape` at `offsets`. A size of -1 takes the rest.")
      .Input("Shape", kIntegers, kSizes)
      .Input("ShapeTensor", kIntegers, kSizes | kList)
      .Input("OffsetsTensor", kIntegers, kSizes | kList);
}

}  // namespace oarlock
