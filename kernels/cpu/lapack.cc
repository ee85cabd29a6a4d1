// LAPACK may never return from a matrix with NaN or infinity, so such a matrix gives NaN
// throughout.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <tuple>

#include "framework/complex.h"
#include "kernels/cpu/types.h"
#include "platform/parallel.h"

// NOLINTBEGIN(readability-identifier-naming): LAPACKE reads these names.
#define lapack_complex_float std::complex<float>
#define lapack_complex_double std::complex<double>
// NOLINTEND(readability-identifier-naming)
#include <lapacke.h>

namespace oarlock::cpu {
namespace {

template <class T>
using Real = decltype(std::abs(T{}));

template <class T>
constexpr size_t kPrefix = (std::is_floating_point_v<T> ? 0 : 2) + (sizeof(Real<T>) == 8 ? 1 : 0);

// Calls the one of these routines that takes T, and returns its status. A negative one means that
// it met NaN.
template <class T, class Routines, class... Arguments>
int Lapack(const Routines& routines, Arguments... arguments) {
  const int status = std::get<kPrefix<T>>(routines)(LAPACK_ROW_MAJOR, arguments...);
  OARLOCK_CHECK_AS(kMemory,
                   status != LAPACK_WORK_MEMORY_ERROR && status != LAPACK_TRANSPOSE_MEMORY_ERROR,
                   "LAPACK could not allocate its workspace");
  return status;
}

#define OARLOCK_ROUTINES(name) \
  std::make_tuple(LAPACKE_s##name, LAPACKE_d##name, LAPACKE_c##name, LAPACKE_z##name)

template <class T>
bool AllFinite(std::span<T> values) {
  return std::all_of(values.begin(), values.end(), [](T value) {
    return std::isfinite(std::real(value)) && std::isfinite(std::imag(value));
  });
}

template <class... Ts>
void FillWithNaN(std::span<Ts>... results) {
  (std::fill(results.begin(), results.end(), std::numeric_limits<Real<Ts>>::quiet_NaN()), ...);
}

// One matrix of input X, as a copy that LAPACK may overwrite, and its share of the outputs.
template <class T>
struct Problem {
  const KernelContext& ctx;
  int64_t index;
  int64_t count;
  int rows;
  int columns;
  std::span<T> a;

  template <class U = T>
  std::span<U> Out(std::string_view slot) const {
    const int64_t size = ctx.Output(slot).numel() / count;
    return {ctx.Out<U>(slot) + index * size, static_cast<size_t>(size)};
  }

  T& At(int64_t row, int64_t column) const { return a[row * columns + column]; }

  void KeepTriangle(bool upper) const {
    for (int row = 0; row < rows; ++row) {
      const int diagonal = std::min(row, columns);
      for (int column = upper ? 0 : diagonal + 1; column < (upper ? diagonal : columns); ++column)
        At(row, column) = 0;
    }
  }

  void CopyTo(std::span<T> out) const { std::copy(a.begin(), a.end(), out.begin()); }

  void CheckConverged(int status) const {
    OARLOCK_CHECK(status <= 0, "the iteration did not converge for matrix ", index, " of input X");
  }
};

// Which element of `batch` broadcasts to element `index` of `whole`.
int64_t SourceOf(int64_t index, const Shape& whole, const Shape& batch) {
  int64_t source = 0;
  int64_t stride = 1;
  for (auto size = batch.rbegin(), full = whole.rbegin(); size != batch.rend(); ++size, ++full) {
    source += index % *size * stride;
    index /= *full;
    stride *= *size;
  }
  return source;
}

int Narrowed(int64_t size) {
  OARLOCK_CHECK(size <= std::numeric_limits<int>::max(),
                "LAPACK takes fewer than 2^31 elements in a matrix, but got ", size);
  return static_cast<int>(size);
}

// Solves each matrix of X, broadcast to `batch`.
template <class T, class Solver>
void ForEachMatrix(const KernelContext& ctx, const Shape& batch, const Solver& solver) {
  const TensorMeta& x = ctx.Input("X");
  const Shape own = Dims(x.shape, 0, x.rank() - 2);
  const int rows = Narrowed(x.shape[x.rank() - 2]);
  const int columns = Narrowed(x.shape.back());
  const int64_t size = Narrowed(int64_t{rows} * columns);
  const int64_t count = Numel(batch);
  ParallelFor(count, GrainFor(size * std::min(rows, columns)), [&](int64_t begin, int64_t end) {
    std::vector<T> copy(size);
    for (int64_t i = begin; i < end; ++i) {
      std::copy_n(ctx.In<T>("X") + SourceOf(i, batch, own) * size, size, copy.begin());
      solver(Problem<T>{ctx, i, count, rows, columns, copy});
    }
  });
}

template <class T, void (*Solver)(const Problem<T>&)>
void Factorize(const KernelContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  ForEachMatrix<T>(ctx, Dims(x.shape, 0, x.rank() - 2), Solver);
}

// `Solver` turns the right side, of `width` columns, into the solution.
template <class T, int (*Solver)(const Problem<T>&, std::span<T> side, int width)>
void SolveAll(const KernelContext& ctx) {
  const TensorMeta& out = ctx.Output("Out");
  const TensorMeta& y = ctx.Input("Y");
  // A solution of less rank than both inputs would give it is one of vectors.
  const int64_t axes = y.rank() == 1 || out.rank() < ctx.Input("X").rank() ? 1 : 2;
  const Shape batch = Dims(out.shape, 0, out.rank() - axes);
  const Shape own = Dims(y.shape, 0, y.rank() - axes);
  ForEachMatrix<T>(ctx, batch, [&](const Problem<T>& p) {
    const std::span<T> side = p.Out("Out");
    const int64_t size = Narrowed(std::ssize(side));
    std::copy_n(ctx.In<T>("Y") + SourceOf(p.index, batch, own) * size, size, side.begin());
    const int status = Solver(p, side, Narrowed(size / p.rows));
    OARLOCK_CHECK(status <= 0, "the matrices must be invertible, but matrix ", p.index,
                  " is singular: its pivot ", status - 1, " is 0");
  });
}

template <class T>
int General(const Problem<T>& p, std::span<T> side, int width) {
  if (!AllFinite(p.a)) {
    FillWithNaN(side);
    return 0;
  }
  std::vector<int> pivots(p.rows);
  return Lapack<T>(OARLOCK_ROUTINES(gesv_work), p.rows, width, p.a.data(), p.rows, pivots.data(),
                   side.data(), width);
}

// BLAS's kernels differ among processors and dtypes in where an infinity becomes NaN.
template <class T>
int Substitute(const Problem<T>& p, std::span<T> side, int64_t width) {
  const bool transposes = p.ctx.Bool("transpose");
  const bool has_diagonal = !p.ctx.Bool("unitriangular");
  const bool is_backwards = p.ctx.Bool("upper") != transposes;
  const auto at = [&](int step) { return is_backwards ? p.rows - 1 - step : step; };
  for (int step = 0; step < p.rows; ++step) {
    const int row = at(step);
    if (has_diagonal && p.At(row, row) == T{}) return row + 1;
    for (int64_t column = 0; column < width; ++column) {
      T& value = side[row * width + column];
      for (int earlier = 0; earlier < step; ++earlier) {
        const int k = at(earlier);
        value -= (transposes ? p.At(k, row) : p.At(row, k)) * side[k * width + column];
      }
      if (has_diagonal) value /= p.At(row, row);
    }
  }
  return 0;
}

template <class T>
int Triangular(const Problem<T>& p, std::span<T> side, int width) {
  if (!AllFinite(p.a) || !AllFinite(side)) return Substitute(p, side, width);
  return Lapack<T>(OARLOCK_ROUTINES(trtrs_work), p.ctx.Bool("upper") ? 'U' : 'L',
                   p.ctx.Bool("transpose") ? 'T' : 'N', p.ctx.Bool("unitriangular") ? 'U' : 'N',
                   p.rows, width, p.a.data(), p.rows, side.data(), width);
}

template <class T>
void Cholesky(const Problem<T>& p) {
  const bool upper = p.ctx.Bool("upper");
  p.KeepTriangle(upper);
  if (!AllFinite(p.a)) return FillWithNaN(p.Out("Out"));
  const int status =
      Lapack<T>(OARLOCK_ROUTINES(potrf_work), upper ? 'U' : 'L', p.rows, p.a.data(), p.rows);
  OARLOCK_CHECK(status == 0, "input X must be positive definite, but in matrix ", p.index,
                " the leading minor of order ", status, " is not");
  p.CopyTo(p.Out("Out"));
}

// LAPACK has no LU without pivoting.
template <class T>
int Eliminate(const Problem<T>& p) {
  int first_zero = 0;
  for (int k = 0; k < std::min(p.rows, p.columns); ++k) {
    if (first_zero == 0 && p.At(k, k) == T{}) first_zero = k + 1;
    for (int row = k + 1; row < p.rows; ++row) {
      if (p.At(row, k) != T{}) p.At(row, k) /= p.At(k, k);
      const T factor = p.At(row, k);
      for (int column = k + 1; column < p.columns; ++column)
        p.At(row, column) -= factor * p.At(k, column);
    }
  }
  return first_zero;
}

template <class T>
void Lu(const Problem<T>& p) {
  const auto pivots = p.template Out<int>("Pivots");
  int& info = p.template Out<int>("Infos")[0] = 0;
  std::iota(pivots.begin(), pivots.end(), 1);
  if (!AllFinite(p.a)) {
    FillWithNaN(p.a);
  } else if (!p.a.empty()) {
    info = p.ctx.Bool("pivots") ? Lapack<T>(OARLOCK_ROUTINES(getrf_work), p.rows, p.columns,
                                            p.a.data(), p.columns, pivots.data())
                                : Eliminate(p);
  }
  p.CopyTo(p.Out("Out"));
  if (!p.ctx.HasOutput("Positions")) return;
  // Undoing the swaps tells where each row of X went.
  const auto positions = p.template Out<int>("Positions");
  std::iota(positions.begin(), positions.end(), 0);
  for (auto k = std::ssize(pivots) - 1; k >= 0; --k) {
    pivots[k] = std::clamp(pivots[k], 1, p.rows);
    std::swap(positions[k], positions[pivots[k] - 1]);
  }
}

template <class T>
void SetIdentity(std::span<T> matrix, size_t size) {
  for (size_t i = 0; i < matrix.size(); ++i) matrix[i] = i % (size + 1) == 0 ? 1 : 0;
}

template <class T>
void Qr(const Problem<T>& p) {
  const std::span<T> q = p.Out("Q");
  const std::span<T> r = p.Out("R");
  if (p.a.empty()) return SetIdentity(q, p.rows);
  const int k = std::min(p.rows, p.columns);
  const int width = Narrowed(std::ssize(q)) / p.rows;
  std::vector<T> scales(k);
  if (!AllFinite(p.a)) return FillWithNaN(q, r);
  Lapack<T>(OARLOCK_ROUTINES(geqrf), p.rows, p.columns, p.a.data(), p.columns, scales.data());
  if (!q.empty()) {
    std::fill(q.begin(), q.end(), 0);
    for (int64_t row = 0; row < p.rows; ++row) std::copy_n(&p.At(row, 0), k, &q[row * width]);
    if (Lapack<T>(std::make_tuple(LAPACKE_sorgqr, LAPACKE_dorgqr), p.rows, width, k, q.data(),
                  width, scales.data()) < 0)
      FillWithNaN(q);
  }
  p.KeepTriangle(/*upper=*/true);
  std::copy_n(p.a.begin(), r.size(), r.begin());
}

// Makes a vector's largest element real and positive, since LAPACK's choice may change with the
// rounding. Returns the factor that did so.
template <class T>
T Orient(T* vector, int64_t size, int64_t step) {
  T* largest = vector;
  for (int64_t i = 1; i < size; ++i) {
    if (std::abs(vector[i * step]) > std::abs(*largest)) largest = vector + i * step;
  }
  const Real<T> magnitude = std::abs(*largest);
  const T factor = magnitude / *largest;
  for (int64_t i = 0; i < size; ++i) vector[i * step] *= factor;
  *largest = magnitude;
  return factor;
}

template <class T>
void Svd(const Problem<T>& p) {
  const std::span<T> u = p.Out("U");
  const std::span<T> s = p.Out("S");
  const std::span<T> vh = p.Out("VH");
  if (p.a.empty()) {
    SetIdentity(u, p.rows);
    return SetIdentity(vh, p.columns);
  }
  if (!AllFinite(p.a)) return FillWithNaN(u, s, vh);
  const int left = Narrowed(std::ssize(u)) / p.rows;
  const int right = Narrowed(std::ssize(vh)) / p.columns;
  p.CheckConverged(Lapack<T>(OARLOCK_ROUTINES(gesdd), p.ctx.Bool("full_matrices") ? 'A' : 'S',
                             p.rows, p.columns, p.a.data(), p.columns, s.data(), u.data(), left,
                             vh.data(), p.columns));
  for (int64_t k = 0; k < left; ++k) {
    const T sign = Orient(&u[k], p.rows, left);
    if (k >= right) continue;
    for (T& element : vh.subspan(k * p.columns, p.columns)) element *= sign;
  }
  for (int64_t k = left; k < right; ++k) Orient(&vh[k * p.columns], p.columns, 1);
}

template <class T>
void Hermitian(const Problem<T>& p) {
  const auto values = p.template Out<Real<T>>("Eigenvalues");
  const char triangle = p.ctx.String("UPLO")[0];
  p.KeepTriangle(triangle == 'U');
  if (!AllFinite(p.a)) return FillWithNaN(values, p.Out("Eigenvectors"));
  p.CheckConverged(
      Lapack<T>(std::make_tuple(LAPACKE_ssyevd, LAPACKE_dsyevd, LAPACKE_cheevd, LAPACKE_zheevd),
                'V', triangle, p.rows, p.a.data(), p.rows, values.data()));
  for (int k = 0; k < p.rows; ++k) Orient(&p.a[k], p.rows, p.rows);
  p.CopyTo(p.Out("Eigenvectors"));
}

// In double precision, since the order of the eigenvalues changes with the rounding.
template <class T>
void Eigen(const Problem<T>& p) {
  using Complex = std::complex<Real<T>>;
  using Wide = std::conditional_t<std::is_same_v<T, Complex>, Complex128, double>;
  const auto values = p.template Out<Complex>("Eigenvalues");
  const auto vectors = p.template Out<Complex>("Eigenvectors");
  if (!AllFinite(p.a)) return FillWithNaN(values, vectors);
  const int n = p.rows;
  std::vector<Wide> a(p.a.begin(), p.a.end());
  std::vector<Wide> packed(a.size());
  std::vector<Wide> spectrum(n);
  const auto solve = [&](auto... imaginary) {
    p.CheckConverged(Lapack<Wide>(OARLOCK_ROUTINES(geev), 'N', 'V', n, a.data(), n, spectrum.data(),
                                  imaginary..., nullptr, n, packed.data(), n));
    std::copy(spectrum.begin(), spectrum.end(), values.begin());
    std::copy(packed.begin(), packed.end(), vectors.begin());
  };
  if constexpr (std::is_same_v<T, Complex>) {
    solve();
  } else {
    std::vector<double> imaginary(n);
    solve(imaginary.data());
    for (int k = 0; k < n; ++k) values[k].imag(static_cast<T>(imaginary[k]));
    // A conjugate pair shares two columns: the real part, then the imaginary part of the first.
    for (size_t i = 0; i < packed.size(); ++i) {
      if (imaginary[i % n] > 0) vectors[i].imag(static_cast<T>(packed[i + 1]));
      if (imaginary[i % n] < 0) vectors[i] = std::conj(vectors[i - 1]);
    }
  }
  for (int k = 0; k < n; ++k) Orient(&vectors[k], n, n);
}

}  // namespace

OARLOCK_REGISTER() {
  using All = Types<float, double, Complex64, Complex128>;
  All::Register("solve", "lapack", []<class T>(T) { return &SolveAll<T, General<T>>; });
  All::Register("triangular_solve", "lapack",
                []<class T>(T) { return &SolveAll<T, Triangular<T>>; });
  All::Register("cholesky", "lapack", []<class T>(T) { return &Factorize<T, Cholesky<T>>; });
  All::Register("lu", "lapack", []<class T>(T) { return &Factorize<T, Lu<T>>; });
  All::Register("eigh", "lapack", []<class T>(T) { return &Factorize<T, Hermitian<T>>; });
  All::Register("eig", "lapack", []<class T>(T) { return &Factorize<T, Eigen<T>>; });
  FloatTypes::Register("qr", "lapack", []<class T>(T) { return &Factorize<T, Qr<T>>; });
  FloatTypes::Register("svd", "lapack", []<class T>(T) { return &Factorize<T, Svd<T>>; });
}

}  // namespace oarlock::cpu
