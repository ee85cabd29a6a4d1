#include <cublasLt.h>

#include <vector>

#include "unittests/gpu_simulator/elements.h"

using namespace simulator;

namespace {

template <class T, class Getter, class Object, class Name>
T Get(Getter getter, Object object, Name name) {
  T value{};
  size_t written = 0;
  Require(getter(object, name, static_cast<void*>(&value), sizeof(T), &written) ==
              CUBLAS_STATUS_SUCCESS,
          "a descriptor of cuBLASLt can be read");
  return value;
}

// A batch of column-major matrices.
struct Matrices {
  Matrices(const void* data, cublasLtMatrixLayout_t layout, bool transposed, uint64_t alignment) {
    const auto get = [layout]<class T>(T, cublasLtMatrixLayoutAttribute_t name) {
      return Get<T>(cublasLtMatrixLayoutGetAttribute, layout, name);
    };
    elements = {data, get(cudaDataType_t{}, CUBLASLT_MATRIX_LAYOUT_TYPE)};
    is_complex = elements.type == CUDA_C_32F || elements.type == CUDA_C_64F;
    rows = get(int64_t{}, CUBLASLT_MATRIX_LAYOUT_ROWS);
    columns = get(int64_t{}, CUBLASLT_MATRIX_LAYOUT_COLS);
    across = get(int64_t{}, CUBLASLT_MATRIX_LAYOUT_LD);
    count = get(int32_t{}, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
    step = get(int64_t{}, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
    Require(across >= rows, "a leading dimension covers the rows");
    Require(reinterpret_cast<uintptr_t>(data) % alignment == 0,
            "a matrix is aligned as was promised");
    elements.RequireOnDevice((Offset(count - 1, rows - 1, columns - 1) + 1) * (is_complex ? 2 : 1));
    if (!transposed) return;
    std::swap(rows, columns);
    std::swap(down, across);
  }

  int64_t Offset(int64_t matrix, int64_t row, int64_t column) const {
    return matrix * step + row * down + column * across;
  }

  std::complex<double> operator[](int64_t at) const {
    return is_complex ? std::complex(elements[2 * at], elements[2 * at + 1]) : elements[at];
  }

  Elements elements{};
  bool is_complex;
  int64_t rows;
  int64_t columns;
  int64_t down = 1;
  int64_t across;
  int64_t count;
  int64_t step;
};

}  // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  static int any;
  *handle = reinterpret_cast<cublasLtHandle_t>(&any);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t /*product*/, cublasLtMatrixLayout_t /*a*/,
    cublasLtMatrixLayout_t /*b*/, cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
    cublasLtMatmulPreference_t preference, int /*wanted*/, cublasLtMatmulHeuristicResult_t* results,
    int* found) {
  *found = Declines() ? 0 : 1;
  *results = {.workspaceSize = kWorkspaceBytes};
  int next = 0;
  for (const auto name :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES})
    results->algo.data[next++] =
        Get<uint32_t>(cublasLtMatmulPreferenceGetAttribute, preference, name);
  return Declines() ? CUBLAS_STATUS_NOT_SUPPORTED : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t product,
                              const void* alpha, const void* a_data,
                              cublasLtMatrixLayout_t a_layout, const void* b_data,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* /*c*/,
                              cublasLtMatrixLayout_t /*c_layout*/, void* d_data,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace, size_t bytes,
                              cudaStream_t stream) {
  const auto setting = [product](cublasLtMatmulDescAttributes_t name) {
    return Get<int32_t>(cublasLtMatmulDescGetAttribute, product, name);
  };
  const Matrices a(a_data, a_layout, setting(CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T,
                   algorithm->data[0]);
  const Matrices b(b_data, b_layout, setting(CUBLASLT_MATMUL_DESC_TRANSB) == CUBLAS_OP_T,
                   algorithm->data[1]);
  const Matrices d(d_data, d_layout, false, algorithm->data[2]);
  if (a.rows != d.rows || b.columns != d.columns || a.columns != b.rows || a.count != d.count ||
      b.count != d.count)
    return CUBLAS_STATUS_INVALID_VALUE;
  RequirePlainFactors(static_cast<cudaDataType_t>(setting(CUBLASLT_MATMUL_DESC_SCALE_TYPE)), alpha,
                      beta);
  Elements bias{nullptr, d.elements.type};
  if (setting(CUBLASLT_MATMUL_DESC_EPILOGUE) == CUBLASLT_EPILOGUE_BIAS) {
    bias.data =
        Get<void*>(cublasLtMatmulDescGetAttribute, product, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
    bias.RequireOnDevice(d.rows);
  }
  UseWorkspace(stream, workspace, bytes);
  Queue(stream, [=] {
    for (int64_t i = 0; i < d.count * d.columns * d.rows; ++i) {
      const int64_t matrix = i / d.rows / d.columns;
      const int64_t column = i / d.rows % d.columns;
      const int64_t row = i % d.rows;
      std::complex<double> sum = bias.data != nullptr ? bias[row] : 0;
      for (int64_t k = 0; k < a.columns; ++k) {
        const std::complex<double> left = a[a.Offset(matrix, row, k)];
        const std::complex<double> right = b[b.Offset(matrix, k, column)];
        sum += d.is_complex ? left * right : left.real() * right.real();
      }
      const int64_t at = d.Offset(matrix, row, column);
      d.elements.Set(d.is_complex ? 2 * at : at, sum.real());
      if (d.is_complex) d.elements.Set(2 * at + 1, sum.imag());
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}
