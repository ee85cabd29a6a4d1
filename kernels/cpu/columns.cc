#include "kernels/cpu/columns.h"

#include <algorithm>

#include "kernels/cpu/types.h"
#include "platform/parallel.h"

namespace oarlock::cpu {

Columns::Columns(const Window& window)
    : pixels_(Numel(window.image)),
      cells_(Numel(window.kernel)),
      positions_(Numel(window.Positions())) {
  for (int64_t i = 0; i < window.rank(); ++i) {
    axes_[3 - window.rank() + i] = {window.image[i],      window.kernel[i],
                                    window.strides[i],    window.dilations[i],
                                    window.pad_before(i), window.Positions()[i]};
  }
}

template <class Visitor>
void Columns::ForEachRun(const Visitor& visit) const {
  // Position p of a cell reads the image at p * stride + shift, which exists for p in [begin, end).
  struct Reach {
    int64_t shift;
    int64_t begin;
    int64_t end;
  };
  const auto reach = [](const Axis& axis, int64_t cell) {
    const int64_t shift = cell * axis.dilation - axis.pad;
    const auto first_at = [&](int64_t index) {
      return std::clamp<int64_t>((index - shift + axis.stride - 1) / axis.stride, 0,
                                 axis.positions);
    };
    return Reach{shift, first_at(0), first_at(axis.image)};
  };
  const auto& [depth, height, width] = axes_;
  for (int64_t cell = 0; cell < cells_; ++cell) {
    const Reach d = reach(depth, cell / width.kernel / height.kernel);
    const Reach h = reach(height, cell / width.kernel % height.kernel);
    const Reach w = reach(width, cell % width.kernel);
    for (int64_t z = d.begin; z < d.end && w.begin < w.end; ++z) {
      for (int64_t y = h.begin; y < h.end; ++y) {
        const int64_t row =
            (z * depth.stride + d.shift) * height.image + y * height.stride + h.shift;
        visit(cell * positions_ + (z * height.positions + y) * width.positions + w.begin,
              row * width.image + w.begin * width.stride + w.shift, w.end - w.begin);
      }
    }
  }
}

template <class T>
void Columns::FromImage(const T* image, int64_t channels, T* columns) const {
  const int64_t size = cells_ * positions_;
  const int64_t stride = axes_[2].stride;
  ParallelFor(channels, GrainFor(size), [&](int64_t begin, int64_t end) {
    for (int64_t channel = begin; channel < end; ++channel) {
      T* to = columns + channel * size;
      const T* from = image + channel * pixels_;
      std::fill_n(to, size, T{});
      ForEachRun([=](int64_t column, int64_t pixel, int64_t count) {
        for (int64_t i = 0; i < count; ++i) to[column + i] = from[pixel + i * stride];
      });
    }
  });
}

template <class T>
void Columns::ToImage(const T* columns, int64_t channels, T* image) const {
  const int64_t size = cells_ * positions_;
  const int64_t stride = axes_[2].stride;
  ParallelFor(channels, GrainFor(size), [&](int64_t begin, int64_t end) {
    for (int64_t channel = begin; channel < end; ++channel) {
      T* to = image + channel * pixels_;
      const T* from = columns + channel * size;
      std::fill_n(to, pixels_, T{});
      ForEachRun([=](int64_t column, int64_t pixel, int64_t count) {
        for (int64_t i = 0; i < count; ++i) to[pixel + i * stride] += from[column + i];
      });
    }
  });
}

template void Columns::FromImage(const float*, int64_t, float*) const;
template void Columns::FromImage(const double*, int64_t, double*) const;
template void Columns::ToImage(const float*, int64_t, float*) const;
template void Columns::ToImage(const double*, int64_t, double*) const;

namespace {

template <class T>
void Im2Col(const KernelContext& ctx) {
  Columns(Window::Of(ctx))
      .FromImage(ctx.In<T>("X"), Numel(ctx.Input("X").shape, 0, 2), ctx.Out<T>("Out"));
}

template <class T>
void Col2Im(const KernelContext& ctx) {
  Columns(Window::Of(ctx))
      .ToImage(ctx.In<T>("X"), Numel(ctx.Output("Out").shape, 0, 2), ctx.Out<T>("Out"));
}

}  // namespace

OARLOCK_REGISTER() {
  FloatTypes::Register("prim.im2col", "loop", OARLOCK_FOR_TYPE(Im2Col));
  FloatTypes::Register("prim.col2im", "loop", OARLOCK_FOR_TYPE(Col2Im));
}

}  // namespace oarlock::cpu
