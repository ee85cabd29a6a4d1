#include <algorithm>

#include "framework/complex.h"
#include "kernels/cpu/matrix_stack.h"
#include "kernels/cpu/types.h"
#include "platform/parallel.h"

namespace oarlock::cpu {
namespace {

// It is taken as it lies if its rows or its columns are contiguous.
MatrixStack Stack(PrepareContext& ctx, std::string_view slot) {
  TensorMeta meta = ctx.Input(slot);
  if (!meta.layout.empty() && meta.layout.back() < meta.rank() - 2) meta.layout.clear();
  ctx.RequireLayout(slot, meta.layout);
  return {meta, ctx.Output("Out").shape};
}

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
