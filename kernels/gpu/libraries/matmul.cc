// prim.matmul on cuBLASLt. Its matrices are column-major, so it computes Out' = Y' X'.
#include <cublasLt.h>

#include <numeric>

#include "kernels/gpu/libraries/library.h"
#include "kernels/gpu/products.h"
#include "kernels/gpu/walk.h"

namespace oarlock::gpu {
namespace {

constexpr uint64_t kMostWorkspace = uint64_t{32} << 20;

void CheckCublas(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Failure(status == CUBLAS_STATUS_ALLOC_FAILED ? OARLOCK_OUT_OF_MEMORY : OARLOCK_FAILED,
                std::string(doing) + " failed: " + cublasLtGetStatusString(status));
}

#define OARLOCK_CUBLAS(function, ...) CheckCublas(function(__VA_ARGS__), #function)

cublasLtHandle_t Cublas(const Context& ctx) {
  return HandleFor<cublasLtHandle_t>(ctx.gpu(), [] {
    cublasLtHandle_t handle = nullptr;
    OARLOCK_CUBLAS(cublasLtCreate, &handle);
    return handle;
  });
}

cudaDataType_t TypeOf(OarlockDtype dtype) {
  static const std::map<OarlockDtype, cudaDataType_t> types{
      {OARLOCK_FLOAT16, CUDA_R_16F},   {OARLOCK_BFLOAT16, CUDA_R_16BF},
      {OARLOCK_FLOAT32, CUDA_R_32F},   {OARLOCK_FLOAT64, CUDA_R_64F},
      {OARLOCK_COMPLEX64, CUDA_C_32F}, {OARLOCK_COMPLEX128, CUDA_C_64F}};
  return types.at(dtype);
}

// The products of a call: one cuBLASLt batch of `count`, for each index of the `outer` axes.
struct Batches {
  explicit Batches(const std::array<Meta, 3>& operands) : outer(operands[0].shape) {
    for (size_t k = 0; k < 3; ++k) strides[k] = operands[k].BroadcastStrides(outer);
    outer.resize(outer.size() - 2);
    for (; !outer.empty(); outer.pop_back()) {
      const size_t axis = outer.size() - 1;
      if (outer[axis] == 1) continue;
      for (size_t k = 0; k < 3; ++k) {
        if (count == 1) steps[k] = strides[k][axis];
        if (strides[k][axis] != steps[k] * count) return;
      }
      count *= outer[axis];
    }
  }

  // In bytes, of every batch of an operand. Tensors begin at multiples of 64.
  uint32_t Alignment(size_t operand, int64_t element) const {
    int64_t common = 64;
    for (size_t axis = 0; axis < outer.size(); ++axis)
      common = std::gcd(common, strides[operand][axis] * element);
    return static_cast<uint32_t>(common);
  }

  Ints outer;
  std::array<Ints, 3> strides;
  int64_t count = 1;
  std::array<int64_t, 3> steps{};
};

bool IsTransposed(const Meta& matrix) { return matrix.order.back() != matrix.rank() - 1; }

// Out, X and Y. The inputs are taken as they lie, unless that would split the batch.
std::array<Meta, 3> ChooseOrders(Prepare& ctx) {
  const auto operands = [&] {
    return std::array{ctx.Output("Out"), ctx.Input("X"), ctx.Input("Y")};
  };
  const int64_t rank = ctx.Output("Out").rank();
  for (const char* slot : {"X", "Y"}) {
    if (ctx.KeepOrder(slot).order.back() < rank - 2) ctx.RequireOrder(slot, PlainOrder(rank));
  }
  for (const char* slot : {"X", "Y"}) {
    const Ints order = ctx.Input(slot).order;
    const bool has_batch_first =
        std::equal(order.begin(), order.end() - 2, PlainOrder(rank).begin());
    if (!has_batch_first && !Batches(operands()).outer.empty())
      ctx.RequireOrder(slot, PlainOrder(rank));
  }
  return operands();
}

Owned<cublasLtMatrixLayout_t> LayoutOf(const Meta& matrix, int32_t count, int64_t step) {
  const int64_t along = matrix.order.back();
  const int64_t across = matrix.rank() - (IsTransposed(matrix) ? 1 : 2);
  cublasLtMatrixLayout_t layout = nullptr;
  OARLOCK_CUBLAS(cublasLtMatrixLayoutCreate, &layout, TypeOf(matrix.dtype), matrix.shape[along],
                 matrix.shape[across], matrix.strides[across]);
  Owned<cublasLtMatrixLayout_t> owned(layout, cublasLtMatrixLayoutDestroy);
  OARLOCK_CUBLAS(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                 &count, sizeof count);
  OARLOCK_CUBLAS(cublasLtMatrixLayoutSetAttribute, layout,
                 CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &step, sizeof step);
  return owned;
}

class Matmul {
 public:
  Matmul(Prepare& ctx, const std::array<Meta, 3>& operands)
      : dtype_(operands[0].dtype),
        batches_(operands),
        outer_(batches_.outer, batches_.strides),
        columns_(Lines::Along(operands[0].shape, -1)) {
    const bool is_double = dtype_ == OARLOCK_FLOAT64 || dtype_ == OARLOCK_COMPLEX128;
    const bool is_tf32 = dtype_ == OARLOCK_FLOAT32 && ctx.AllowsTf32();
    const cublasComputeType_t compute = is_double ? CUBLAS_COMPUTE_64F
                                        : is_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                  : CUBLAS_COMPUTE_32F;
    if (is_tf32) ctx.SetDetail("tf32");
    cublasLtMatmulDesc_t description = nullptr;
    OARLOCK_CUBLAS(cublasLtMatmulDescCreate, &description, compute,
                   IsHalf(dtype_) ? CUDA_R_32F : TypeOf(dtype_));
    description_.reset(description, cublasLtMatmulDescDestroy);
    Set(CUBLASLT_MATMUL_DESC_TRANSA, IsTransposed(operands[2]) ? CUBLAS_OP_T : CUBLAS_OP_N);
    Set(CUBLASLT_MATMUL_DESC_TRANSB, IsTransposed(operands[1]) ? CUBLAS_OP_T : CUBLAS_OP_N);
    for (size_t k = 0; k < 3; ++k)
      layouts_[k] = LayoutOf(operands[k], static_cast<int32_t>(batches_.count), batches_.steps[k]);
  }

