// Matrices as products of simpler ones. The gradients are Giles's, Townsend's and Seeger's.
#include <limits>

#include "operators/functions.h"
#include "operators/matrices.h"

namespace oarlock {
namespace {

// The gradient of one triangle that stands for a Hermitian matrix, from that of the whole.
Value Folded(const Builder& b, Value grad, bool upper) {
  const Value both = grad + Adjoint(grad);
  return Where(OnDiagonal(b, both), both * 0.5, Triangle(b, both, upper));
}

// x u^-H for an upper triangle u. A singular one gives NaN, since there is no gradient there.
Value OverAdjoint(const Builder& b, Value x, Value u) {
  const Value marked = Where(Equal(u, 0), std::numeric_limits<double>::quiet_NaN(), u);
  return Adjoint(SolveTriangle(Where(OnDiagonal(b, u), marked, u), Adjoint(x), /*upper=*/true));
}

// Element (i, j) over values[j] - values[i]. Vectors of equal values may turn freely among
// themselves, so they get 0.
Value OverGaps(Value x, Value values) {
  const Value gaps = AsRow(values) - AsColumn(values);
  return Where(Equal(gaps, 0), 0, x / OneIfZero(gaps));
}

// The first `count` columns of an orthogonal matrix and their gradient. The others follow them, to
// stay orthogonal.
std::pair<Value, Value> LeadingColumns(Value q, Value grad, int64_t count) {
  const int64_t extra = q.shape().back() - count;
  if (extra == 0) return {q, grad};
  const Value leading = TakeColumns(q, 0, count);
  const Value overlap = Matmul(Adjoint(TakeColumns(grad, count, extra)), leading);
  return {leading, TakeColumns(grad, 0, count) - Matmul(TakeColumns(q, count, extra), overlap)};
}

void CholeskyGradient(Builder& b) {
  const bool upper = b.Bool("upper");
  const Value u = upper ? b.In("Out") : Adjoint(b.In("Out"));
  const Value du = Triangle(b, upper ? b.Grad("Out") : Adjoint(b.Grad("Out")), /*upper=*/true);
  const Value product = Matmul(du, Adjoint(u));
  const Value half = Where(OnDiagonal(b, u), product * 0.5, Triangle(b, product, /*upper=*/true));
  b.SetGrad("X", Folded(b, OverAdjoint(b, SolveTriangle(u, half, /*upper=*/true), u), upper));
}

void InferLu(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 2, kMaxRank);
  ctx.Set("Out", x);
  ctx.Set("Pivots", {DataType::kInt32, Batched(x.shape, {ShorterSide(x.shape)})});
  ctx.Set("Infos", {DataType::kInt32, AtLeastRankOne(BatchOf(x.shape))});
  ctx.Set("Positions", {DataType::kInt32, Batched(x.shape, {RowsOf(x.shape)})});
}

// The factors' square part is differentiated last, since what lies beside or below it is solved
// with it.
void LuGradient(Builder& b) {
  const Value lu = b.In("Out");
  const Value grad = b.Grad("Out");
  const int64_t k = ShorterSide(lu.shape());
  const auto square = [k](Value x) { return TakeRows(TakeColumns(x, 0, k), 0, k); };
  const Value u = Triangle(b, square(lu), /*upper=*/true);
  const Value l = Triangle(b, square(lu), /*upper=*/false, /*strict=*/true) + Identity(b, u);
  const auto under_l = [&](Value x) {
    return SolveTriangle(Adjoint(l), x, /*upper=*/true, /*unit=*/true);
  };
  Value dl = square(grad);
  Value du = dl;
  Value rest;
  const int64_t wider = lu.shape().back() - k;
  if (wider > 0) {
    rest = under_l(TakeColumns(grad, k, wider));
    dl = dl - Matmul(rest, Adjoint(TakeColumns(lu, k, wider)));
  } else if (const int64_t taller = RowsOf(lu.shape()) - k; taller > 0) {
    rest = OverAdjoint(b, TakeRows(grad, k, taller), u);
    du = du - Matmul(Adjoint(TakeRows(lu, k, taller)), rest);
  }
  const Value inner = Triangle(b, Matmul(Adjoint(l), dl), /*upper=*/false, /*strict=*/true) +
                      Triangle(b, Matmul(du, Adjoint(u)), /*upper=*/true);
  Value dx = OverAdjoint(b, under_l(inner), u);
  if (rest) dx = Concat({dx, rest}, lu.rank() - (wider > 0 ? 1 : 2));
  b.SetGrad("X", TakeAlong(dx, Broadcast(AsColumn(b.In("Positions")), dx.shape()), dx.rank() - 2));
}

void InferQr(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 2, kMaxRank);
  const std::string& mode = ctx.Choice("mode", {"reduced", "complete", "r"});
  const int64_t inner = mode == "complete" ? RowsOf(x.shape) : ShorterSide(x.shape);
  ctx.Set("Q", {x.dtype, mode == "r" ? Shape{0} : Batched(x.shape, {RowsOf(x.shape), inner})});
  ctx.Set("R", {x.dtype, Batched(x.shape, {inner, x.shape.back()})});
}

