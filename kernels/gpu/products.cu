// Matrix products and convolutions by their definitions, for what cuBLASLt and cuDNN decline:
// integers, empty operands, and tensors too large for their 32-bit sizes.
#include <utility>

#include "kernels/functors/binary.h"
#include "kernels/gpu/launch.cuh"
#include "kernels/gpu/numbers.cuh"
#include "kernels/gpu/products.h"
#include "kernels/gpu/walk.h"
#include "kernels/gpu/window.h"

namespace oarlock::gpu {
namespace {

using functors::Add;

template <class T>
void AddBiasAs(const Run& run, const Lines& lines) {
  const Numbers<T> bias{run.In("Bias")};
  const Numbers<T> out{run.Out("Out")};
  ForEach(run, lines.count() * lines.size,
          [=] __device__(int64_t at) { out.Set(at, out[at] + bias[lines.PositionOf(at)]); });
}

template <class T>
Kernel PrepareMatmul(Prepare& ctx) {
  const Meta left = ctx.KeepOrder("X");
  const Meta right = ctx.KeepOrder("Y");
  const Meta result = ctx.Output("Out");
  const int64_t depth = left.shape.back();
  const int64_t width = result.shape.back();
  Ints left_strides = left.BroadcastStrides(result.shape);
  Ints right_strides = right.BroadcastStrides(result.shape);
  const int64_t left_step = std::exchange(left_strides.back(), 0);
  const int64_t right_step = std::exchange(right_strides[result.rank() - 2], 0);
  const Walk<3> walk(result.shape, {result.strides, left_strides, right_strides});
  return [walk, depth, width, left_step, right_step](const Run& run) {
    const Numbers<T> x{run.In("X")};
    const Numbers<T> y{run.In("Y")};
    const Numbers<T> bias{run.In("Bias")};
    const Numbers<T> out{run.Out("Out")};
    ForEachLine(run, walk.count(), Teams::For(depth, width),
                [=] __device__(const Team& team, int64_t i) {
                  const auto at = walk(i);
                  const T sum = team.Reduce(depth, T{}, Add{}, [&](int64_t k) {
                    return x[at[1] + k * left_step] * y[at[2] + k * right_step];
                  });
                  if (team.leads()) out.Set(i, bias ? sum + bias[i % width] : sum);
                });
  };
}

// Offsets in the three tensors. A `plane` counts samples and channels together.
struct Convolution {
  Convolution(const Prepare& ctx, const Ints& filter)
      : window(ctx),
        batch(ctx.Input("X").shape[0]),
        inputs(filter[1]),
        outputs(filter[0] / window.groups) {}

  template <class T>
  __device__ T Read(const T* image, int64_t plane, int64_t position, int64_t cell) const {
    const int64_t pixel = window.PixelAt(position, cell);
    return pixel < 0 ? 0 : image[plane * window.pixels() + pixel];
  }

  Window window;
  int64_t batch;
  int64_t inputs;  // Channels of one group, as are `outputs`.
  int64_t outputs;
};

template <class T>
Kernel PrepareConv(Prepare& ctx) {
  const Convolution conv(ctx, ctx.Input("Filter").shape);
  return [conv, count = ctx.Output("Out").numel()](const Run& run) {
    const T* x = run.In<T>("X");
    const T* filter = run.In<T>("Filter");
    const T* bias = run.In<T>("Bias");
    T* out = run.Out<T>("Out");
    const int64_t cells = conv.window.cells();
    const int64_t depth = conv.inputs * cells;
    ForEachLine(run, count, Teams::For(depth, count), [=] __device__(const Team& team, int64_t at) {
      const int64_t plane = at / conv.window.positions();
      const int64_t channel = plane % (conv.window.groups * conv.outputs);
      const T sum = team.Reduce(depth, T{}, Add{}, [&](int64_t k) {
        return filter[channel * depth + k] *
               conv.Read(x, plane / conv.outputs * conv.inputs + k / cells,
                         at % conv.window.positions(), k % cells);
      });
      if (team.leads()) out[at] = bias != nullptr ? sum + bias[channel] : sum;
    });
  };
}

template <class T>
Kernel PrepareConvTranspose(Prepare& ctx) {
  const Convolution conv(ctx, ctx.Input("Filter").shape);
  return [conv, count = ctx.Output("Out").numel()](const Run& run) {
    const T* x = run.In<T>("X");
    const T* filter = run.In<T>("Filter");
    T* out = run.Out<T>("Out");
    const int64_t cells = conv.window.cells();
    const int64_t depth = conv.outputs * cells;
    ForEachLine(run, count, Teams::For(depth, count), [=] __device__(const Team& team, int64_t at) {
      const int64_t plane = at / conv.window.pixels();
      const T sum = team.Reduce(depth, T{}, Add{}, [&](int64_t k) {
        const int64_t position = conv.window.PositionOver(at % conv.window.pixels(), k % cells);
        if (position < 0) return T{};
        const int64_t source = plane / conv.inputs * conv.outputs + k / cells;
        const int64_t channel = source % (conv.window.groups * conv.outputs);
        return x[source * conv.window.positions() + position] *
               filter[(channel * conv.inputs + plane % conv.inputs) * cells + k % cells];
      });
      if (team.leads()) out[at] = sum;
    });
  };
}

template <class T>
Kernel PrepareConvFilter(Prepare& ctx) {
  const Convolution conv(ctx, ctx.Output("Out").shape);
  return [conv, count = ctx.Output("Out").numel()](const Run& run) {
    const T* x = run.In<T>("X");
    const T* y = run.In<T>("Y");
    T* out = run.Out<T>("Out");
    const int64_t positions = conv.window.positions();
    const int64_t depth = conv.batch * positions;
    ForEachLine(run, count, Teams::For(depth, 1), [=] __device__(const Team& team, int64_t at) {
      const int64_t pair = at / conv.window.cells();
      const T sum = team.Reduce(depth, T{}, Add{}, [&](int64_t k) {
        const int64_t plane =
            k / positions * conv.window.groups * conv.outputs + pair / conv.inputs;
        return y[plane * positions + k % positions] *
               conv.Read(x, plane / conv.outputs * conv.inputs + pair % conv.inputs, k % positions,
                         at % conv.window.cells());
      });
      if (team.leads()) out[at] = sum;
    });
  };
}

}  // namespace

void AddBias(const Run& run, const Lines& lines) {
  Types<float, double, Complex64, Complex128>::Visit(run.Out("Out").dtype,
                                                     OARLOCK_FOR_TYPE(AddBiasAs))(run, lines);
}

OARLOCK_GPU_KERNELS() {
  AllTypes::Register("prim.matmul", OARLOCK_FOR_TYPE(PrepareMatmul));
  FloatTypes::RegisterExact("prim.conv", OARLOCK_FOR_TYPE(PrepareConv));
  FloatTypes::RegisterExact("prim.conv_transpose", OARLOCK_FOR_TYPE(PrepareConvTranspose));
  FloatTypes::RegisterExact("prim.conv_filter", OARLOCK_FOR_TYPE(PrepareConvFilter));
}

}  // namespace oarlock::gpu
