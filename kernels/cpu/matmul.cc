#include <algorithm>

#include "framework/complex.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/strided.h"
#include "kernels/cpu/types.h"
#include "platform/parallel.h"

namespace oarlock::cpu {
namespace {

// An input as a stack of matrices. It is taken as it lies if its rows or its columns are
// contiguous.
class Stack {
 public:
  Stack(PrepareContext& ctx, std::string_view slot) : batch_(ctx.Output("Out").shape) {
    TensorMeta meta = ctx.Input(slot);
    const int64_t rank = meta.rank();
    if (!meta.layout.empty() && meta.layout.back() < rank - 2) meta.layout.clear();
    ctx.RequireLayout(slot, meta.layout);
    batch_.resize(rank - 2);
    strides_ = meta.strides();
    batch_strides_ = BroadcastStrides(meta, meta.shape);
    rows_ = meta.shape[rank - 2];
    columns_ = meta.shape[rank - 1];
  }

  template <class T>
  MatrixView<T> At(const T* data, int64_t index) const {
    for (size_t axis = batch_.size(); axis-- > 0; index /= batch_[axis]) {
      data += index % batch_[axis] * batch_strides_[axis];
    }
    return {data, rows_, columns_, strides_[batch_.size()], strides_.back()};
  }

 private:
  Shape batch_;
  Ints strides_;
  Ints batch_strides_;
  int64_t rows_;
  int64_t columns_;
};

template <class T>
Kernel PrepareMatmul(PrepareContext& ctx) {
  const TensorMeta& out = ctx.Output("Out");
  const int64_t batch = Numel(out.shape, 0, out.rank() - 2);
  const int64_t size = Numel(out.shape, out.rank() - 2, out.rank());
  const int64_t width = out.shape.back();
  // A few products take all threads in turn.
  const int64_t grain =
      batch < NumThreads() ? batch : GrainFor(size * (1 + ctx.Input("X").shape.back() / 16));
  return [x = Stack(ctx, "X"), y = Stack(ctx, "Y"), batch, size, width,
          grain](const KernelContext& run) {
    const T* left = run.In<T>("X");
    const T* right = run.In<T>("Y");
    const T* bias = run.In<T>("Bias");
    T* products = run.Out<T>("Out");
    ParallelFor(batch, grain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        T* product = products + i * size;
        for (int64_t at = 0; bias != nullptr && at < size; at += width)
          std::copy_n(bias, width, product + at);
        Gemm(x.At(left, i), y.At(right, i), product, bias != nullptr);
      }
    });
  };
}

}  // namespace

OARLOCK_REGISTER() {
  Types<float, double, Complex64, Complex128>::Register("prim.matmul", "openblas",
                                                        OARLOCK_FOR_TYPE(PrepareMatmul));
  IntegerTypes::Register("prim.matmul", "loop", OARLOCK_FOR_TYPE(PrepareMatmul));
}

}  // namespace oarlock::cpu
