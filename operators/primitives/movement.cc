// Primitives that make, move or convert elements without arithmetic.
#include "operators/declare.h"

namespace oarlock {
namespace {

const Shape& ShapeAttr(const OpContext& ctx) {
  const Shape& shape = ctx.IntList("shape");
  OARLOCK_CHECK(IsKnown(shape), "shape must have no negative size, but got ", shape);
  return shape;
}

// Whether `count` positions from `start`, `step` apart, lie along an axis of `size`.
bool Fits(int64_t size, int64_t start, int64_t step, int64_t count) {
  if (start < 0 || step == 0) return false;
  if (size == kUnknown) return true;
  if (count <= 0) return start <= size;
  return start < size && count - 1 <= (step > 0 ? (size - 1 - start) / step : -(start / step));
}

void CheckBox(const OpContext& ctx, const Shape& outer, const Shape& inner) {
  const Ints& starts = ctx.IntList("starts");
  const Ints steps = ctx.IntList("steps").empty() ? Ints(inner.size(), 1) : ctx.IntList("steps");
  bool fits =
      outer.size() == inner.size() && starts.size() == inner.size() && steps.size() == inner.size();
  for (size_t i = 0; fits && i < inner.size(); ++i)
    fits = Fits(outer[i], starts[i], steps[i], inner[i]);
  OARLOCK_CHECK(fits, "a box of ", inner, " at ", starts, " with steps ", steps,
                " does not lie within ", outer);
}

void InferConstant(ShapeContext& ctx) {
  const Shape& shape = ShapeAttr(ctx);
  const auto ints = std::ssize(ctx.IntList("ints"));
  const auto floats = std::ssize(ctx.FloatList("floats"));
  OARLOCK_CHECK((ints == 0 || floats == 0) && ints + floats == Numel(shape), "the shape ", shape,
                " needs ", Numel(shape), " values, but got ", ints + floats);
  ctx.Set("Out", {ctx.Type("dtype"), shape});
}

void InferConcat(ShapeContext& ctx) {
  ctx.ExpectSameType("X", "X");
  const int64_t axis = NormalizeAxis(ctx.Int("axis"), ctx.Input("X").rank());
  Shape out = WithSize(ctx.Input("X").shape, axis, 0);
  for (size_t i = 0; i < ctx.Count("X"); ++i) {
    const Shape& part = ctx.Input("X", i).shape;
    OARLOCK_CHECK(MayEqual(part, WithSize(out, axis, kUnknown)),
                  "the inputs X may differ only along axis ", axis, ", but got ", ctx.Input("X"),
                  " and ", ctx.Input("X", i));
    out[axis] = AddSizes(out[axis], part[axis]);
  }
  ctx.Set("Out", {ctx.Input("X").dtype, out, axis == 0 ? JoinedLoD(ctx, "X") : LoDMeta{}});
}

OpDeclaration Mover(std::string_view type, std::string_view doc, unsigned flags = 0) {
  return Op(type).Doc(doc).Input("X", kAnyType, flags).Output("Out").MovesData();
}

// Slicing and padding are each other's gradients.
OpDeclaration Boxed(std::string_view type, std::string_view doc, const char* opposite) {
  return Mover(type, doc)
      .RequiredAttr("starts", AttrType::kInts)
      .RequiredAttr("shape", AttrType::kInts)
      .Attr("steps", Ints{})
      .Gradient([opposite](Builder& b) {
        b.SetGrad("X", Call(opposite, {b.Grad("Out")},
                            {{"starts", b.IntList("starts")},
                             {"steps", b.IntList("steps")},
                             {"shape", b.In("X").shape()}}));
      });
}

}  // namespace

OARLOCK_REGISTER() {
  Op("prim.constant")
      .Doc("The values of `ints` or of `floats`, converted to `dtype`.")
      .Output("Out")
      .RequiredAttr("shape", AttrType::kInts)
      .RequiredAttr("dtype", AttrType::kInt)
      .Attr("ints", Ints{})
      .Attr("floats", Floats{})
      .InferShape(InferConstant);

  Op("prim.fill")
      .Doc("A tensor full of one value.")
      .Output("Out")
      .RequiredAttr("shape", AttrType::kInts)
      .RequiredAttr("dtype", AttrType::kInt)
      .Attr("value", 0.0)
      .InferShape([](ShapeContext& ctx) { ctx.Set("Out", {ctx.Type("dtype"), ShapeAttr(ctx)}); })
      .Decompose({"prim.broadcast"}, [](Builder& b) {
        b.Set("Out", Full(b, b.IntList("shape"), b.Type("dtype"), b.Float("value")));
      });

  Op("prim.iota")
      .Doc("The int64 vector 0, 1, ..., size - 1.")
      .Output("Out")
      .RequiredAttr("size", AttrType::kInt)
      .InferShape([](ShapeContext& ctx) {
        OARLOCK_CHECK(ctx.Int("size") >= 0, "size must not be negative, but got ", ctx.Int("size"));
        ctx.Set("Out", {DataType::kInt64, {ctx.Int("size")}});
      });

  Mover("prim.snapshot", "The value of X at this point, kept for a gradient when X is overwritten.",
        kAnyKind)
      .Alias()
      .InferShape(SameAs("X"))
      .Decompose({"prim.reshape"}, [](Builder& b) { b.Set("Out", b.In("X")); });

  Mover("prim.cast",
        "X as another dtype. Floats are truncated and clamped to integers; NaN gives 0.", kSparse)
      .RequiredAttr("dtype", AttrType::kInt)
      .InferShape(
          [](ShapeContext& ctx) { ctx.Set("Out", ctx.Input("X").WithType(ctx.Type("dtype"))); })
      .Gradient([](Builder& b) { b.SetGrad("X", Cast(b.Grad("Out"), b.In("X").dtype())); });

  Mover("prim.copy", "X with its axes in the memory order `layout`.")
      .Attr("layout", Ints{})
      .NotDifferentiable()
      .InferShape([](ShapeContext& ctx) {
        const Layout& layout = ctx.IntList("layout");
        OARLOCK_CHECK(IsKnown(layout), "layout must have no negative axis, but got ", layout);
        if (!layout.empty()) Permuted(ctx.Input("X").shape, layout);
        ctx.Set("Out", ctx.Input("X"));
      });

  Mover("prim.reshape", "The same elements in another shape.")
      .RequiredAttr("shape", AttrType::kInts)
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectNumel("X", Numel(ShapeAttr(ctx)));
        ctx.Set("Out", {ctx.Input("X").dtype, ShapeAttr(ctx)});
      })
      .Gradient([](Builder& b) { b.SetGrad("X", Reshape(b.Grad("Out"), b.In("X").shape())); });

  Mover("prim.transpose", "Axis i of the result is axis axes[i] of X.")
      .RequiredAttr("axes", AttrType::kInts)
      .InferShape([](ShapeContext& ctx) {
        const Ints& axes = ctx.IntList("axes");
        OARLOCK_CHECK(IsKnown(axes), "axes must not be negative, but got ", axes);
        ctx.Set("Out", {ctx.Input("X").dtype, Permuted(ctx.Input("X").shape, axes)});
      })
      .Gradient([](Builder& b) {
        const Ints& axes = b.IntList("axes");
        Ints inverse(axes.size());
        for (int64_t i = 0; i < std::ssize(axes); ++i) inverse[axes[i]] = i;
        b.SetGrad("X", Transpose(b.Grad("Out"), inverse));
      });

  Mover("prim.broadcast", "X repeated to `shape`, by NumPy's rule.")
      .RequiredAttr("shape", AttrType::kInts)
      .InferShape([](ShapeContext& ctx) {
        const Shape& shape = ShapeAttr(ctx);
        OARLOCK_CHECK(MayEqual(BroadcastShapes(ctx.Input("X").shape, shape), shape),
                      "cannot broadcast ", ctx.Input("X"), " to ", shape);
        ctx.Set("Out", {ctx.Input("X").dtype, shape});
      })
      .Gradient([](Builder& b) { b.SetGrad("X", SumTo(b.Grad("Out"), b.In("X").shape())); });

  Boxed("prim.slice",
        "Element i is that of X at starts + i * steps. Steps may be negative; none means ones.",
        "prim.pad")
      .InferShape([](ShapeContext& ctx) {
        CheckBox(ctx, ctx.Input("X").shape, ShapeAttr(ctx));
        ctx.Set("Out", {ctx.Input("X").dtype, ShapeAttr(ctx)});
      });

  Boxed("prim.pad", "Zeros of `shape`, with element i of X at starts + i * steps.", "prim.slice")
      .InferShape([](ShapeContext& ctx) {
        CheckBox(ctx, ShapeAttr(ctx), ctx.Input("X").shape);
        ctx.Set("Out", {ctx.Input("X").dtype, ShapeAttr(ctx)});
      });

  Mover("prim.concat", "The inputs joined along `axis`.", kList)
      .RequiredAttr("axis", AttrType::kInt)
      .InferShape(InferConcat)
      .Gradient([](Builder& b) {
        const int64_t axis = NormalizeAxis(b.Int("axis"), b.In("X").rank());
        Ints sizes;
        for (const Value& part : b.Ins("X")) sizes.push_back(part.shape()[axis]);
        b.Set("X@GRAD", Split(b.Grad("Out"), axis, sizes));
      });
}

}  // namespace oarlock