void QrGradient(Builder& b) {
  const Value x = b.In("X");
  const int64_t k = ShorterSide(x.shape());
  const int64_t wider = x.shape().back() - k;
  const bool has_q = b.String("mode") != "r";
  const Value whole_q = has_q ? b.In("Q") : Call("qr", {x});
  auto [q, dq] = LeadingColumns(
      whole_q, has_q ? GradOrZeros(b, "Q") : Full(b, whole_q.shape(), x.dtype(), 0), k);
  const Value r = TakeColumns(TakeRows(b.In("R"), 0, k), 0, k);
  const Value dr = Triangle(b, TakeRows(GradOrZeros(b, "R"), 0, k), /*upper=*/true);
  if (wider > 0) dq = dq + Matmul(TakeColumns(x, k, wider), Adjoint(TakeColumns(dr, k, wider)));
  const Value m = Matmul(r, Adjoint(TakeColumns(dr, 0, k))) - Matmul(Adjoint(dq), q);
  const Value mirrored =
      Triangle(b, m, /*upper=*/false) + Triangle(b, Adjoint(m), /*upper=*/true, /*strict=*/true);
  const Value dx = OverAdjoint(b, dq + Matmul(q, mirrored), r);
  b.SetGrad("X", wider > 0 ? Concat({dx, Matmul(q, TakeColumns(dr, k, wider))}, x.rank() - 1) : dx);
}

void InferSvd(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 2, kMaxRank);
  const int64_t rows = RowsOf(x.shape);
  const int64_t k = ShorterSide(x.shape);
  const bool full = ctx.Bool("full_matrices");
  ctx.Set("U", {x.dtype, Batched(x.shape, {rows, full ? rows : k})});
  ctx.Set("S", {x.dtype, Batched(x.shape, {k})});
  ctx.Set("VH", {x.dtype, Batched(x.shape, {full ? x.shape.back() : k, x.shape.back()})});
}

// What the vectors of one side add to the gradient, before the other side's multiply it.
Value SideGradient(Value whole, Value whole_grad, Value s) {
  const auto [u, du] = LeadingColumns(whole, whole_grad, s.shape().back());
  const Value turn = Matmul(Adjoint(u), du);
  // Dividing by the sum and by the difference in turn keeps squares from overflowing.
  const Value share = AsRow(s) / OneIfZero(AsRow(s) + AsColumn(s));
  const Value within = Matmul(u, OverGaps(turn - Adjoint(turn), s) * share);
  if (RowsOf(u.shape()) == u.shape().back()) return within;
  const Value beyond = du - Matmul(u, turn);
  return within + beyond / Where(Equal(beyond, 0), OneIfZero(AsRow(s)), AsRow(s));
}

