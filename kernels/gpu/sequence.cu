// Kernels that read the offsets of a LoD, which they upload on each run.
#include "kernels/functors/sequence.h"
#include "kernels/gpu/launch.cuh"
#include "kernels/gpu/numbers.cuh"

namespace oarlock::gpu {
namespace {

using functors::PoolType;
using functors::Selection;

template <class T>
Kernel PrepareSequencePool(Prepare& ctx) {
  ctx.ForbidReplay();
  const int64_t width = ctx.Input("X").row_size();
  const PoolType type = functors::PoolTypeNamed(ctx.String("pooltype"));
  const double padding = ctx.Float("pad_value");
  return [width, type, padding, count = ctx.Output("Out").numel()](const Run& run) {
    const std::shared_ptr<const int64_t> uploaded = run.Upload(run.SequenceOffsets("X"));
    const int64_t* offsets = uploaded.get();
    const T* x = run.In<T>("X");
    T* out = run.Out<T>("Out");
    auto* max_index = run.Out<int32_t>("MaxIndex");
    ForEach(run, count, [=] __device__(int64_t at) {
      const T* column = x + at % width;
      const Selection rows =
          functors::Select(type, column, width, offsets[at / width], offsets[at / width + 1]);
      double sum = 0;
      for (int64_t row = rows.begin; row < rows.end; ++row) sum += column[row * width];
      const bool is_empty = rows.begin == rows.end;
      out[at] = static_cast<T>(is_empty ? padding : sum * rows.weight);
      max_index[at] = type == PoolType::kMax && !is_empty ? static_cast<int32_t>(rows.begin) : -1;
    });
  };
}

template <class T>
Kernel PrepareSequencePoolGradient(Prepare& ctx) {
  ctx.ForbidReplay();
  const int64_t width = ctx.Input("X").row_size();
  const PoolType type = functors::PoolTypeNamed(ctx.String("pooltype"));
  return [width, type, count = ctx.Input("Out@GRAD").numel()](const Run& run) {
    const std::shared_ptr<const int64_t> uploaded = run.Upload(run.SequenceOffsets("X"));
    const int64_t* offsets = uploaded.get();
    const T* x = run.In<T>("X");
    const T* grad = run.In<T>("Out@GRAD");
    T* x_grad = run.Out<T>("X@GRAD");
    ForEach(run, count, [=] __device__(int64_t at) {
      const int64_t* own = offsets + at / width;
      const Selection rows = functors::Select(type, x + at % width, width, own[0], own[1]);
      for (int64_t row = own[0]; row < own[1]; ++row) {
        const bool is_chosen = rows.begin <= row && row < rows.end;
        x_grad[row * width + at % width] = is_chosen ? static_cast<T>(grad[at] * rows.weight) : 0;
      }
    });
  };
}

// For each row, its position in its sequence.
Ints StepsOf(const Ints& offsets) {
  Ints steps;
  for (size_t i = 1; i < offsets.size(); ++i) {
    for (int64_t step = 0; step < offsets[i] - offsets[i - 1]; ++step) steps.push_back(step);
  }
  return steps;
}

template <class T>
Kernel PreparePositionEncoding(Prepare& ctx) {
  const Meta x = ctx.Input("X");
  const int64_t time = x.shape[1];
  const int64_t half = x.shape.back() / 2;
  if (x.rank() == 2) ctx.ForbidReplay();
  return [time, half, has_lod = x.rank() == 2, count = x.numel() / 2](const Run& run) {
    const auto uploaded = has_lod ? run.Upload(StepsOf(run.SequenceOffsets("X"))) : nullptr;
    const int64_t* steps = uploaded.get();
    const Numbers<T> out{run.Out("Out")};
    ForEach(run, count, [=] __device__(int64_t i) {
      const int64_t row = i / half;
      const double angle = static_cast<double>(steps != nullptr ? steps[row] : row % time) /
                           functors::EncodingPeriod(i % half, half);
      out.Set(i + row * half, static_cast<T>(std::sin(angle)));
      out.Set(i + (row + 1) * half, static_cast<T>(std::cos(angle)));
    });
  };
}

}  // namespace

OARLOCK_GPU_KERNELS() {
  FloatTypes::RegisterExact("sequence_pool", OARLOCK_FOR_TYPE(PrepareSequencePool));
  FloatTypes::RegisterExact("sequence_pool_grad", OARLOCK_FOR_TYPE(PrepareSequencePoolGradient));
  FloatTypes::Register("prim.position_encoding", OARLOCK_FOR_TYPE(PreparePositionEncoding));
}

}  // namespace oarlock::gpu
