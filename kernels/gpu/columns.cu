// prim.im2col and prim.col2im.
#include "kernels/gpu/launch.cuh"
#include "kernels/gpu/numbers.cuh"
#include "kernels/gpu/window.h"

namespace oarlock::gpu {
namespace {

template <class T>
Kernel PrepareIm2Col(Prepare& ctx) {
  const Window window(ctx);
  return [window, count = ctx.Output("Out").numel()](const Run& run) {
    const Numbers<T> x{run.In("X")};
    const Numbers<T> out{run.Out("Out")};
    ForEach(run, count, [=] __device__(int64_t at) {
      const int64_t row = at / window.positions();
      const int64_t pixel = window.PixelAt(at % window.positions(), row % window.cells());
      out.Set(at, pixel < 0 ? 0 : x[row / window.cells() * window.pixels() + pixel]);
    });
  };
}

template <class T>
Kernel PrepareCol2Im(Prepare& ctx) {
  const Window window(ctx);
  return [window, count = ctx.Output("Out").numel()](const Run& run) {
    const Numbers<T> x{run.In("X")};
    const Numbers<T> out{run.Out("Out")};
    ForEach(run, count, [=] __device__(int64_t at) {
      const int64_t first_row = at / window.pixels() * window.cells();
      T sum = 0;
      for (int64_t cell = 0; cell < window.cells(); ++cell) {
        const int64_t position = window.PositionOver(at % window.pixels(), cell);
        if (position >= 0) sum += x[(first_row + cell) * window.positions() + position];
      }
      out.Set(at, sum);
    });
  };
}

}  // namespace

OARLOCK_GPU_KERNELS() {
  FloatTypes::Register("prim.im2col", OARLOCK_FOR_TYPE(PrepareIm2Col));
  FloatTypes::Register("prim.col2im", OARLOCK_FOR_TYPE(PrepareCol2Im));
}

}  // namespace oarlock::gpu
