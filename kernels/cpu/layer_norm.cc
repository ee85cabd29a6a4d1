// fused.layer_norm: a layer norm along the last axis whose statistics nothing reads.
#include <cmath>
#include <limits>
#include <numbers>

#include "framework/kernel.h"
#include "platform/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/layer_norm.cc"
#include "kernels/cpu/for_each_target.h"
// Once for each target.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

#include "kernels/cpu/lanes.inc"

// In two levels, so that a long row loses little to rounding, and short sums overlap.
template <class Term>
HWY_INLINE Lanes MeanOfRow(const float* row, int64_t size, const Term& term) {
  constexpr int64_t kPart = 16 * kWidth<float>;
  Lanes total = 0;
  for (int64_t first = 0; first < size; first += kPart) {
    Lanes part = 0;
    ForEachPack(std::min(kPart, size - first), [&](int64_t at, auto count) HWY_ATTR {
      part = part + FirstOr(term(Load(row + first + at, count)), count, 0);
    });
    total = total + part;
  }
  return SumOfLanes(total) / static_cast<double>(size);
}

HWY_FLATTEN void NormalizeRow(const float* x, const float* scale, const float* bias, int64_t size,
                              double epsilon, float* y) {
  const Lanes mean = MeanOfRow(x, size, [](Lanes value) HWY_ATTR { return value; });
  const Lanes variance =
      MeanOfRow(x, size, [&](Lanes value) HWY_ATTR { return (value - mean) * (value - mean); });
  const Lanes inverse = 1 / Sqrt(variance + epsilon);
  ForEachPack(size, [&](int64_t at, auto count) HWY_ATTR {
    const Lanes normalized = (Load(x + at, count) - mean) * inverse;
    Store(MulAdd(normalized, Load(scale + at, count), Load(bias + at, count)), y + at, count);
  });
}

Kernel PrepareRowNorm(PrepareContext& ctx) {
  ctx.AllowInPlace("X", "Y");
  const int64_t size = ctx.Input("X").shape.back();
  return [size, rows = ctx.Input("X").numel() / size,
          epsilon = ctx.Float("epsilon")](const KernelContext& run) {
    const float* x = run.In<float>("X");
    const float* scale = run.In<float>("Scale");
    const float* bias = run.In<float>("Bias");
    float* y = run.Out<float>("Y");
    ParallelFor(rows, GrainFor(2 * size), [&](int64_t begin, int64_t end) {
      for (int64_t at = begin * size; at < end * size; at += size)
        NormalizeRow(x + at, scale, bias, size, epsilon, y + at);
    });
  };
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::cpu {

HWY_EXPORT(PrepareRowNorm);

OARLOCK_REGISTER() {
  RegisterTuned("fused.layer_norm", kCpu, {DataType::kFloat32}, "vector",
                OARLOCK_DISPATCH(PrepareRowNorm));
}

}  // namespace oarlock::cpu
#endif
