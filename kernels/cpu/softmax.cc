// softmax, log_softmax and their gradients.
#include <cmath>
#include <limits>
#include <numbers>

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
  HWY_INLINE void Each(const Visitor& visit) const {
    for (int64_t i = 0; i < size; i += is_row ? kWidth<T> : 1) {
      visit(i * stride, is_row ? std::min(kWidth<T>, size - i) : lanes);
    }
  }

  HWY_INLINE Pack<T> Max(const T* x) const {
    Pack<T> most = -kInfinity;
    Each([&](int64_t at, int64_t count) HWY_ATTR {
      const Pack<T> value = FirstOr(Load(x + at, count), count, most);
      most = If(value > most, value, most);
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
void Forward(const Line<T>& line, bool is_log, const T* x, T* out) {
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
void Backward(const Line<T>& line, bool is_log, const T* out, const T* grad, T* result) {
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

Kernel PrepareFloatSoftmax(PrepareContext& ctx) { return PrepareSoftmax<float>(ctx); }

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::cpu {

HWY_EXPORT(PrepareFloatSoftmax);

OARLOCK_REGISTER() {
  for (const char* type : {"softmax", "softmax_grad", "log_softmax", "log_softmax_grad"}) {
    RegisterKernel(type, kCpu, {DataType::kFloat32}, "vector",
                   OARLOCK_DISPATCH(PrepareFloatSoftmax));
    RegisterKernel(type, kCpu, {DataType::kFloat64}, "loop",
                   HWY_STATIC_DISPATCH(PrepareSoftmax) < double >);
  }
}

}  // namespace oarlock::cpu
#endif
