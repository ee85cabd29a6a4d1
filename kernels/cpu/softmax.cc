// softmax, log_softmax, one element of each row of that, and their gradients.
#include <cmath>
#include <limits>
#include <numbers>

#include "kernels/cpu/indices.h"
#include "kernels/cpu/types.h"
#include "kernels/cpu/unary.h"
#include "platform/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/softmax.cc"
#include "kernels/cpu/for_each_target.h"
// Once for each target.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

#include "kernels/cpu/lanes.inc"

// The elements that are normalized together, as a series of packs. A pack runs along the axis where
// that is innermost; else its lanes belong to neighbouring lines.
template <class T>
struct Line {
  // Calls visit(offset, count) for each pack.
  template <class Visitor>
  HWY_INLINE HWY_FLATTEN void Each(const Visitor& visit) const {
    int64_t i = 0;
    for (; is_row && i + kWidth<T> <= size; i += kWidth<T>) visit(i, kWidth<T>);
    for (; i < size; i += is_row ? kWidth<T> : 1) visit(i * stride, is_row ? size - i : lanes);
  }

  HWY_INLINE Pack<T> Max(const T* x) const {
    Pack<T> most = -kInfinity;
    Each([&](int64_t at, int64_t count) HWY_ATTR {
      const Pack<T> value = FirstOr(Load(x + at, count), count, most);
      most = EitherLarger(value, most);
    });
    return is_row ? MaxOfLanes(most) : most;
  }

  // In two levels, so that a long line loses little to rounding.
  template <class Term>
  HWY_INLINE Pack<T> Sum(const Term& term) const {
    Pack<T> total = 0;
    Pack<T> part = 0;
    int64_t terms = 0;
    Each([&](int64_t at, int64_t count) HWY_ATTR {
      part = part + FirstOr(term(at, count), count, 0);
      if (++terms % 128 != 0) return;
      total = total + part;
      part = 0;
    });
    return is_row ? SumOfLanes(total + part) : total + part;
  }

  int64_t size;
  int64_t stride;
  int64_t lanes;
  bool is_row;
};

// A NaN need not reach the maximum: it reaches every result through the sum.
template <class T>
HWY_FLATTEN void Forward(const Line<T> line, bool is_log, const T* x, T* out) {
  const Pack<T> most = line.Max(x);
  const Pack<T> sum = line.Sum([&](int64_t at, int64_t count) HWY_ATTR {
    const Pack<T> shifted = Load(x + at, count) - most;
    const Pack<T> power = Exp(shifted);
    Store(is_log ? shifted : power, out + at, count);
    return power;
  });
  const Pack<T> norm = is_log ? Log(sum) : 1 / sum;
  line.Each([&](int64_t at, int64_t count) HWY_ATTR {
    const Pack<T> value = Load(out + at, count);
    Store(is_log ? value - norm : value * norm, out + at, count);
  });
}

template <class T>
HWY_FLATTEN void Backward(const Line<T> line, bool is_log, const T* out, const T* grad, T* result) {
  const Pack<T> sum = line.Sum([&](int64_t at, int64_t count) HWY_ATTR {
    return is_log ? Load(grad + at, count) : Load(grad + at, count) * Load(out + at, count);
  });
  line.Each([&](int64_t at, int64_t count) HWY_ATTR {
    const Pack<T> y = Load(out + at, count);
    const Pack<T> dy = Load(grad + at, count);
    Store(is_log ? dy - Exp(y) * sum : (dy - sum) * y, result + at, count);
  });
}

