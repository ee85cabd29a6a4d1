// Kernels that turn a LoD, which stays on the host, into tensors and back.
#include "kernels/gpu/kernel.h"

namespace oarlock::gpu {
namespace {

Kernel PrepareLoDOffsets(Prepare& ctx) {
  ctx.ForbidReplay();
  ctx.KeepOrder("X");
  return [level = ctx.Int("level")](const Run& run) {
    run.SequenceOffsets("X");  // Checks them against the rows.
    const Ints offsets = run.Offsets("X", 0, level);
    run.Copy(run.Out("Out").data, run.Upload(offsets).get(), offsets.size() * sizeof(int64_t));
  };
}

Kernel PrepareWithLoD(Prepare& ctx) {
  ctx.ForbidReplay();
  return [x = ctx.Input("X")](const Run& run) {
    std::vector<Ints> lod;
    lod.reserve(run.Count("Offsets"));
    for (int64_t i = 0; i < run.Count("Offsets"); ++i) {
      lod.push_back(run.Download(static_cast<const int64_t*>(run.In("Offsets", i).data),
                                 run.Input("Offsets", i).numel()));
    }
    if (lod.back().back() != x.shape[0]) {
      throw Failure(OARLOCK_BAD_VALUE, "the offsets must end at the " + std::to_string(x.shape[0]) +
                                           " rows of X, but end at " +
                                           std::to_string(lod.back().back()));
    }
    run.SetOffsets("Out", lod);
    run.Copy(run.Out("Out").data, run.In("X").data, x.numel() * SizeOf(x.dtype));
  };
}

}  // namespace

OARLOCK_GPU_KERNELS() {
  Register("prim.lod_offsets", kAnyType, PrepareLoDOffsets);
  Register("prim.with_lod", kAnyType, PrepareWithLoD, OARLOCK_SETS_OFFSETS);
}

}  // namespace oarlock::gpu