void SvdGradient(Builder& b) {
  const Value s = b.In("S");
  const Value u = TakeColumns(b.In("U"), 0, s.shape().back());
  Value left = u * AsRow(GradOrZeros(b, "S"));
  if (b.Grad("U")) left = left + SideGradient(b.In("U"), b.Grad("U"), s);
  Value dx = Matmul(left, TakeRows(b.In("VH"), 0, s.shape().back()));
  if (b.Grad("VH"))
    dx = dx + Matmul(u, Adjoint(SideGradient(Adjoint(b.In("VH")), Adjoint(b.Grad("VH")), s)));
  b.SetGrad("X", dx);
}

// Takes out of an eigenvector's gradient what its scaling undoes: it has length 1, and its largest
// element is real.
Value WithoutScaling(const Builder& b, Value v, Value dv) {
  if (!IsComplex(v) || v.meta().numel() == 0) return dv;
  const int64_t axis = v.rank() - 2;
  const int64_t size = v.shape().back();
  const Value along = Sum(Conj(v) * dv, {axis});
  const Value stretch = Cast(Call("real", {along}), v.dtype());
  const Value is_largest =
      Equal(Counting(b, size, 1), ArgSort(Abs(v), axis, 1, /*descending=*/true));
  return dv - v * stretch - Where(is_largest, (along - stretch) / Where(is_largest, v, 1), 0);
}

void HermitianGradient(Builder& b) {
  const Value v = b.In("Eigenvectors");
  Value left = v * Cast(AsRow(GradOrZeros(b, "Eigenvalues")), v.dtype());
  if (const Value dv = b.Grad("Eigenvectors")) {
    const Value turn = Matmul(Adjoint(v), WithoutScaling(b, v, dv));
    left = left + Matmul(v, OverGaps(turn, Cast(b.In("Eigenvalues"), v.dtype())));
  }
  b.SetGrad("X", Folded(b, Matmul(left, Adjoint(v)), b.String("UPLO") == "U"));
}

void EigenGradient(Builder& b) {
  const Value v = b.In("Eigenvectors");
  Value inner = Where(OnDiagonal(b, v), AsRow(GradOrZeros(b, "Eigenvalues")), 0);
  if (const Value dv = b.Grad("Eigenvectors"))
    inner =
        inner + OverGaps(Matmul(Adjoint(v), WithoutScaling(b, v, dv)), Conj(b.In("Eigenvalues")));
  b.SetGrad("X", Cast(Call("solve", {Adjoint(v), Matmul(inner, Adjoint(v))}), b.In("X").dtype()));
}

OpDeclaration Hermitian(std::string_view type, std::string_view doc, unsigned vector_flags) {
  return Op(type)
      .Doc(doc)
      .Input("X", kInexact)
      .Output("Eigenvalues")
      .Output("Eigenvectors", vector_flags)
      .Attr("UPLO", "L")
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = SquareInput(ctx, "X");
        ctx.Choice("UPLO", {"L", "U"});
        ctx.Set("Eigenvalues", {RealType(x.dtype), Dims(x.shape, 0, x.rank() - 1)});
        ctx.Set("Eigenvectors", {x.dtype, x.shape});
      });
}

void InferRank(ShapeContext& ctx) {
  const TensorMeta& x =
      ctx.Bool("hermitian") ? SquareInput(ctx, "X") : ctx.InputOfRank("X", 2, kMaxRank);
  Shape shape = BatchOf(x.shape);
  if (ctx.Has("TolTensor")) shape = BroadcastShapes(shape, ctx.Input("TolTensor").shape);
  ctx.Set("Out", {DataType::kInt64, AtLeastRankOne(shape)});
}

