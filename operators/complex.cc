// The parts of complex numbers. All go through as_real and as_complex, which move nothing.
#include "operators/complex.h"

#include <numbers>

#include "operators/declare.h"
#include "operators/functions.h"
#include "operators/moves.h"

namespace oarlock {
namespace {

constexpr DataTypes kParts{DataType::kFloat32, DataType::kFloat64};

Value Part(Value z, int64_t which) {
  return Reshape(SliceAxis(Call("as_real", {Flat(z)}), 1, which, 1), z.shape());
}

Value Joined(Value real, Value imaginary) {
  const Shape column{real.meta().numel(), 1};
  const Value pairs = Concat({Reshape(real, column), Reshape(imaginary, column)}, 1);
  return Reshape(Call("as_complex", {pairs}), real.shape());
}

OpDeclaration Unary(std::string_view type, std::string_view doc, DataTypes dtypes) {
  return Op(type).Doc(doc).Input("X", dtypes).Output("Out");
}

void InferPart(ShapeContext& ctx) {
  ctx.Set("Out", ctx.Input("X").WithType(RealType(ctx.Input("X").dtype)));
}

void InferAsComplex(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 1, kMaxRank);
  ctx.ExpectShape("X", WithSize(x.shape, x.rank() - 1, 2));
  ctx.Set("Out", Rearranged(x, Dims(x.shape, 0, x.rank() - 1), /*keeps_rows=*/true)
                     .WithType(ComplexType(x.dtype)));
}

void Angle(Builder& b) {
  const Value x = b.In("X");
  if (IsComplex(x)) return b.Set("Out", Call("prim.atan2", {Part(x, 1), Part(x, 0)}));
  // Only NaN takes x itself, so that it is carried through.
  b.Set("Out", Where(Below(x, 0), std::numbers::pi, Where(IsNumber(x), 0, x)));
}

}  // namespace

OARLOCK_REGISTER() {
  Unary("as_real", "The real and imaginary parts, along a new last axis.", kComplexes)
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.InputOfRank("X", 0, kMaxRank - 1);
        ctx.Set("Out", x.WithShape(Concatenated(x.shape, {2})).WithType(RealType(x.dtype)));
      })
      .Gradient([](Builder& b) { b.SetGrad("X", Call("as_complex", {b.Grad("Out")})); });

  Unary("as_complex", "The complex numbers whose two parts lie along the last axis.", kParts)
      .InferShape(InferAsComplex)
      .Gradient([](Builder& b) { b.SetGrad("X", Call("as_real", {b.Grad("Out")})); });

  Unary("real", "The real part.", kComplexes)
      .InferShape(InferPart)
      .Decompose({"prim.slice"}, [](Builder& b) { b.Set("Out", Part(b.In("X"), 0)); });

  Unary("imag", "The imaginary part.", kComplexes)
      .InferShape(InferPart)
      .Decompose({"prim.slice"}, [](Builder& b) { b.Set("Out", Part(b.In("X"), 1)); });

  Unary("conj", "The complex conjugate; a real number is its own.", kNumbers)
      .InferShape(SameAs("X"))
      .Decompose({"prim.mul"}, [](Builder& b) {
        const Value x = b.In("X");
        b.Set("Out", IsComplex(x) ? Joined(Part(x, 0), Part(x, 1) * -1) : x);
      });

  Unary("angle", "The argument, in [-pi, pi]; pi for a negative real.", kFloats | kComplexes)
      .InferShape(InferPart)
      .Decompose({"prim.where"}, Angle);

  Op("complex")
      .Doc("X + iY, which broadcast.")
      .Input("X", kParts)
      .Input("Y", kParts)
      .Output("Out")
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectSameType("Y", "X");
        ctx.Set("Out", {ComplexType(ctx.Input("X").dtype),
                        BroadcastShapes(ctx.Input("X").shape, ctx.Input("Y").shape)});
      })
      .Decompose({"prim.concat"}, [](Builder& b) {
        const Shape shape = b.Output("Out").shape;
        b.Set("Out", Joined(Broadcast(b.In("X"), shape), Broadcast(b.In("Y"), shape)));
      });
}

}  // namespace oarlock
