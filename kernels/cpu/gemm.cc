#include "kernels/cpu/gemm.h"

#include <cblas.h>

#include <algorithm>
#include <limits>

#include "framework/complex.h"
#include "platform/parallel.h"

namespace oarlock::cpu {
namespace {

template <class T>
struct BlasOperand {
  explicit BlasOperand(const MatrixView<T>& m) : data(m.data) {
    const bool by_rows = m.columns == 1 || m.column_step == 1;
    const int64_t lines = by_rows ? m.rows : m.columns;
    const int64_t length = by_rows ? m.columns : m.rows;
    transposed = by_rows ? CblasNoTrans : CblasTrans;
    // BLAS checks the step even where there is one line.
    step = static_cast<blasint>(lines == 1 ? length : by_rows ? m.row_step : m.column_step);
  }

  const T* data;
  CBLAS_TRANSPOSE transposed;
  blasint step;
};

template <class T>
bool FitsBlas(const MatrixView<T>& m) {
  return std::max({m.rows, m.columns, m.row_step, m.column_step}) <=
         std::numeric_limits<blasint>::max();
}

template <class T>
void BlasGemm(const MatrixView<T>& left, const MatrixView<T>& right, T* product, bool accumulate) {
  const BlasOperand<T> a(left);
  const BlasOperand<T> b(right);
  const auto m = static_cast<blasint>(left.rows);
  const auto n = static_cast<blasint>(right.columns);
  const auto k = static_cast<blasint>(left.columns);
  const auto call = [&](auto gemm, auto alpha, auto beta) {
    gemm(CblasRowMajor, a.transposed, b.transposed, m, n, k, alpha, a.data, a.step, b.data, b.step,
         beta, product, n);
  };
  const T one(1);
  const T beta(accumulate ? 1 : 0);
  if constexpr (std::is_same_v<T, float>) call(cblas_sgemm, one, beta);
  if constexpr (std::is_same_v<T, double>) call(cblas_dgemm, one, beta);
  if constexpr (std::is_same_v<T, Complex64>) call(cblas_cgemm, &one, &beta);
  if constexpr (std::is_same_v<T, Complex128>) call(cblas_zgemm, &one, &beta);
}

}  // namespace

template <class T>
void Gemm(const MatrixView<T>& a, const MatrixView<T>& b, T* product, bool accumulate) {
  if (a.rows == 0 || b.columns == 0) return;
  if constexpr (std::is_same_v<T, int64_t> || std::is_same_v<T, uint64_t>) {
    const auto words = [](const MatrixView<T>& m) {
      return MatrixView<uint64_t>{reinterpret_cast<const uint64_t*>(m.data), m.rows, m.columns,
                                  m.row_step, m.column_step};
    };
    if (!accumulate) std::fill_n(product, a.rows * b.columns, T{});
    return AddRingProduct(words(a), words(b), reinterpret_cast<uint64_t*>(product));
  } else if constexpr (!std::is_integral_v<T>) {
    if (a.columns > 0 && FitsBlas(a) && FitsBlas(b)) return BlasGemm(a, b, product, accumulate);
  }
  ParallelFor(a.rows, GrainFor(b.rows * b.columns), [&](int64_t begin, int64_t end) {
    const int64_t width = b.columns;
    const int64_t step = b.column_step;
    for (int64_t i = begin; i < end; ++i) {
      T* row = product + i * width;
      if (!accumulate) std::fill_n(row, width, T{});
      for (int64_t k = 0; k < a.columns; ++k) {
        const T factor = a.data[i * a.row_step + k * a.column_step];
        const T* terms = b.data + k * b.row_step;
        for (int64_t j = 0; j < width; ++j) row[j] += factor * terms[j * step];
      }
    }
  });
}

template void Gemm(const MatrixView<float>&, const MatrixView<float>&, float*, bool);
template void Gemm(const MatrixView<double>&, const MatrixView<double>&, double*, bool);
template void Gemm(const MatrixView<int32_t>&, const MatrixView<int32_t>&, int32_t*, bool);
template void Gemm(const MatrixView<int64_t>&, const MatrixView<int64_t>&, int64_t*, bool);
template void Gemm(const MatrixView<uint64_t>&, const MatrixView<uint64_t>&, uint64_t*, bool);
template void Gemm(const MatrixView<Complex64>&, const MatrixView<Complex64>&, Complex64*, bool);
template void Gemm(const MatrixView<Complex128>&, const MatrixView<Complex128>&, Complex128*, bool);

}  // namespace oarlock::cpu
