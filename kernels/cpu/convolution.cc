// The three convolutions, each as one matrix product for every sample and group.
#include <algorithm>

#include "kernels/cpu/columns.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/types.h"
#include "platform/parallel.h"

namespace oarlock::cpu {
namespace {

struct Convolution {
  Convolution(const PrepareContext& ctx, const Shape& filter)
      : columns(Window::Of(ctx)),
        batch(ctx.Input("X").shape[0]),
        groups(ctx.Int("groups")),
        inputs(filter[1]),
        outputs(filter[0] / groups),
        depth(inputs * columns.cells()),
        column_size(MultiplySizes(depth, columns.positions())),
        workers(std::clamp<int64_t>(batch, 1, NumThreads())) {}

  // Each worker takes a share of the batch. Calls visit(worker, group, the group's index in the
  // batch).
  void ForEachProduct(FunctionRef<void(int64_t, int64_t, int64_t)> visit) const {
    ParallelFor(workers, GrainFor(batch / workers * groups * column_size),
                [&](int64_t begin, int64_t end) {
                  for (int64_t worker = begin; worker < end; ++worker) {
                    for (int64_t i = batch * worker / workers * groups;
                         i < batch * (worker + 1) / workers * groups; ++i) {
                      visit(worker, i % groups, i);
                    }
                  }
                });
  }

  int64_t image_size() const { return inputs * columns.pixels(); }
  int64_t result_size() const { return outputs * columns.positions(); }
  int64_t filter_size() const { return outputs * depth; }

  Columns columns;
  int64_t batch;
  int64_t groups;
  int64_t inputs;  // Channels of one group, as are `outputs`.
  int64_t outputs;
  int64_t depth;
  int64_t column_size;
  int64_t workers;
};

template <class T>
Kernel PrepareConv(PrepareContext& ctx) {
  const Convolution conv(ctx, ctx.Input("Filter").shape);
  ctx.RequireScratch(ByteSize(kDataTypeOf<T>, {conv.workers, conv.column_size}));
  return [conv](const KernelContext& run) {
    const T* x = run.In<T>("X");
    const T* filter = run.In<T>("Filter");
    const T* bias = run.In<T>("Bias");
    T* out = run.Out<T>("Out");
    const int64_t positions = conv.columns.positions();
    conv.ForEachProduct([&](int64_t worker, int64_t group, int64_t i) {
      T* columns = run.Scratch<T>() + worker * conv.column_size;
      T* result = out + i * conv.result_size();
      conv.columns.FromImage(x + i * conv.image_size(), conv.inputs, columns);
      for (int64_t k = 0; bias != nullptr && k < conv.outputs; ++k) {
        std::fill_n(result + k * positions, positions, bias[group * conv.outputs + k]);
      }
      Gemm<T>({filter + group * conv.filter_size(), conv.outputs, conv.depth},
              {columns, conv.depth, positions}, result, bias != nullptr);
    });
  };
}

template <class T>
Kernel PrepareConvTranspose(PrepareContext& ctx) {
  const Convolution conv(ctx, ctx.Input("Filter").shape);
  ctx.RequireScratch(ByteSize(kDataTypeOf<T>, {conv.workers, conv.column_size}));
  return [conv](const KernelContext& run) {
    const T* x = run.In<T>("X");
    const T* filter = run.In<T>("Filter");
    T* out = run.Out<T>("Out");
    conv.ForEachProduct([&](int64_t worker, int64_t group, int64_t i) {
      T* columns = run.Scratch<T>() + worker * conv.column_size;
      const MatrixView<T> weights{filter + group * conv.filter_size(), conv.outputs, conv.depth};
      Gemm<T>(weights.Transposed(),
              {x + i * conv.result_size(), conv.outputs, conv.columns.positions()}, columns);
      conv.columns.ToImage(columns, conv.inputs, out + i * conv.image_size());
    });
  };
}

template <class T>
Kernel PrepareConvFilter(PrepareContext& ctx) {
  const Convolution conv(ctx, ctx.Output("Out").shape);
  const int64_t size = ctx.Output("Out").numel();
  ctx.RequireScratch(ByteSize(kDataTypeOf<T>, {conv.workers, AddSizes(conv.column_size, size)}));
  return [conv, size](const KernelContext& run) {
    const T* x = run.In<T>("X");
    const T* y = run.In<T>("Y");
    T* sums = run.Scratch<T>() + conv.workers * conv.column_size;
    std::fill_n(sums, conv.workers * size, T{});
    const int64_t positions = conv.columns.positions();
    conv.ForEachProduct([&](int64_t worker, int64_t group, int64_t i) {
      T* columns = run.Scratch<T>() + worker * conv.column_size;
      conv.columns.FromImage(x + i * conv.image_size(), conv.inputs, columns);
      Gemm<T>({y + i * conv.result_size(), conv.outputs, positions},
              MatrixView<T>{columns, conv.depth, positions}.Transposed(),
              sums + worker * size + group * conv.filter_size(), true);
    });
    T* out = run.Out<T>("Out");
    std::copy_n(sums, size, out);
    for (int64_t worker = 1; worker < conv.workers; ++worker) {
      for (int64_t i = 0; i < size; ++i) out[i] += sums[worker * size + i];
    }
  };
}

}  // namespace

OARLOCK_REGISTER() {
  FloatTypes::Register("prim.conv", "im2col", OARLOCK_FOR_TYPE(PrepareConv));
  FloatTypes::Register("prim.conv_transpose", "im2col", OARLOCK_FOR_TYPE(PrepareConvTranspose));
  FloatTypes::Register("prim.conv_filter", "im2col", OARLOCK_FOR_TYPE(PrepareConvFilter));
}

}  // namespace oarlock::cpu
