// prim.deformable_im2col and its gradient.
#include <cmath>

#include "kernels/cpu/strided.h"
#include "kernels/cpu/types.h"
#include "kernels/functors/sample.h"
#include "operators/window.h"
#include "platform/parallel.h"

namespace oarlock::cpu {
namespace {

using functors::Sample;

// Where the tensors keep what belongs to one sample point in one channel.
struct Offsets {
  int64_t plane;
  int64_t column;
  int64_t mask;
  int64_t row_offset;
  int64_t column_offset;
};

// A thread takes whole groups of an image, so no two write the same element.
template <class T, class Visitor>
void ForEachSample(const KernelContext& ctx, const Visitor& visit) {
  const Window window = Window::Of(ctx);
  const Shape out = window.Positions();
  const int64_t positions = Numel(out);
  const int64_t cells = Numel(window.kernel);
  const int64_t pixels = Numel(window.image);
  const Shape& shape = ctx.Input("X").shape;
  const int64_t channels = shape[1] / window.groups;
  const T* offsets = ctx.In<T>("Offset");
  const auto coordinate = [&](int64_t axis, int64_t position, int64_t cell) {
    return static_cast<double>(position * window.strides[axis] + cell * window.dilations[axis] -
                               window.pad_before(axis));
  };
  ParallelFor(
      shape[0] * window.groups, GrainFor(8 * channels * cells * positions),
      [&](int64_t begin, int64_t end) {
        for (int64_t point = begin * cells * positions; point < end * cells * positions; ++point) {
          const int64_t position = point % positions;
          const int64_t cell = point / positions % cells;
          const int64_t group = point / positions / cells;
          const int64_t at = 2 * point - position;
          const Sample<T> sample(
              window.image[0], window.image[1],
              coordinate(0, position / out[1], cell / window.kernel[1]) + offsets[at],
              coordinate(1, position % out[1], cell % window.kernel[1]) + offsets[at + positions]);
          for (int64_t channel = group * channels; channel < (group + 1) * channels; ++channel) {
            visit(sample, Offsets{channel * pixels, (channel * cells + cell) * positions + position,
                                  point, at, at + positions});
          }
        }
      });
}

template <class T>
void Forward(const KernelContext& ctx) {
  const T* x = ctx.In<T>("X");
  const T* mask = ctx.In<T>("Mask");
  T* out = ctx.Out<T>("Out");
  ForEachSample<T>(ctx, [&](const Sample<T>& sample, const Offsets& at) {
    out[at.column] = mask[at.mask] * sample.Read(x + at.plane, &Sample<T>::Corner::weight);
  });
}

template <class T>
void Backward(const KernelContext& ctx) {
  using Corner = typename Sample<T>::Corner;
  const auto zeroed = [&](std::string_view slot) {
    if (ctx.HasOutput(slot)) FillZeros(ctx.OutputTensor(slot));
    return ctx.Out<T>(slot);
  };
  const T* x = ctx.In<T>("X");
  const T* mask = ctx.In<T>("Mask");
  const T* grad = ctx.In<T>("Out@GRAD");
  T* x_grad = zeroed("X@GRAD");
  T* offset_grad = zeroed("Offset@GRAD");
  T* mask_grad = zeroed("Mask@GRAD");
  ForEachSample<T>(ctx, [&](const Sample<T>& sample, const Offsets& at) {
    const T masked = grad[at.column] * mask[at.mask];
    for (int i = 0; x_grad != nullptr && i < sample.count; ++i) {
      x_grad[at.plane + sample.corners[i].pixel] += masked * sample.corners[i].weight;
    }
    if (offset_grad != nullptr) {
      offset_grad[at.row_offset] += masked * sample.Read(x + at.plane, &Corner::weight_by_row);
      offset_grad[at.column_offset] +=
          masked * sample.Read(x + at.plane, &Corner::weight_by_column);
    }
    if (mask_grad != nullptr)
      mask_grad[at.mask] += grad[at.column] * sample.Read(x + at.plane, &Corner::weight);
  });
}

}  // namespace

OARLOCK_REGISTER() {
  FloatTypes::Register("prim.deformable_im2col", "loop", OARLOCK_FOR_TYPE(Forward));
  FloatTypes::Register("prim.deformable_im2col_grad", "loop", OARLOCK_FOR_TYPE(Backward));
}

}  // namespace oarlock::cpu
