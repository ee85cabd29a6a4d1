// Kernels that read the offsets of a LoD.
#include <algorithm>
#include <cmath>

#include "kernels/cpu/indices.h"
#include "kernels/cpu/sequences.h"
#include "kernels/cpu/strided.h"
#include "kernels/cpu/types.h"
#include "kernels/functors/sequence.h"
#include "platform/parallel.h"

namespace oarlock::cpu {
namespace {

using functors::PoolType;
using functors::Selection;

// Calls visit(offset in the result, column, selection) for each element of the result.
template <class T, class Visitor>
void ForEachPooled(const KernelContext& ctx, const Visitor& visit) {
  const Ints& offsets = InnermostOffsets(ctx, "X");
  const int64_t sequences = std::ssize(offsets) - 1;
  const int64_t width = RowSize(ctx.Input("X"));
  const PoolType type = functors::PoolTypeNamed(ctx.String("pooltype"));
  const T* x = ctx.In<T>("X");
  ParallelFor(sequences, GrainFor(width * (1 + offsets.back() / (sequences + 1))),
              [&](int64_t begin, int64_t end) {
                for (int64_t i = begin; i < end; ++i) {
                  for (int64_t k = 0; k < width; ++k)
                    visit(i * width + k, k,
                          functors::Select(type, x + k, width, offsets[i], offsets[i + 1]));
                }
              });
}

template <class T>
void SequencePool(const KernelContext& ctx) {
  const int64_t width = RowSize(ctx.Input("X"));
  const double padding = ctx.Float("pad_value");
  const bool is_max = functors::PoolTypeNamed(ctx.String("pooltype")) == PoolType::kMax;
  const T* x = ctx.In<T>("X");
  T* out = ctx.Out<T>("Out");
  auto* max_index = ctx.Out<int32_t>("MaxIndex");
  ForEachPooled<T>(ctx, [&](int64_t at, int64_t column, const Selection& rows) {
    double sum = 0;
    for (int64_t row = rows.begin; row < rows.end; ++row) sum += x[row * width + column];
    const bool is_empty = rows.begin == rows.end;
    out[at] = static_cast<T>(is_empty ? padding : sum * rows.weight);
    max_index[at] = is_max && !is_empty ? static_cast<int32_t>(rows.begin) : -1;
  });
}

template <class T>
void SequencePoolGradient(const KernelContext& ctx) {
  FillZeros(ctx.OutputTensor("X@GRAD"));
  const int64_t width = RowSize(ctx.Input("X"));
  const T* grad = ctx.In<T>("Out@GRAD");
  T* x_grad = ctx.Out<T>("X@GRAD");
  ForEachPooled<T>(ctx, [&](int64_t at, int64_t column, const Selection& rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row)
      x_grad[row * width + column] = static_cast<T>(grad[at] * rows.weight);
  });
}

template <class T>
void PositionEncoding(const KernelContext& ctx) {
  const Shape& shape = ctx.Input("X").shape;
  const Ints* offsets = shape.size() == 2 ? &InnermostOffsets(ctx, "X") : nullptr;
  const int64_t half = shape.back() / 2;
  T* out = ctx.Out<T>("Out");
  ParallelFor(Numel(shape) / shape.back(), GrainFor(32 * half), [&](int64_t begin, int64_t end) {
    for (int64_t k = 0; k < half; ++k) {
      const double period = functors::EncodingPeriod(k, half);
      for (int64_t row = begin; row < end; ++row) {
        const int64_t step =
            offsets == nullptr ? row % shape[1]
                               : row - std::upper_bound(offsets->begin(), offsets->end(), row)[-1];
        out[2 * row * half + k] = static_cast<T>(std::sin(static_cast<double>(step) / period));
        out[(2 * row + 1) * half + k] =
            static_cast<T>(std::cos(static_cast<double>(step) / period));
      }
    }
  });
}

}  // namespace

OARLOCK_REGISTER() {
  FloatTypes::Register("sequence_pool", "loop", OARLOCK_FOR_TYPE(SequencePool));
  FloatTypes::Register("sequence_pool_grad", "loop", OARLOCK_FOR_TYPE(SequencePoolGradient));
  FloatTypes::Register("prim.position_encoding", "loop", OARLOCK_FOR_TYPE(PositionEncoding));
}

}  // namespace oarlock::cpu
