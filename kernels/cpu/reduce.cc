// Reductions, as a tree of short ones. Rounding then grows with the logarithm of the count, and
// does not depend on the number of threads.
#include <algorithm>
#include <limits>
#include <numeric>

#include "framework/complex.h"
#include "kernels/cpu/types.h"
#include "kernels/functors/binary.h"
#include "operators/rules.h"
#include "platform/allocator.h"
#include "platform/parallel.h"

#ifndef OARLOCK_REDUCE_PASS
#define OARLOCK_REDUCE_PASS
namespace oarlock::cpu {

// Reduces [outer, size, inner] to [outer, chunks, inner], in items that threads can share out.
struct ReducePass {
  static constexpr int64_t kStrip = 1024;

  int64_t chunk() const { return inner == 1 ? 4096 : 128; }
  int64_t chunks() const { return std::max<int64_t>((size + chunk() - 1) / chunk(), 1); }
  int64_t strips() const { return (inner + kStrip - 1) / kStrip; }

  int64_t outer;
  int64_t size;
  int64_t inner;
};

using ReduceLoop = void (*)(const ReducePass&, const std::byte*, std::byte*, int64_t, int64_t);

Kernel PrepareReduction(PrepareContext& ctx, ReduceLoop loop);

}  // namespace oarlock::cpu
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/reduce.cc"
#include "kernels/cpu/for_each_target.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

template <const auto& kFunctor, class T>
T ReduceRow(const T* x, int64_t count) {
  constexpr int64_t kWidth = std::is_floating_point_v<T> ? 128 / sizeof(T) : 1;
  T total = functors::Identity<T>(kFunctor);
  int64_t i = 0;
  if (kWidth > 1 && count >= kWidth) {
    T lanes[kWidth];
    std::copy_n(x, kWidth, lanes);
    for (i = kWidth; i + kWidth <= count; i += kWidth) {
      OARLOCK_INDEPENDENT
      for (int64_t k = 0; k < kWidth; ++k) lanes[k] = kFunctor(lanes[k], x[i + k]);
    }
    OARLOCK_UNROLL for (int64_t half = kWidth / 2; half > 0; half /= 2) {
      OARLOCK_UNROLL for (int64_t k = 0; k < half; ++k) lanes[k] =
          kFunctor(lanes[k], lanes[k + half]);
    }
    total = kFunctor(total, lanes[0]);
  }
  for (; i < count; ++i) total = kFunctor(total, x[i]);
  return total;
}

template <const auto& kFunctor, class T>
void ReduceItems(const ReducePass& pass, const std::byte* from, std::byte* to, int64_t begin,
                 int64_t end) {
  const int64_t strips = pass.strips();
  const int64_t chunks = pass.chunks();
  // Whole rows are short work, beside which the divisions below would count.
  for (; pass.inner == 1 && chunks == 1 && begin < end; ++begin) {
    reinterpret_cast<T*>(to)[begin] =
        ReduceRow<kFunctor>(reinterpret_cast<const T*>(from) + begin * pass.size, pass.size);
  }
  for (int64_t item = begin; item < end; ++item) {
    const int64_t column = item % strips * ReducePass::kStrip;
    const int64_t result = item / strips;
    const int64_t first = result % chunks * pass.chunk();
    const int64_t count = std::min(pass.chunk(), pass.size - first);
    const T* x = reinterpret_cast<const T*>(from) +
                 (result / chunks * pass.size + first) * pass.inner + column;
    T* out = reinterpret_cast<T*>(to) + result * pass.inner + column;
    if (pass.inner == 1) {
      *out = ReduceRow<kFunctor>(x, count);
      continue;
    }
    const int64_t width = std::min(ReducePass::kStrip, pass.inner - column);
    std::fill_n(out, width, functors::Identity<T>(kFunctor));
    for (int64_t row = 0; row < count; ++row, x += pass.inner) {
      OARLOCK_INDEPENDENT
      for (int64_t i = 0; i < width; ++i) out[i] = kFunctor(out[i], x[i]);
    }
  }
}

template <const auto& kFunctor, class Set>
Kernel PrepareWith(PrepareContext& ctx) {
  return PrepareReduction(
      ctx, Set::Visit(ctx.Input("X").dtype, []<class T>(T) { return &ReduceItems<kFunctor, T>; }));
}

