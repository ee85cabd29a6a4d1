// Solving linear systems, and the inverses, powers and determinants of matrices.
#include <limits>

#include "operators/functions.h"
#include "operators/matrices.h"

namespace oarlock {
namespace {

Shape SolutionShape(const ShapeContext& ctx, std::string_view matrix, std::string_view side,
                    const Shape& columns) {
  const Shape& a = SquareInput(ctx, matrix).shape;
  ctx.ExpectSameType(side, matrix);
  OARLOCK_CHECK(MayEqual(a.back(), RowsOf(columns)), "input ", side, " must have the ", a.back(),
                " rows of ", matrix, ", but got ", ctx.Input(side));
  return Concatenated(BroadcastShapes(BatchOf(a), BatchOf(columns)),
                      {RowsOf(columns), columns.back()});
}

ShapeRule Solves(const char* matrix, const char* side) {
  return [=](ShapeContext& ctx) {
    const TensorMeta& y = ctx.InputOfRank(side, 2, kMaxRank);
    ctx.Set("Out", {y.dtype, SolutionShape(ctx, matrix, side, y.shape)});
  };
}

// Y holds vectors if it is one, or if its shape is X's without the last axis.
bool HasVectors(const OpContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  const TensorMeta& y = ctx.Input("Y");
  return y.rank() == 1 || MayEqual(y.shape, Dims(x.shape, 0, x.rank() - 1));
}

void InferSolve(ShapeContext& ctx) {
  SquareInput(ctx, "X");
  const TensorMeta& y = ctx.InputOfRank("Y", 1, kMaxRank);
  if (!HasVectors(ctx)) return Solves("X", "Y")(ctx);
  Shape shape = SolutionShape(ctx, "X", "Y", Concatenated(y.shape, {1}));
  shape.pop_back();
  ctx.Set("Out", {y.dtype, shape});
}

void SolveGradient(Builder& b) {
  const auto columns = [&](Value x) { return HasVectors(b) ? AsColumn(x) : x; };
  const Value arrived = columns(b.Grad("Out"));
  const Value x = b.In("X");
  // With equal ranks, the right side cannot be taken for vectors.
  const Shape raised = Concatenated(Shape(arrived.rank() - x.rank(), 1), x.shape());
  const Value dy = Call("solve", {Reshape(Adjoint(x), raised), arrived});
  b.SetGrad("X", -SumTo(Matmul(dy, Adjoint(columns(b.In("Out")))), x.shape()));
  b.SetGrad("Y", Reshape(SumTo(dy, columns(b.In("Y")).shape()), b.In("Y").shape()));
}

void TriangularGradient(Builder& b) {
  const bool upper = b.Bool("upper");
  const bool unit = b.Bool("unitriangular");
  const bool transposed = b.Bool("transpose");
  const Value dy = Call("triangular_solve", {Conj(b.In("X")), b.Grad("Out")},
                        {{"upper", upper}, {"transpose", !transposed}, {"unitriangular", unit}});
  const Value dx = -SumTo(Matmul(dy, Adjoint(b.In("Out"))), b.In("X").shape());
  b.SetGrad("X", Triangle(b, transposed ? SwapLastAxes(dx) : dx, upper, unit));
  b.SetGrad("Y", SumTo(dy, b.In("Y").shape()));
}

void CholeskySolve(Builder& b) {
  const Value lower = b.Bool("upper") ? Adjoint(b.In("Y")) : b.In("Y");
  const Value halfway = SolveTriangle(lower, b.In("X"), /*upper=*/false);
  b.Set("Out", SolveTriangle(Adjoint(lower), halfway, /*upper=*/true));
}

Value Inverse(Value x) { return Call("inverse", {x}); }

void MatrixPower(Builder& b) {
  const int64_t n = b.Int("n");
  Value square = n < 0 ? Inverse(b.In("X")) : b.In("X");
  Value product;
  for (int64_t bits = n; bits != 0; bits /= 2) {
    if (bits % 2 != 0) product = product ? Matmul(product, square) : square;
    if (bits / 2 != 0) square = Matmul(square, square);
  }
  b.Set("Out", product ? product : Broadcast(Identity(b, square), square.shape()));
}

Value Product(Value x) { return Call("prim.reduce_prod", {x}, {{"axes", Ints{x.rank() - 1}}}); }

// Rows whose products are the determinants: U's diagonal, negated wherever rows were swapped.
Value Factors(const Builder& b, Value x) {
  const Values lu = CallAll("lu", {x});
  const Value diagonal = DiagonalRow(b, lu[0]);
  const Value stayed =
      Equal(Cast(AsRow(lu[1]), DataType::kInt64), Counting(b, x.shape().back()) + 1);
  return Where(stayed, diagonal, -diagonal);
}

Value IsSingular(Value x) {
  return Above(Reshape(CallAll("lu", {x})[2], Batched(x.shape(), {1, 1})), 0);
}

// The transposed inverses, with the identity in place of a singular matrix.
Value InverseTransposed(const Builder& b, Value x) {
  return SwapLastAxes(Inverse(Where(IsSingular(x), Identity(b, x), x)));
}

// The cofactors by singular values, which needs no inverse.
Value Cofactors(const Builder& b, Value x) {
  const Values svd = CallAll("svd", {x});
  const Value others = SwapLastAxes(Product(Where(OnDiagonal(b, x), 1, AsRow(svd[1]))));
  return Matmul(svd[0] * others, svd[2]) * Product(Factors(b, Matmul(svd[0], svd[2])));
}

void DeterminantGradient(Builder& b) {
  const Value x = b.In("Input");
  const Value singular = IsSingular(x);
  const Value regular = InverseTransposed(b, x) * Product(Factors(b, x));
  const Value slope = Where(singular, Cofactors(b, Where(singular, x, Identity(b, x))), regular);
  b.SetGrad("Input", slope * Reshape(b.Grad("Out"), singular.shape()));
}

void SignAndLogarithm(Builder& b) {
  const Value factors = Factors(b, b.In("Input"));
  const Value sign = Product(Where(Above(factors, 0), 1, Where(Below(factors, 0), -1, factors)));
  const Value logarithm = Sum(Log(Abs(factors)), {factors.rank() - 1});
  b.Set("Out", Reshape(Concat({Flat(sign), Flat(logarithm)}, 0), b.Output("Out").shape));
}

void LogarithmGradient(Builder& b) {
  const Value x = b.In("Input");
  const Value singular = IsSingular(x);
  const Value arrived = Reshape(SliceAxis(b.Grad("Out"), 0, 1, 1), singular.shape());
  b.SetGrad("Input", arrived * Where(singular, std::numeric_limits<double>::quiet_NaN(),
                                     InverseTransposed(b, x)));
}

OpDeclaration System(std::string_view type, std::string_view doc) {
  return Op(type).Doc(doc).Input("X", kInexact).Input("Y", kInexact).Output("Out");
}

OpDeclaration Determinant(std::string_view type, std::string_view doc, const Shape& leading) {
  return Op(type)
      .Doc(doc)
      .Input("Input", kFloats)
      .Output("Out")
      .InferShape([leading](ShapeContext& ctx) {
        const TensorMeta& x = SquareInput(ctx, "Input");
        ctx.Set("Out", {x.dtype, Concatenated(leading, AtLeastRankOne(BatchOf(x.shape)))});
      });
}

}  // namespace

OARLOCK_REGISTER() {
  System("solve", "X^-1 Y, for matrices or vectors Y. The batches broadcast.")
      .InferShape(InferSolve)
      .Gradient(SolveGradient);

  System("triangular_solve", "X^-1 Y, reading one triangle of X. The batches broadcast.")
      .Attr("upper", true)
      .Attr("transpose", false)
      .Attr("unitriangular", false)
      .InferShape(Solves("X", "Y"))
      .Gradient(TriangularGradient);

  System("cholesky_solve", "A^-1 X, where Y is the Cholesky factor of A. The batches broadcast.")
      .Attr("upper", false)
      .InferShape(Solves("Y", "X"))
      .Decompose({"triangular_solve"}, CholeskySolve);

  Op("inverse")
      .Doc("The inverse of each matrix.")
      .Input("Input", kInexact)
      .Output("Output")
      .InferShape([](ShapeContext& ctx) { ctx.Set("Output", SquareInput(ctx, "Input")); })
      .Decompose({"solve"},
                 [](Builder& b) {
                   const Value x = b.In("Input");
                   b.Set("Output", Call("solve", {x, Broadcast(Identity(b, x), x.shape())}));
                 })
      .Gradient([](Builder& b) {
        const Value adjoint = Adjoint(b.In("Output"));
        b.SetGrad("Input", -Matmul(Matmul(adjoint, b.Grad("Output")), adjoint));
      });

  Op("matrix_power")
      .Doc("Each matrix to the power of n, which may be negative.")
      .Input("X", kInexact)
      .Output("Out")
      .RequiredAttr("n", AttrType::kInt)
      .InferShape([](ShapeContext& ctx) { ctx.Set("Out", SquareInput(ctx, "X")); })
      .Decompose({"prim.matmul", "solve"}, MatrixPower);

  Determinant("determinant", "The determinant of each matrix.", {})
      .Decompose({"lu"},
                 [](Builder& b) {
                   b.Set("Out", Reshape(Product(Factors(b, b.In("Input"))), b.Output("Out").shape));
                 })
      .Gradient(DeterminantGradient);

  Determinant("slogdeterminant",
              "The determinants' signs, stacked on the logarithms of their magnitudes.", {2})
      .Decompose({"lu"}, SignAndLogarithm)
      .Gradient(LogarithmGradient);
}

}  // namespace oarlock
