// Elementwise primitives of several operands, reductions and the matrix product.
#include "operators/complex.h"
#include "operators/declare.h"
#include "operators/functions.h"

namespace oarlock {
namespace {

// The gradients of X and Y at the result's shape. An absent one is zero.
using Partials = std::pair<Value, Value> (*)(Value x, Value y, Value out, Value grad);

OpDeclaration Binary(std::string_view type, std::string_view doc, DataTypes dtypes,
                     bool gives_bool) {
  return Op(type)
      .Doc(doc)
      .Input("X", dtypes)
      .Input("Y", dtypes)
      .Output("Out")
      .InPlace("X", "Out")
      .InPlace("Y", "Out")
      .InferShape([gives_bool](ShapeContext& ctx) {
        ctx.ExpectSameType("Y", "X");
        ctx.Set("Out", {gives_bool ? DataType::kBool : ctx.Input("X").dtype,
                        BroadcastShapes(ctx.Input("X").shape, ctx.Input("Y").shape)});
      });
}

void Arithmetic(std::string_view type, std::string_view doc, DataTypes dtypes, Partials partials) {
  Binary(type, doc, dtypes, false).Gradient([partials](Builder& b) {
    const auto [dx, dy] = partials(b.In("X"), b.In("Y"), b.In("Out"), b.Grad("Out"));
    if (dx) b.SetGrad("X", SumTo(dx, b.In("X").shape()));
    if (dy) b.SetGrad("Y", SumTo(dy, b.In("Y").shape()));
  });
}

std::pair<Value, Value> Route(Value to_x, Value grad) {
  return {Where(to_x, grad, 0), Where(to_x, 0, grad)};
}

std::pair<Value, Value> PowPartials(Value x, Value y, Value out, Value grad) {
  // The guards keep 0 * inf out of x^0 and 0^y.
  const Value slope = y * Call("prim.pow", {x, Where(Equal(y, 0), 1, y) - 1});
  return {grad * slope, grad * out * Log(Where(Equal(x, 0), 1, x))};
}

std::pair<Value, Value> Atan2Partials(Value x, Value y, Value /*out*/, Value grad) {
  // In units of the larger, the squares neither overflow nor vanish. The origin's gradient is 0.
  const Value unit = OneIfZero(Max(Abs(x), Abs(y)));
  const Value u = x / unit;
  const Value v = y / unit;
  const Value rate = grad / (OneIfZero(u * u + v * v) * unit);
  return {rate * v, -(rate * u)};
}

OpDeclaration Reduction(std::string_view type, std::string_view doc, DataTypes dtypes) {
  return Op(type)
      .Doc(doc)
      .Input("X", dtypes)
      .Output("Out")
      .RequiredAttr("axes", AttrType::kInts)
      .InferShape([](ShapeContext& ctx) {
        Shape shape = ctx.Input("X").shape;
        for (const int64_t axis : NormalizeAxes(ctx.IntList("axes"), std::ssize(shape), "axes")) {
          shape[axis] = 1;
        }
        ctx.Set("Out", {ctx.Input("X").dtype, shape});
      });
}

void ShareAmongTies(Builder& b) {
  const Value hit = Cast(Equal(b.In("X"), b.In("Out")), b.In("X").dtype());
  b.SetGrad("X", hit * (b.Grad("Out") / Sum(hit, b.IntList("axes"))));
}

// The product of the other elements, which Out / X is only where none is zero.
void ProductGradient(Builder& b) {
  const Value x = Conj(b.In("X"));
  const Value is_zero = Equal(x, 0);
  const Value zeros = Cast(is_zero, x.dtype());
  const Value nonzero = Where(is_zero, 1, x);
  const Value others = Call("prim.reduce_prod", {nonzero}, {{"axes", b.IntList("axes")}}) / nonzero;
  const Value other_zeros = Sum(zeros, b.IntList("axes")) - zeros;
  // A single other zero stays a factor, since the second derivative needs its slope.
  const Value vanishing = Where(is_zero, x, 0);
  const Value factor =
      Where(Equal(other_zeros, 1), Sum(vanishing, b.IntList("axes")) - vanishing, 0);
  b.SetGrad("X", b.Grad("Out") * others * Where(Equal(other_zeros, 0), 1, factor));
}

void InferMatmul(ShapeContext& ctx) {
  const Shape& x = ctx.InputOfRank("X", 2, kMaxRank).shape;
  const auto rank = std::ssize(x);
  const Shape& y = ctx.InputOfRank("Y", rank, rank).shape;
  ctx.ExpectSameType("Y", "X");
  ctx.ExpectSameType("Bias", "X");
  ctx.ExpectNumel("Bias", y.back());
  OARLOCK_CHECK(MayEqual(x.back(), y[rank - 2]), "cannot multiply ", x, " by ", y);
  const Shape batch = BroadcastShapes(Dims(x, 0, rank - 2), Dims(y, 0, rank - 2));
  ctx.Set("Out", {ctx.Input("X").dtype, Concatenated(batch, {x[rank - 2], y.back()})});
}

void MatmulGradient(Builder& b) {
  const Value grad = b.Grad("Out");
  b.SetGrad("X", SumTo(Matmul(grad, SwapLastAxes(Conj(b.In("Y")))), b.In("X").shape()));
  b.SetGrad("Y", SumTo(Matmul(SwapLastAxes(Conj(b.In("X"))), grad), b.In("Y").shape()));
  if (const Value bias = b.In("Bias")) {
    b.SetGrad("Bias", Reshape(SumTo(grad, {grad.shape().back()}), bias.shape()));
  }
}

}  // namespace

OARLOCK_REGISTER() {
  using V = Value;
  Arithmetic("prim.add", "X + Y.", kNumbers, [](V, V, V, V g) { return std::pair(g, g); });
  Arithmetic("prim.sub", "X - Y.", kNumbers, [](V, V, V, V g) { return std::pair(g, -g); });
  Arithmetic("prim.mul", "X * Y.", kNumbers,
             [](V x, V y, V, V g) { return std::pair(g * Conj(y), g * Conj(x)); });
  Arithmetic("prim.div", "X / Y; integers round towards zero.", kNumbers,
             [](V, V y, V out, V g) { return std::pair(g / Conj(y), -(g / Conj(y) * Conj(out))); });
  Arithmetic("prim.floordiv", "X / Y, rounded down.", kReals,
             [](V, V, V, V) { return std::pair(V{}, V{}); });
  Arithmetic("prim.mod", "The remainder of X / Y, with the sign of Y.", kReals,
             [](V x, V y, V, V g) { return std::pair(g, -(g * Call("prim.floordiv", {x, y}))); });
  Arithmetic("prim.pow", "X to the power of Y.", kReals, PowPartials);
  Arithmetic("prim.max", "The larger; NaN if either is. A tie's gradient goes to Y.", kReals,
             [](V x, V y, V, V g) { return Route(Less(y, x), g); });
  Arithmetic("prim.min", "The smaller; NaN if either is. A tie's gradient goes to Y.", kReals,
             [](V x, V y, V, V g) { return Route(Less(x, y), g); });
  Arithmetic("prim.atan2", "The angle of the point (Y, X), in [-pi, pi].", kFloats, Atan2Partials);

  Binary("prim.bitwise_and", "X & Y.", kIntegers | kBools, false).NotDifferentiable();
  Binary("prim.bitwise_or", "X | Y.", kIntegers | kBools, false).NotDifferentiable();
  Binary("prim.bitwise_xor", "X ^ Y.", kIntegers | kBools, false).NotDifferentiable();

  const DataTypes ordered = kReals | kBools;
  Binary("prim.equal", "X == Y.", kAnyType, true).NotDifferentiable();
  Binary("prim.less", "X < Y.", ordered, true).NotDifferentiable();
  Binary("prim.less_equal", "X <= Y.", ordered, true).NotDifferentiable();

  Op("prim.where")
      .Doc("X where Condition holds, else Y.")
      .Input("X")
      .Input("Y")
      .Input("Condition", kBools, kNoGrad)
      .Output("Out")
      .MovesData()
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectSameType("Y", "X");
        const Shape both = BroadcastShapes(ctx.Input("X").shape, ctx.Input("Y").shape);
        ctx.Set("Out", {ctx.Input("X").dtype, BroadcastShapes(both, ctx.Input("Condition").shape)});
      })
      .Gradient([](Builder& b) {
        const auto [dx, dy] = Route(b.In("Condition"), b.Grad("Out"));
        b.SetGrad("X", SumTo(dx, b.In("X").shape()));
        b.SetGrad("Y", SumTo(dy, b.In("Y").shape()));
      });

  Reduction("prim.reduce_sum", "The sum over `axes`, which stay with size 1.", kAnyType)
      .Gradient([](Builder& b) { b.SetGrad("X", Broadcast(b.Grad("Out"), b.In("X").shape())); });
  Reduction("prim.reduce_prod", "The product over `axes`.", kAnyType).Gradient(ProductGradient);
  Reduction("prim.reduce_max", "The maximum over `axes`; NaN wins.", kReals)
      .Gradient(ShareAmongTies);
  Reduction("prim.reduce_min", "The minimum over `axes`; NaN wins.", kReals)
      .Gradient(ShareAmongTies);

  Op("prim.matmul")
      .Doc(
          "Matrix products over the last two axes, plus Bias along the last. The others broadcast.")
      .Input("X", kNumbers)
      .Input("Y", kNumbers)
      .Input("Bias", kNumbers, kOptional)
      .Output("Out")
      .InferShape(InferMatmul)
      .Gradient(MatmulGradient);
}

}  // namespace oarlock
