// Primitives that turn a LoD into tensors and back, so that other primitives can compute with it.
#include "operators/sequences.h"

namespace oarlock {

OARLOCK_REGISTER() {
  Op("prim.lod_offsets")
      .Doc("One level of X's LoD, as an int64 vector. The sequences must add up to X's rows.")
      .Input("X", kAnyType, kNoGrad)
      .Output("Out")
      .Attr("level", -1)
      .MovesData()
      .InferShape([](ShapeContext& ctx) {
        const Ints counts = ResizedLoD(ctx, "X").sequences;
        const int64_t level = NormalizeAxis(ctx.Int("level"), std::ssize(counts), "level");
        ctx.Set("Out", {kInt64, {AddSizes(counts[level], 1)}});
      });

  Op("prim.with_lod")
      .Doc("X with the LoD whose levels are Offsets, outermost first. They must fit its rows.")
      .Input("X")
      .Input("Offsets", {kInt64}, kList | kNoGrad)
      .Output("Out")
      .MovesData()
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.InputOfRank("X", 1, kMaxRank);
        Ints counts;
        for (size_t i = 0; i < ctx.Count("Offsets"); ++i) {
          const TensorMeta& level = ctx.Input("Offsets", i);
          OARLOCK_CHECK(level.rank() == 1 && level.shape[0] != 0,
                        "offsets must be a vector that starts with 0, but got ", level);
          counts.push_back(std::max(level.shape[0] - 1, kUnknown));
        }
        ctx.Set("Out", {x.dtype, x.shape, {counts}});
      })
      .Gradient([](Builder& b) { b.SetGrad("X", b.Grad("Out")); });
}

}  // namespace oarlock
