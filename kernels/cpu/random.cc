// prim.random.
#include "platform/random.h"

#include <bit>
#include <cstring>
#include <limits>

#include "kernels/cpu/types.h"
#include "kernels/functors/random.h"
#include "platform/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/random.cc"
#include "kernels/cpu/for_each_target.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

// What KeepDraw gives, in two loops that the compiler can vectorize.
void DrawMask(uint64_t key, uint32_t least_kept, int64_t first_pair, int64_t end_pair, bool* mask) {
  constexpr int64_t kPairs = 256;
  static_assert(std::endian::native == std::endian::little);
  for (int64_t first = first_pair; first < end_pair; first += kPairs) {
    const int64_t count = std::min(kPairs, end_pair - first);
    uint64_t pairs[kPairs];
    for (int64_t i = 0; i < count; ++i) pairs[i] = RandomBits(key, first + i);
    uint32_t halves[2 * kPairs];
    std::memcpy(halves, pairs, count * sizeof(uint64_t));
    auto* out = reinterpret_cast<uint8_t*>(mask) + 2 * first;
    OARLOCK_INDEPENDENT
    for (int64_t i = 0; i < 2 * count; ++i) out[i] = halves[i] >= least_kept ? 1 : 0;
  }
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::cpu {
namespace {

HWY_EXPORT(DrawMask);

template <class T, class Draw>
void Fill(const KernelContext& ctx, const Draw& draw) {
  uint64_t key = ctx.Bool("seeded") ? RandomBits(ctx.Int("seed"), 0) : ctx.random_key();
  if (ctx.Has("Seed")) key = RandomBits(ctx.InputTensor("Seed").ToInts()[0], 0);
  T* out = ctx.Out<T>("Out");
  const int64_t count = ctx.Output("Out").numel();
  if constexpr (std::is_same_v<T, bool>) {
    if (draw.least_kept <= UINT32_MAX && count > 0) {
      out[count - 1] = draw(key, count - 1);
      return ParallelFor(count / 2, kGrain / 2, [&](int64_t begin, int64_t end) {
        HWY_DYNAMIC_DISPATCH(DrawMask)(key, draw.least_kept, begin, end, out);
      });
    }
  }
  ParallelFor(count, kGrain / 4, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) out[i] = static_cast<T>(draw(key, i));
  });
}

template <class T>
void DrawAs(const KernelContext& ctx) {
  functors::VisitDraw<T>(ctx.String("distribution"), ctx.Float("a"), ctx.Float("b"),
                         [&](const auto& draw) { Fill<T>(ctx, draw); });
}

void Draw(const KernelContext& ctx) {
  Types<bool, float, double>::Visit(ctx.Output("Out").dtype, OARLOCK_FOR_TYPE(DrawAs))(ctx);
}

}  // namespace

OARLOCK_REGISTER() { RegisterKernel("prim.random", kCpu, kReals | kBools, "splitmix", Draw); }

}  // namespace oarlock::cpu
#endif
