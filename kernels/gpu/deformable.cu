// prim.deformable_im2col and its gradient.
#include "kernels/functors/sample.h"
#include "kernels/gpu/launch.cuh"
#include "kernels/gpu/numbers.cuh"
#include "kernels/gpu/sorter.h"
#include "kernels/gpu/window.h"

namespace oarlock::gpu {
namespace {

using functors::Sample;

// A `point` is an element of Mask: a cell and a position of one `group`, counted over all samples.
struct Points {
  explicit Points(const Prepare& ctx)
      : window(ctx),
        channels(ctx.Input("X").shape[1] / window.groups),
        count(ctx.Input("Mask").numel()) {}

  constexpr int64_t per_group() const { return window.cells() * window.positions(); }
  constexpr int64_t RowOffset(int64_t point) const {
    return 2 * point - point % window.positions();
  }
  constexpr int64_t ColumnOffset(int64_t point) const {
    return RowOffset(point) + window.positions();
  }
  // The element of the columns that a point gives in a plane of its group.
  constexpr int64_t Column(int64_t plane, int64_t point) const {
    return plane * per_group() + point % per_group();
  }

  template <class T>
  __device__ Sample<T> At(const T* offsets, int64_t point) const {
    const Window::Axis& down = window.axes[1];
    const Window::Axis& across = window.axes[2];
    const int64_t position = point % window.positions();
    const int64_t cell = point / window.positions() % window.cells();
    const int64_t row = position / across.positions * down.stride +
                        cell / across.kernel * down.dilation - down.pad_before;
    const int64_t column = position % across.positions * across.stride +
                           cell % across.kernel * across.dilation - across.pad_before;
    return {down.image, across.image, static_cast<double>(row) + offsets[RowOffset(point)],
            static_cast<double>(column) + offsets[ColumnOffset(point)]};
  }

  Window window;
  int64_t channels;  // Of one group.
  int64_t count;
};

template <class T>
Kernel PrepareForward(Prepare& ctx) {
  const Points points(ctx);
  return [points](const Run& run) {
    const T* x = run.In<T>("X");
    const T* offsets = run.In<T>("Offset");
    const T* mask = run.In<T>("Mask");
    T* out = run.Out<T>("Out");
    ForEach(run, points.count * points.channels, [=] __device__(int64_t at) {
      const int64_t plane = at / points.per_group();
      const int64_t point = plane / points.channels * points.per_group() + at % points.per_group();
      out[at] =
          mask[point] * points.At(offsets, point)
                            .Read(x + plane * points.window.pixels(), &Sample<T>::Corner::weight);
    });
  };
}

template <class T>
void PointGradients(const Run& run, const Points& points) {
  const T* x = run.In<T>("X");
  const T* offsets = run.In<T>("Offset");
  const T* mask = run.In<T>("Mask");
  const T* grad = run.In<T>("Out@GRAD");
  T* offset_grad = run.Out<T>("Offset@GRAD");
  T* mask_grad = run.Out<T>("Mask@GRAD");
  ForEach(run, points.count, [=] __device__(int64_t point) {
    using Corner = typename Sample<T>::Corner;
    const Sample<T> sample = points.At(offsets, point);
    const int64_t first = point / points.per_group() * points.channels;
    T by_row = 0;
    T by_column = 0;
    T by_mask = 0;
    for (int64_t plane = first; plane < first + points.channels; ++plane) {
      const T* image = x + plane * points.window.pixels();
      const T arrived = grad[points.Column(plane, point)];
      by_row += arrived * mask[point] * sample.Read(image, &Corner::weight_by_row);
      by_column += arrived * mask[point] * sample.Read(image, &Corner::weight_by_column);
      by_mask += arrived * sample.Read(image, &Corner::weight);
    }
    if (mask_grad != nullptr) mask_grad[point] = by_mask;
    if (offset_grad == nullptr) return;
    offset_grad[points.RowOffset(point)] = by_row;
    offset_grad[points.ColumnOffset(point)] = by_column;
  });
}

// The corners of all points are sorted by their group and pixel. Those outside get `nowhere`.
template <class T>
void ImageGradient(const Run& run, const Points& points, const Sorter& sorter, int64_t nowhere) {
  const T* offsets = run.In<T>("Offset");
  const T* mask = run.In<T>("Mask");
  const T* grad = run.In<T>("Out@GRAD");
  T* x_grad = run.Out<T>("X@GRAD");
  const int64_t pixels = points.window.pixels();
  uint64_t* keys = sorter.keys(run);
  ForEach(run, points.count, [=] __device__(int64_t point) {
    const Sample<T> sample = points.At(offsets, point);
    const int64_t first = point / points.per_group() * pixels;
    for (int i = 0; i < 4; ++i)
      keys[4 * point + i] = i < sample.count ? first + sample.corners[i].pixel : nowhere;
  });
  const Sorted corners = sorter.Sort(run);
  ForEach(run, nowhere * points.channels, [=] __device__(int64_t at) {
    const int64_t plane = at / pixels;
    T sum = 0;
    corners.ForEachWith(plane / points.channels * pixels + at % pixels, [&](int64_t corner) {
      const int64_t point = corner / 4;
      sum += grad[points.Column(plane, point)] * mask[point] *
             points.At(offsets, point).corners[corner % 4].weight;
    });
    x_grad[at] = sum;
  });
}

template <class T>
Kernel PrepareBackward(Prepare& ctx) {
  const Points points(ctx);
  const int64_t targets = ctx.Input("X").shape[0] * points.window.groups * points.window.pixels();
  const Sorter sorter(ctx, ctx.HasOutput("X@GRAD") ? 4 * points.count : 0, targets);
  return [points, targets, sorter](const Run& run) {
    if (run.HasOutput("X@GRAD")) ImageGradient<T>(run, points, sorter, targets);
    if (run.HasOutput("Offset@GRAD") || run.HasOutput("Mask@GRAD")) PointGradients<T>(run, points);
  };
}

}  // namespace

OARLOCK_GPU_KERNELS() {
  FloatTypes::RegisterExact("prim.deformable_im2col", OARLOCK_FOR_TYPE(PrepareForward));
  FloatTypes::RegisterExact("prim.deformable_im2col_grad", OARLOCK_FOR_TYPE(PrepareBackward));
}

}  // namespace oarlock::gpu
