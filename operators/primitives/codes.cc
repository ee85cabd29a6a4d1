// Integers that stand for real numbers or for bits.
#include "operators/declare.h"
#include "operators/functions.h"
#include "operators/moves.h"

namespace oarlock {
namespace {

constexpr DataTypes kBytes{DataType::kInt8, DataType::kUInt8};
constexpr DataTypes kSingle{DataType::kFloat32};

void InferCoded(ShapeContext& ctx, DataType codes, DataType result) {
  const TensorMeta& x = ctx.Input("X");
  const TensorMeta& scale = ctx.InputOfRank("Scale", 0, 1);
  if (!MayEqual(scale.numel(), 1))
    ctx.ExpectShape("Scale", {x.shape[NormalizeAxis(ctx.Int("axis"), x.rank())]});
  ctx.ExpectNumel("Zero", scale.numel());
  OARLOCK_CHECK_AS(kType, !ctx.Has("Zero") || ctx.Input("Zero").dtype == codes,
                   "input Zero must be ", codes, ", but got ", ctx.Input("Zero"));
  ctx.Set("Out", {result, x.shape});
}

// A scale or a zero point, as float32 that broadcasts against X.
Value Along(const Builder& b, std::string_view slot) {
  if (!b.Has(slot)) return Scalar(b.In("Scale"), 0);
  const Value values = Cast(b.In(slot), DataType::kFloat32);
  const int64_t count = values.meta().numel();
  return Reshape(
      values, count == 1 ? Shape{} : WithSize(Shape(b.Input("X").rank(), 1), b.Int("axis"), count));
}

OpDeclaration Coding(std::string_view type, std::string_view doc, DataTypes dtypes) {
  return Op(type)
      .Doc(doc)
      .Input("X", dtypes)
      .Input("Scale", kSingle)
      .Input("Zero", kBytes, kOptional | kNoGrad)
      .Output("Out")
      .Attr("axis", 1)
      .NotDifferentiable();
}

}  // namespace

OARLOCK_REGISTER() {
  Coding("prim.quantize",
         "X / Scale, rounded to even, plus Zero, held to the range of `dtype`; NaN gives its "
         "least. Scale and Zero are one number, or one for each index along `axis`.",
         kSingle)
      .RequiredAttr("dtype", AttrType::kInt)
      .InferShape(
          [](ShapeContext& ctx) { InferCoded(ctx, TypeAmong(ctx, kBytes), ctx.Type("dtype")); })
      .Decompose({"prim.rint", "prim.cast"}, [](Builder& b) {
        const Value code = Call("prim.rint", {b.In("X") / Along(b, "Scale")}) + Along(b, "Zero");
        b.Set("Out", Cast(Where(IsNumber(code), code, -kInfinity), b.Type("dtype")));
      });

  Coding("prim.dequantize",
         "(X - Zero) * Scale. `bits` promises that X fits a signed integer of so many.", kBytes)
      .Attr("bits", 8)
      .InferShape(
          [](ShapeContext& ctx) { InferCoded(ctx, ctx.Input("X").dtype, DataType::kFloat32); })
      .Decompose({"prim.cast"}, [](Builder& b) {
        b.Set("Out", (Cast(b.In("X"), DataType::kFloat32) - Along(b, "Zero")) * Along(b, "Scale"));
      });

  Op("prim.bitcast")
      .Doc("The bits of X as a `dtype` of the same size.")
      .Input("X")
      .Output("Out")
      .RequiredAttr("dtype", AttrType::kInt)
      .MovesData()
      .NotDifferentiable()
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.Input("X");
        OARLOCK_CHECK_AS(kType, SizeOf(TypeAmong(ctx, kNumbers)) == SizeOf(x.dtype),
                         "dtype must have the size of ", x.dtype, ", but got ", ctx.Type("dtype"));
        ctx.Set("Out", {ctx.Type("dtype"), x.shape});
      });
}

}  // namespace oarlock
