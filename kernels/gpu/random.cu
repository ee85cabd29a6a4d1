// prim.random, with the CPU's numbers for the same seed.
#include "kernels/functors/random.h"
#include "kernels/gpu/launch.cuh"
#include "kernels/gpu/numbers.cuh"

namespace oarlock::gpu {
namespace {

template <class T, class Draw>
Kernel Drawing(Prepare& ctx, Draw draw) {
  const bool is_seeded = ctx.Bool("seeded") || ctx.Has("Seed");
  if (!is_seeded) ctx.ForbidReplay();
  return [draw, is_seeded, fixed = RandomBits(ctx.Int("seed"), 0),
          count = ctx.Output("Out").numel()](const Run& run) {
    const uint64_t key = is_seeded ? fixed : run.random_key();
    const Numbers<int64_t> seed{run.In("Seed")};
    T* out = run.Out<T>("Out");
    ForEach(run, count, [=] __device__(int64_t i) {
      out[i] = static_cast<T>(draw(seed ? RandomBits(seed[0], 0) : key, i));
    });
  };
}

template <class T>
Kernel PrepareAs(Prepare& ctx) {
  return functors::VisitDraw<T>(ctx.String("distribution"), ctx.Float("a"), ctx.Float("b"),
                                [&](auto draw) { return Drawing<T>(ctx, draw); });
}

Kernel PrepareRandom(Prepare& ctx) {
  return Types<bool, float, double>::Visit(ctx.Output("Out").dtype,
                                           OARLOCK_FOR_TYPE(PrepareAs))(ctx);
}

}  // namespace

OARLOCK_GPU_KERNELS() { Register("prim.random", ~kComplexes, PrepareRandom); }

}  // namespace oarlock::gpu