Kernel PrepareFloatReduction(PrepareContext& ctx) {
  const std::string& type = ctx.def().type;
  if (type == "prim.reduce_sum") return PrepareWith<functors::kAdd, FloatTypes>(ctx);
  if (type == "prim.reduce_prod") return PrepareWith<functors::kMul, FloatTypes>(ctx);
  if (type == "prim.reduce_max") return PrepareWith<functors::kMax, FloatTypes>(ctx);
  return PrepareWith<functors::kMin, FloatTypes>(ctx);
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::cpu {
namespace {

HWY_EXPORT(PrepareFloatReduction);

// The passes for each run of reduced axes that are neighbours in memory, from the innermost out.
std::vector<ReducePass> PlanPasses(const TensorMeta& x, const Shape& result) {
  if (x.numel() == 0) return {{1, 0, Numel(result)}};
  const Shape from = x.layout.empty() ? x.shape : Permuted(x.shape, x.layout);
  const Shape to = x.layout.empty() ? result : Permuted(result, x.layout);
  std::vector<ReducePass> passes;
  for (int64_t end = x.rank(); end > 0;) {
    int64_t begin = end;
    while (begin > 0 && to[begin - 1] == 1) --begin;
    ReducePass pass{Numel(from, 0, begin), Numel(from, begin, end), Numel(to, end, x.rank())};
    // Short rows are first added as longer ones, which fill the vectors.
    const bool is_narrow = pass.inner > 1 && pass.inner < 128 && pass.size >= 256;
    const int64_t fold = is_narrow ? std::gcd(pass.size, 16) : 1;
    for (ReducePass wide{pass.outer, pass.size / fold, pass.inner * fold}; wide.size > 1;
         wide.size = wide.chunks())
      passes.push_back(wide);
    if (fold > 1) passes.push_back({pass.outer, fold, pass.inner});
    end = begin - 1;
  }
  if (passes.empty()) passes.push_back({1, 1, x.numel()});
  return passes;
}

template <const auto& kFunctor, class ScalarTypes>
void RegisterReduction(std::string_view type) {
  RegisterKernel(type, kCpu, FloatTypes::kSet, "vector", OARLOCK_DISPATCH(PrepareFloatReduction));
  RegisterKernel(type, kCpu, ScalarTypes::kSet, "loop", HWY_STATIC_DISPATCH(PrepareWith) < kFunctor,
                 ScalarTypes >);
}

}  // namespace

Kernel PrepareReduction(PrepareContext& ctx, ReduceLoop loop) {
  const TensorMeta& x = ctx.Input("X");
  ctx.SetOutputLayout("Out", ctx.KeepLayout("X"));
  const std::vector<ReducePass> passes = PlanPasses(x, ctx.Output("Out").shape);
  // Passes write to the two halves of the scratch in turn, and the first writes the most.
  const size_t half =
      AlignUp(ByteSize(x.dtype, {passes[0].outer, passes[0].chunks(), passes[0].inner}));
  ctx.RequireScratch(half * std::min<size_t>(passes.size() - 1, 2));
  return [passes, half, loop](const KernelContext& run) {
    const std::byte* from = run.InputTensor("X").raw();
    for (size_t i = 0; i < passes.size(); ++i) {
      const ReducePass& pass = passes[i];
      std::byte* to = i + 1 == passes.size() ? run.OutputTensor("Out").mutable_raw()
                                             : run.Scratch<std::byte>() + i % 2 * half;
      const int64_t work =
          std::min(pass.size, pass.chunk()) * std::min(pass.inner, ReducePass::kStrip);
      ParallelFor(pass.outer * pass.chunks() * pass.strips(), GrainFor(work),
                  [&](int64_t begin, int64_t end) { loop(pass, from, to, begin, end); });
      from = to;
    }
  };
}

OARLOCK_REGISTER() {
  using OtherNumbers = Types<int32_t, int64_t, uint64_t, Complex64, Complex128>;
  RegisterReduction<functors::kAdd, OtherNumbers>("prim.reduce_sum");
  RegisterReduction<functors::kMul, OtherNumbers>("prim.reduce_prod");
  RegisterReduction<functors::kMax, IntegerTypes>("prim.reduce_max");
  RegisterReduction<functors::kMin, IntegerTypes>("prim.reduce_min");
}

}  // namespace oarlock::cpu
#endif