Value RankTolerance(const Builder& b, Value sizes) {
  if (b.Has("TolTensor")) return AsColumn(Cast(b.In("TolTensor"), sizes.dtype()));
  if (!b.Bool("use_default_tol") || sizes.shape().back() == 0) return Scalar(sizes, b.Float("tol"));
  const Shape& shape = b.Input("X").shape;
  const double epsilon = sizes.dtype() == DataType::kFloat64
                             ? std::numeric_limits<double>::epsilon()
                             : std::numeric_limits<float>::epsilon();
  return Call("prim.reduce_max", {sizes}, {{"axes", Ints{sizes.rank() - 1}}}) *
         (epsilon * static_cast<double>(std::max(RowsOf(shape), shape.back())));
}

void Rank(Builder& b) {
  const Value x = b.In("X");
  const Value sizes = b.Bool("hermitian") ? Abs(Call("eigh", {x})) : CallAll("svd", {x})[1];
  const Value counts = Cast(Less(RankTolerance(b, sizes), sizes), DataType::kInt64);
  b.Set("Out", Reshape(Sum(counts, {counts.rank() - 1}), b.Output("Out").shape));
}

}  // namespace

OARLOCK_REGISTER() {
  Op("cholesky")
      .Doc("The triangle L with X = L L^H, or its adjoint. Only that triangle of X is read.")
      .Input("X", kInexact)
      .Output("Out")
      .Attr("upper", false)
      .InferShape([](ShapeContext& ctx) { ctx.Set("Out", SquareInput(ctx, "X")); })
      .Gradient(CholeskyGradient);

  Op("lu")
      .Doc(
          "L below the diagonal and U from it on, after row i was swapped with row Pivots[i]. "
          "Infos "
          "is U's first zero pivot, or 0. Both count from 1.")
      .Input("X", kInexact)
      .Output("Out")
      .Output("Pivots", kNoGrad)
      .Output("Infos", kNoGrad)
      .Output("Positions", kIntermediate | kNoGrad)
      .Attr("pivots", true)
      .InferShape(InferLu)
      .Gradient(LuGradient);

  Op("qr")
      .Doc("X = Q R, with orthonormal columns and an upper triangle. Mode \"r\" leaves Q empty.")
      .Input("X", kFloats)
      .Output("Q")
      .Output("R")
      .Attr("mode", "reduced")
      .InferShape(InferQr)
      .Gradient(QrGradient);

  Op("svd")
      .Doc("X = U diag(S) VH, with the singular values S descending.")
      .Input("X", kFloats)
      .Output("U")
      .Output("S")
      .Output("VH")
      .Attr("full_matrices", false)
      .InferShape(InferSvd)
      .Gradient(SvdGradient);

  Hermitian("eigh", "Ascending eigenvalues and their vectors, from one triangle of Hermitian X.", 0)
      .Gradient(HermitianGradient);

  Hermitian("eigvalsh", "eigh, with a gradient for the eigenvalues alone.", kNoGrad)
      .Attr("is_test", false)
      .Decompose({"eigh"}, [](Builder& b) {
        const Values results = CallAll("eigh", {b.In("X")}, {{"UPLO", b.String("UPLO")}});
        b.Set("Eigenvalues", results[0]);
        b.Set("Eigenvectors", results[1]);
      });

  Op("eig")
      .Doc("The complex eigenvalues of X, in no order, and its right eigenvectors of length 1.")
      .Input("X", kWideFloats | kComplexes)
      .Output("Eigenvalues")
      .Output("Eigenvectors")
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = SquareInput(ctx, "X");
        ctx.Set("Eigenvalues", {ComplexType(x.dtype), Dims(x.shape, 0, x.rank() - 1)});
        ctx.Set("Eigenvectors", {ComplexType(x.dtype), x.shape});
      })
      .Gradient(EigenGradient);

  Op("matrix_rank")
      .Doc("How many singular values exceed TolTensor, or `tol`, or by default their rounding.")
      .Input("X", kFloats, kNoGrad)
      .Input("TolTensor", kFloats, kOptional | kNoGrad)
      .Output("Out")
      .Attr("tol", 0.0)
      .Attr("use_default_tol", true)
      .Attr("hermitian", false)
      .InferShape(InferRank)
      .Decompose({"svd"}, Rank);
}

}  // namespace oarlock
