#include "kernels/functors/binary.h"
#include "kernels/gpu/launch.cuh"
#include "kernels/gpu/numbers.cuh"
#include "kernels/gpu/reduce.h"

namespace oarlock::gpu {
namespace {

using functors::Add;

template <class T>
Kernel PrepareForward(Prepare& ctx) {
  const Lines rows = Lines::Along(ctx.Input("X").shape, 1);
  const auto epsilon = static_cast<T>(ctx.Float("epsilon"));
  return [rows, epsilon](const Run& run) {
    const T* x = run.In<T>("X");
    const T* scale = run.In<T>("Scale");
    const T* bias = run.In<T>("Bias");
    T* y = run.Out<T>("Y");
    T* means = run.Out<T>("Mean");
    T* variances = run.Out<T>("Variance");
    ForEachLine(run, rows, [=] __device__(const Team& team, int64_t row) {
      const T* own = x + row * rows.size;
      const auto width = static_cast<T>(rows.size);
      const T mean = team.Reduce(rows.size, T{}, Add{}, [&](int64_t k) { return own[k]; }) / width;
      const auto square = [&](int64_t k) { return (own[k] - mean) * (own[k] - mean); };
      const T variance = team.Reduce(rows.size, T{}, Add{}, square) / width;
      const T inverse = 1 / std::sqrt(variance + epsilon);
      team.Each(rows.size, [&](int64_t k) {
        y[row * rows.size + k] = (own[k] - mean) * inverse * scale[k] + bias[k];
      });
      if (!team.leads()) return;
      means[row] = mean;
      variances[row] = variance;
    });
  };
}

template <class T>
Kernel PrepareBackward(Prepare& ctx) {
  if (!ctx.Has("Mean") || !ctx.Has("Variance")) return {};
  const Meta input = ctx.Input("X");
  const Lines rows = Lines::Along(input.shape, 1);
  const auto epsilon = static_cast<T>(ctx.Float("epsilon"));
  const Scratch scale_terms = ctx.Reserve<T>(ctx.HasOutput("Scale@GRAD") ? input.numel() : 0);
  const Reducer columns(ctx, kDtypeOf<T>, input.shape, {1, rows.size});
  return [rows, epsilon, scale_terms, columns](const Run& run) {
    const T* x = run.In<T>("X");
    const T* scale = run.In<T>("Scale");
    const T* means = run.In<T>("Mean");
    const T* variances = run.In<T>("Variance");
    const T* grad = run.In<T>("Y@GRAD");
    T* x_grad = run.Out<T>("X@GRAD");
    T* terms = run.At<T>(scale_terms);
    ForEachLine(run, rows, [=] __device__(const Team& team, int64_t row) {
      const int64_t first = row * rows.size;
      const auto width = static_cast<T>(rows.size);
      const T inverse = 1 / std::sqrt(variances[row] + epsilon);
      const auto normal = [&](int64_t k) { return (x[first + k] - means[row]) * inverse; };
      const auto scaled = [&](int64_t k) { return grad[first + k] * scale[k]; };
      const T shift = team.Reduce(rows.size, T{}, Add{}, scaled) / width;
      const T tilt = team.Reduce(rows.size, T{}, Add{}, [&](int64_t k) {
        return scaled(k) * normal(k);
      }) / width;
      team.Each(rows.size, [&](int64_t k) {
        if (terms != nullptr) terms[first + k] = grad[first + k] * normal(k);
        if (x_grad != nullptr) x_grad[first + k] = (scaled(k) - shift - normal(k) * tilt) * inverse;
      });
    });
    if (run.HasOutput("Scale@GRAD"))
      columns.Reduce<T, Add>(run, run.Out("Scale@GRAD"), {terms, kDtypeOf<T>});
    if (run.HasOutput("Bias@GRAD"))
      columns.Reduce<T, Add>(run, run.Out("Bias@GRAD"), run.In("Y@GRAD"));
  };
}

}  // namespace

OARLOCK_GPU_KERNELS() {
  FloatTypes::RegisterExact("prim.layer_norm", OARLOCK_FOR_TYPE(PrepareForward));
  FloatTypes::RegisterExact("prim.layer_norm_grad", OARLOCK_FOR_TYPE(PrepareBackward));
}

}  // namespace oarlock::gpu
