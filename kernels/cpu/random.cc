// prim.random.
#include "platform/random.h"

#include <limits>

#include "kernels/cpu/types.h"
#include "kernels/functors/random.h"
#include "platform/parallel.h"

namespace oarlock::cpu {
namespace {

template <class T, class Draw>
void Fill(const KernelContext& ctx, const Draw& draw) {
  uint64_t key = ctx.Bool("seeded") ? RandomBits(ctx.Int("seed"), 0) : ctx.random_key();
  if (ctx.Has("Seed")) key = RandomBits(ctx.InputTensor("Seed").ToInts()[0], 0);
  T* out = ctx.Out<T>("Out");
  ParallelFor(ctx.Output("Out").numel(), kGrain / 4, [&](int64_t begin, int64_t end) {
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