template <class T>
Kernel PrepareSoftmax(PrepareContext& ctx) {
  const UnarySlots slots(ctx.def());
  const AxisSplit split(ctx.Input(slots.input).shape, ctx.Int("axis"));
  ctx.AllowInPlace(slots.is_gradient() ? slots.grad : slots.input, slots.output);
  return [slots, split, is_log = slots.forward_type == "log_softmax"](const KernelContext& run) {
    const T* input = run.In<T>(slots.input);
    const T* grad = run.In<T>(slots.grad);
    T* output = run.Out<T>(slots.output);
    const int64_t packs = (split.inner + kWidth<T> - 1) / kWidth<T>;
    const int64_t work = 4 * split.size * std::min(split.inner, kWidth<T>);
    ParallelFor(split.outer * packs, GrainFor(work), [&](int64_t begin, int64_t end) HWY_ATTR {
      for (int64_t item = begin; item < end; ++item) {
        const int64_t column = item % packs * kWidth<T>;
        const int64_t at = item / packs * split.size * split.inner + column;
        const Line<T> line{split.size, split.inner, std::min(kWidth<T>, split.inner - column),
                           split.inner == 1};
        if (grad == nullptr) {
          Forward(line, is_log, input + at, output + at);
        } else {
          Backward(line, is_log, input + at, grad + at, output + at);
        }
      }
    });
  };
}

// Norms holds each row's maximum, and the logarithm of its sum of exponentials less that.
void PickLogSoftmax(const KernelContext& run) {
  const int64_t size = run.Input("X").shape.back();
  const float* rows = run.In<float>("X");
  const auto* index = run.In<int64_t>("Index");
  float* out = run.Out<float>("Out");
  float* norms = run.Out<float>("Norms");
  ParallelFor(
      run.Input("Index").numel(), GrainFor(4 * size), [&](int64_t begin, int64_t end) HWY_ATTR {
        const Line<float> line{size, 1, 1, true};
        for (int64_t row = begin; row < end; ++row) {
          const float* x = rows + row * size;
          const Lanes most = line.Max(x);
          const Lanes log_sum = Log(line.Sum(
              [&](int64_t at, int64_t count) HWY_ATTR { return Exp(Load(x + at, count) - most); }));
          Store(x[CheckedIndex(index[row], size)] - most - log_sum, out + row, 1);
          Store(most, norms + 2 * row, 1);
          Store(log_sum, norms + 2 * row + 1, 1);
        }
      });
}

void PickLogSoftmaxGradient(const KernelContext& run) {
  const int64_t size = run.Input("X").shape.back();
  const float* x = run.In<float>("X");
  const auto* index = run.In<int64_t>("Index");
  const float* norms = run.In<float>("Norms");
  const float* grad = run.In<float>("Out@GRAD");
  float* result = run.Out<float>("X@GRAD");
  ParallelFor(run.Input("Index").numel(), GrainFor(4 * size),
              [&](int64_t begin, int64_t end) HWY_ATTR {
                for (int64_t row = begin; row < end; ++row) {
                  const Lanes most = norms[2 * row];
                  const Lanes log_sum = norms[2 * row + 1];
                  const Lanes factor = -grad[row];
                  ForEachPack(size, [&, first = row * size](int64_t at, auto count) HWY_ATTR {
                    Store(Exp(Load(x + first + at, count) - most - log_sum) * factor,
                          result + first + at, count);
                  });
                  result[row * size + CheckedIndex(index[row], size)] += grad[row];
                }
              });
}

Kernel PreparePick(PrepareContext& ctx) {
  if (!ctx.Has("Norms")) return PickLogSoftmax;
  ctx.AllowInPlace("X", "X@GRAD");
  return PickLogSoftmaxGradient;
}

Kernel PrepareFloatSoftmax(PrepareContext& ctx) { return PrepareSoftmax<float>(ctx); }

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::cpu {

HWY_EXPORT(PrepareFloatSoftmax);
HWY_EXPORT(PreparePick);

OARLOCK_REGISTER() {
  for (const char* type : {"fused.log_softmax_at", "fused.log_softmax_at_grad"})
    RegisterTuned(type, kCpu, {DataType::kFloat32}, "vector", OARLOCK_DISPATCH(PreparePick));
  for (const char* type : {"softmax", "softmax_grad", "log_softmax", "log_softmax_grad"}) {
    RegisterKernel(type, kCpu, {DataType::kFloat32}, "vector",
                   OARLOCK_DISPATCH(PrepareFloatSoftmax));
    RegisterKernel(type, kCpu, {DataType::kFloat64}, "loop",
                   HWY_STATIC_DISPATCH(PrepareSoftmax) < double >);
  }
}

}  // namespace oarlock::cpu
#endif