  // Returns whether there is one.
  bool ChooseAlgorithm(Prepare& ctx, bool fuses_bias) {
    fuses_bias_ = fuses_bias;
    Set(CUBLASLT_MATMUL_DESC_EPILOGUE,
        fuses_bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT);
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        Cublas(ctx), description_.get(), layouts_[2].get(), layouts_[1].get(), layouts_[0].get(),
        layouts_[0].get(), Preference().get(), 1, &best, &found);
    if (status != CUBLAS_STATUS_SUCCESS || found == 0) return false;
    algorithm_ = best.algo;
    workspace_ = ctx.Reserve(static_cast<int64_t>(best.workspaceSize));
    return true;
  }

  void operator()(const Run& run) const {
    if (fuses_bias_) Set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, run.In("Bias").data);
    const int64_t size = SizeOf(dtype_);
    for (int64_t i = 0; i < outer_.count(); ++i) {
      const auto at = outer_(i);
      std::byte* out = run.Out<std::byte>("Out") + at[0] * size;
      OARLOCK_CUBLAS(cublasLtMatmul, Cublas(run), description_.get(), One(dtype_),
                     run.In<std::byte>("Y") + at[2] * size, layouts_[2].get(),
                     run.In<std::byte>("X") + at[1] * size, layouts_[1].get(), Zero(), out,
                     layouts_[0].get(), out, layouts_[0].get(), &algorithm_, run.At(workspace_),
                     workspace_.bytes, run.stream());
    }
    if (!fuses_bias_ && run.Has("Bias")) AddBias(run, columns_);
  }

 private:
  template <class T>
  void Set(cublasLtMatmulDescAttributes_t name, const T& value) const {
    OARLOCK_CUBLAS(cublasLtMatmulDescSetAttribute, description_.get(), name,
                   static_cast<const void*>(&value), sizeof(T));
  }

  Owned<cublasLtMatmulPreference_t> Preference() const {
    cublasLtMatmulPreference_t preference = nullptr;
    OARLOCK_CUBLAS(cublasLtMatmulPreferenceCreate, &preference);
    Owned<cublasLtMatmulPreference_t> owned(preference, cublasLtMatmulPreferenceDestroy);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
      OARLOCK_CUBLAS(cublasLtMatmulPreferenceSetAttribute, preference, name, &value, sizeof value);
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostWorkspace);
    // The other ways to split a long sum would add 16-bit results in 16 bits.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, batches_.Alignment(2, SizeOf(dtype_)));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, batches_.Alignment(1, SizeOf(dtype_)));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, batches_.Alignment(0, SizeOf(dtype_)));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, batches_.Alignment(0, SizeOf(dtype_)));
    return owned;
  }

  OarlockDtype dtype_;
  Batches batches_;
  Walk<3> outer_;
  Lines columns_;
  Owned<cublasLtMatmulDesc_t> description_;
  std::array<Owned<cublasLtMatrixLayout_t>, 3> layouts_;
  cublasLtMatmulAlgo_t algorithm_{};
  Scratch workspace_;
  bool fuses_bias_ = false;
};

Kernel PrepareMatmul(Prepare& ctx) {
  const std::array<Meta, 3> operands = ChooseOrders(ctx);
  for (const Meta& operand : operands) {
    const int64_t rank = operand.rank();
    for (const int64_t size :
         {Product(operand.shape, 0, rank - 2), operand.shape[rank - 2], operand.shape[rank - 1]}) {
      if (!IsCountable(size)) return {};
    }
  }
  Matmul matmul(ctx, operands);
  const bool may_fuse = ctx.Has("Bias") && SizeOf(operands[0].dtype) <= 4;
  if ((may_fuse && matmul.ChooseAlgorithm(ctx, true)) || matmul.ChooseAlgorithm(ctx, false))
    return matmul;
  return {};
}

}  // namespace

OARLOCK_GPU_KERNELS() {
  RegisterLibrary("cublaslt", "prim.matmul", kFloats | kComplexes, PrepareMatmul);
}

}  // namespace oarlock::gpu
