// Ops that repeat tensors, and that stack and unstack them.
#include <algorithm>

#include "operators/declare.h"
#include "operators/moves.h"

namespace oarlock {
namespace {

// The shape with ones before it, up to `rank`.
Shape Raised(const Shape& shape, size_t rank) {
  return Concatenated(Shape(std::max(rank, shape.size()) - shape.size(), 1), shape);
}

void SetRepeated(ShapeContext& ctx, const Shape& shape) {
  const TensorMeta& x = ctx.Input("X");
  const bool keeps_rows = x.rank() > 0 && x.rank() == std::ssize(shape) && shape[0] == x.shape[0];
  ctx.Set("Out", Rearranged(x, shape, keeps_rows));
}

// In `target`, -1 keeps X's size if the values are known, and else is yet to be known.
void InferBroadcast(ShapeContext& ctx, GivenInts target) {
  const TensorMeta& x = ctx.Input("X");
  if (!target.known && target.values.empty()) target.values.assign(x.rank(), kUnknown);
  const Shape from = Raised(x.shape, target.values.size());
  Shape shape = target.values;
  bool fits = shape.size() == from.size();
  for (int64_t i = 0; fits && i < std::ssize(shape); ++i) {
    const bool is_new = i < std::ssize(shape) - x.rank();
    if (!target.known && shape[i] <= 0) {
      shape[i] = from[i] == 1 ? kUnknown : from[i];
    } else if (shape[i] == -1 && !is_new) {
      shape[i] = from[i];
    } else {
      fits = !target.known || (shape[i] >= 0 && (from[i] == 1 || MayEqual(from[i], shape[i])));
    }
  }
  OARLOCK_CHECK(fits, "cannot broadcast X, ", x, ", to ", target.values);
  SetRepeated(ctx, shape);
}

void BroadcastToOut(Builder& b) { b.Set("Out", Broadcast(b.In("X"), b.Output("Out").shape)); }

void InferTile(ShapeContext& ctx) {
  const auto [given, known] = IntsFrom(ctx, {"RepeatTimes", "repeat_times_tensor"}, "repeat_times");
  OARLOCK_CHECK(!known || IsKnown(given), "repeat_times must not be negative, but got ", given);
  Shape shape = Raised(ctx.Input("X").shape, given.size());
  const Ints times =
      !known && given.empty() ? Ints(shape.size(), kUnknown) : Raised(given, shape.size());
  for (size_t i = 0; i < shape.size(); ++i)
    shape[i] = MultiplySizes(shape[i], known || times[i] > 0 ? times[i] : kUnknown);
  SetRepeated(ctx, shape);
}

void InferExpandAs(ShapeContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  const Shape& shape = ctx.InputOfRank("target_tensor", x.rank(), x.rank()).shape;
  for (size_t i = 0; i < shape.size(); ++i) {
    const int64_t size = x.shape[i];
    OARLOCK_CHECK(size == kUnknown || shape[i] <= 0 || (size > 0 && shape[i] % size == 0),
                  "each size of target_tensor must be a multiple of X's, ", x, ", but got ", shape);
  }
  SetRepeated(ctx, shape);
}

void TileToOut(Builder& b) {
  Ints times = b.Output("Out").shape;
  const Shape from = Raised(b.Input("X").shape, times.size());
  for (size_t i = 0; i < from.size(); ++i) times[i] /= std::max<int64_t>(from[i], 1);
  b.Set("Out", Call("expand", {Reshape(b.In("X"), from)}, {{"expand_times", times}}));
}

OpDeclaration Repeater(std::string_view type, std::string_view doc, const BuildRule& rule) {
  return Op(type).Doc(doc).Input("X").Output("Out").MovesData().Decompose({"prim.broadcast"}, rule);
}

// Each input becomes an output of one shape, after `aligned` has given it its axes.
void Together(std::string_view type, std::string_view doc,
              Shape (*aligned)(const OpContext&, size_t)) {
  Op(type)
      .Doc(doc)
      .Input("X", kAnyType, kList)
      .Output("Out", kList)
      .MovesData()
      .InferShape([aligned](ShapeContext& ctx) {
        ctx.ExpectSameType("X", "X");
        Shape shape;
        for (size_t i = 0; i < ctx.Count("X"); ++i) shape = BroadcastShapes(shape, aligned(ctx, i));
        for (size_t i = 0; i < ctx.Count("X"); ++i)
          ctx.Append("Out", {ctx.Input("X").dtype, shape});
      })
      .Decompose({"prim.broadcast"}, [aligned](Builder& b) {
        Values outputs;
        for (size_t i = 0; i < b.Count("X"); ++i)
          outputs.push_back(Broadcast(Reshape(b.In("X", i), aligned(b, i)), b.Output("Out").shape));
        b.Set("Out", outputs);
      });
}

Shape GridAxis(const OpContext& ctx, size_t index) {
  const TensorMeta& x = ctx.Input("X", index);
  OARLOCK_CHECK(x.rank() <= 1, "the inputs X must be vectors, but got ", x);
  return WithSize(Shape(ctx.Count("X"), 1), static_cast<int64_t>(index), x.numel());
}

int64_t StackAxis(const OpContext& ctx) {
  return NormalizeAxis(ctx.Int("axis"), ctx.Input("X").rank() + 1);
}

void InferStack(ShapeContext& ctx) {
  ctx.ExpectSameType("X", "X");
  Shape shape = ctx.Input("X").shape;
  for (size_t i = 0; i < ctx.Count("X"); ++i) {
    const Shape& part = ctx.Input("X", i).shape;
    OARLOCK_CHECK(MayEqual(part, shape), "the inputs X must have one shape, but got ", shape,
                  " and ", part);
    for (size_t axis = 0; axis < part.size(); ++axis)
      shape[axis] = std::max(shape[axis], part[axis]);
  }
  const auto count = static_cast<int64_t>(ctx.Count("X"));
  ctx.Set("Y", {ctx.Input("X").dtype, Spliced(shape, StackAxis(ctx), 0, {count})});
}

void InferUnstack(ShapeContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  const int64_t axis = NormalizeAxis(ctx.Int("axis"), x.rank());
  const int64_t count = ctx.HasAttr("num") ? ctx.Int("num") : x.shape[axis];
  OARLOCK_CHECK(MayEqual(count, x.shape[axis]), "num must be the size of axis ", axis, " of X, ", x,
                ", but got ", count);
  OARLOCK_CHECK(count != kUnknown, "the size of axis ", axis, " must be known, but X is ", x);
  OARLOCK_CHECK(0 < count && count <= 1 << 20, "it gives from 1 to 2^20 slices, not ", count);
  for (int64_t i = 0; i < count; ++i)
    ctx.Append(ctx.def().outputs[0].name, {x.dtype, Spliced(x.shape, axis, 1, {})});
}

OpDeclaration Unstack(std::string_view type, const char* output) {
  return Op(type)
      .Doc("The slices of X along `axis`, without that axis.")
      .Input("X")
      .Output(output, kList)
      .Attr("axis", 0)
      .MovesData()
      .InferShape(InferUnstack)
      .Decompose({"prim.slice"}, [output](Builder& b) {
        const Attributes attrs{{"axis", b.Int("axis")},
                               {"num", static_cast<int64_t>(b.OutputCount(output))}};
        // The op has a cheaper gradient than its slices.
        Values parts = b.emitter().Apply(GetOp("split"), attrs, {{b.In("X")}, {}, {}})[0];
        for (Value& part : parts) part = Reshape(part, b.Output(output).shape);
        b.Set(output, parts);
      });
}

void InferRepeatInterleave(ShapeContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  const int64_t axis = NormalizeAxis(ctx.Int("dim"), x.rank(), "dim");
  ctx.ExpectNumel("RepeatsTensor", x.shape[axis]);
  int64_t total = kUnknown;
  if (!ctx.Has("RepeatsTensor")) {
    total = MultiplySizes(x.shape[axis], IntAtLeast(ctx, "Repeats", 0));
  } else if (const std::optional<Ints> counts = ctx.IntContents("RepeatsTensor")) {
    total = 0;
    for (const int64_t count : *counts) {
      OARLOCK_CHECK(count >= 0, "RepeatsTensor must not be negative, but holds ", count);
      total = AddSizes(total, count);
    }
  }
  ctx.Set("Out", Rearranged(x, WithSize(x.shape, axis, total), axis != 0));
}

void DecomposeRepeatInterleave(Builder& b) {
  const Value x = b.In("X");
  const int64_t axis = NormalizeAxis(b.Int("dim"), x.rank());
  const Shape& shape = b.Output("Out").shape;
  if (const Value counts = b.In("RepeatsTensor"))
    return b.Set("Out", Gather(x, RepeatedPositions(b, counts, shape[axis]), axis));
  b.Set("Out", Reshape(Broadcast(Reshape(x, Spliced(x.shape(), axis + 1, 0, {1})),
                                 Spliced(x.shape(), axis + 1, 0, {b.Int("Repeats")})),
                       shape));
}

}  // namespace

OARLOCK_REGISTER() {
  Repeater("expand_v2", "X broadcast to `shape`, in which -1 keeps a size.", BroadcastToOut)
      .Input("Shape", kIntegers, kSizes)
      .Input("expand_shapes_tensor", kIntegers, kSizes | kList)
      .Attr("shape", Ints{})
      .InferShape([](ShapeContext& ctx) {
        InferBroadcast(ctx, IntsFrom(ctx, {"Shape", "expand_shapes_tensor"}, "shape"));
      });

  Repeater("expand_as_v2", "X broadcast to the shape of Y, or else to target_shape.",
           BroadcastToOut)
      .Input("Y", kAnyType, kOptional | kNoGrad)
      .Attr("target_shape", Ints{})
      .InferShape([](ShapeContext& ctx) {
        if (!ctx.Has("Y")) return InferBroadcast(ctx, {ctx.IntList("target_shape")});
        InferBroadcast(ctx, {ctx.Input("Y").shape, IsKnown(ctx.Input("Y").shape)});
      });

  Repeater("tile", "X tiled repeat_times along its last axes, as by NumPy.", TileToOut)
      .Input("RepeatTimes", kIntegers, kSizes)
      .Input("repeat_times_tensor", kIntegers, kSizes | kList)
      .Attr("repeat_times", Ints{})
      .InferShape(InferTile);

  Repeater("expand_as", "X tiled to the shape of target_tensor.", TileToOut)
      .Input("target_tensor", kAnyType, kNoGrad)
      .InferShape(InferExpandAs);

  Repeater("repeat_interleave", "Each slice of X along `dim`, Repeats times in a row.",
           DecomposeRepeatInterleave)
      .Input("RepeatsTensor", kIntegers, kSizes)
      .Attr("Repeats", 0)
      .Attr("dim", 0)
      .InferShape(InferRepeatInterleave);

  Together("broadcast_tensors", "The inputs, broadcast to one shape.",
           [](const OpContext& ctx, size_t index) { return ctx.Input("X", index).shape; });
  Together("meshgrid", "The grid of the vectors: output i varies along axis i as input i.",
           GridAxis);

  Op("stack")
      .Doc("The inputs joined along a new axis.")
      .Input("X", kAnyType, kList)
      .Output("Y")
      .Attr("axis", 0)
      .MovesData()
      .InferShape(InferStack)
      .Decompose({"prim.concat"}, [](Builder& b) {
        Values parts = b.Ins("X");
        for (Value& part : parts) part = Reshape(part, Spliced(part.shape(), StackAxis(b), 0, {1}));
        b.Set("Y", Concat(parts, StackAxis(b)));
      });

  Unstack("unstack", "Y").RequiredAttr("num", AttrType::kInt);
  Unstack("unbind", "Out");
}

}  // namespace oarlock
