// Arithmetic with scalars, conversions and sums of lists.
#include "operators/declare.h"

namespace oarlock {
namespace {

// Like X, with these inputs holding one element each.
ShapeRule LikeXWithScalars(Strings scalars) {
  return [scalars = std::move(scalars)](ShapeContext& ctx) {
    for (const std::string& slot : scalars) ctx.ExpectNumel(slot, 1);
    ctx.Set("Out", ctx.Input("X"));
  };
}

// SelectedRows without rows counts for nothing, whatever its shape.
bool IsNothing(const TensorMeta& meta) { return meta.sparse() && meta.shape[0] == 0; }

void InferSum(ShapeContext& ctx) {
  const TensorMeta* model = &ctx.Input("X");
  for (size_t i = 0; i < ctx.Count("X"); ++i) {
    const TensorMeta& part = ctx.Input("X", i);
    if (IsNothing(part)) continue;
    OARLOCK_CHECK(IsNothing(*model) || (part.dtype == model->dtype &&
                                        MayEqual(part.dense_shape(), model->dense_shape())),
                  "the inputs X must have one dtype and shape, but got ", *model, " and ", part);
    if (model->sparse()) model = &part;
  }
  TensorMeta out = *model;
  if (out.sparse()) out = {out.dtype, WithSize(out.shape, 0, kUnknown), {}, out.kind, out.height};
  ctx.Set("Out", out);
}

void DecomposeSum(Builder& b) {
  if (b.Output("Out").sparse())
    return b.Set("Out", CallAll(b.emitter(), "prim.merge_rows", b.Ins("X")));
  Value total;
  for (const Value& part : b.Ins("X")) {
    if (!IsNothing(part.meta())) total = total ? total + ToDense(part) : ToDense(part);
  }
  b.Set("Out", total);
}

}  // namespace

OARLOCK_REGISTER() {
  Op("scale")
      .Doc("scale * X + bias, or scale * (X + bias). Both numbers are first cast to X's dtype.")
      .Input("X", kNumbers)
      .Input("ScaleTensor", kReals, kOptional)
      .Output("Out")
      .Attr("scale", 1.0)
      .Attr("bias", 0.0)
      .Attr("bias_after_scale", true)
      .InferShape(LikeXWithScalars({"ScaleTensor"}))
      .Decompose({"prim.mul"}, [](Builder& b) {
        const Value x = b.In("X");
        const Value scale = ScalarFrom(b, "ScaleTensor", "scale", x);
        const double bias = b.Float("bias");
        b.Set("Out", b.Bool("bias_after_scale") ? x * scale + bias : (x + bias) * scale);
      });

  Op("increment")
      .Doc("X + step, for an X of one element.")
      .Input("X", kReals)
      .Output("Out")
      .Attr("step", 1.0)
      .InferShape(LikeXWithScalars({"X"}))
      .Decompose({"prim.add"},
                 [](Builder& b) { b.Set("Out", b.In("X") + Scalar(b.In("X"), b.Float("step"))); });

  Op("clip")
      .Doc("X held to [min, max].")
      .Input("X", kReals)
      .Input("Min", kReals, kOptional)
      .Input("Max", kReals, kOptional)
      .Output("Out")
      .RequiredAttr("min", AttrType::kFloat)
      .RequiredAttr("max", AttrType::kFloat)
      .InferShape([](ShapeContext& ctx) {
        OARLOCK_CHECK(ctx.Has("Min") || ctx.Has("Max") || ctx.Float("min") <= ctx.Float("max"),
                      "min must not exceed max, but got ", ctx.Float("min"), " and ",
                      ctx.Float("max"));
        LikeXWithScalars({"Min", "Max"})(ctx);
      })
      .Decompose({"prim.max", "prim.min"}, [](Builder& b) {
        const Value x = b.In("X");
        b.Set("Out", Min(Max(x, ScalarFrom(b, "Min", "min", x)), ScalarFrom(b, "Max", "max", x)));
      });

  for (const char* type : {"cast", "transfer_dtype"}) {
    Op(type)
        .Doc("X as out_dtype. Floats are truncated and clamped to integers. in_dtype is not read.")
        .Input("X")
        .Output("Out")
        .RequiredAttr("out_dtype", AttrType::kInt)
        .Attr("in_dtype", -1)
        .MovesData()
        .InferShape([](ShapeContext& ctx) {
          ctx.Set("Out", ctx.Input("X").WithType(ctx.Type("out_dtype")));
        })
        .Decompose({"prim.cast"},
                   [](Builder& b) { b.Set("Out", Cast(b.In("X"), b.Type("out_dtype"))); });
  }

  Op("lerp")
      .Doc("X + Weight * (Y - X). All three broadcast.")
      .Input("X", kFloats)
      .Input("Y", kFloats)
      .Input("Weight", kFloats)
      .Output("Out")
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectSameType("Y", "X");
        const TensorMeta out = BroadcastXY(ctx);
        const Shape shape = BroadcastShapes(out.shape, ctx.Input("Weight").shape);
        ctx.Set("Out",
                MayEqual(shape, out.shape) ? out.WithShape(shape) : TensorMeta{out.dtype, shape});
      })
      .Decompose({"prim.mul"}, [](Builder& b) {
        const Value x = b.In("X");
        const Value y = b.In("Y");
        const Value weight = Cast(b.In("Weight"), x.dtype());
        // From the nearer end, so that weights of 0 and 1 give X and Y exactly.
        const Value near_x = Less(weight, Scalar(x, 0.5));
        b.Set("Out", Where(near_x, x, y) + Where(near_x, weight, weight - 1) * (y - x));
      });

  Op("assign")
      .Doc("X under another name.")
      .Input("X", kAnyType, kAnyKind)
      .Output("Out")
      .MovesData()
      .InferShape(SameAs("X"))
      .Decompose({"prim.reshape"}, [](Builder& b) { b.Set("Out", b.In("X")); });

  Op("sum")
      .Doc("The sum of tensors or SelectedRows. It is SelectedRows if all of them are.")
      .Input("X", kNumbers, kList | kSparse)
      .Output("Out")
      .DataDependentShape()
      .InferShape(InferSum)
      .Decompose({"prim.add"}, DecomposeSum)
      .Gradient([](Builder& b) { b.Set("X@GRAD", Values(b.Count("X"), b.Grad("Out"))); });
}

}  // namespace oarlock
