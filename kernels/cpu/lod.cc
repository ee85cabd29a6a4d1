// Kernels that turn a LoD into tensors and back.
#include <algorithm>

#include "kernels/cpu/sequences.h"

namespace oarlock::cpu {
namespace {

void LoDOffsets(const KernelContext& ctx) {
  InnermostOffsets(ctx, "X");
  const LoD& lod = ctx.InputTensor("X").lod();
  std::ranges::copy(lod[NormalizeAxis(ctx.Int("level"), std::ssize(lod))], ctx.Out<int64_t>("Out"));
}

void WithLoD(const KernelContext& ctx) {
  const Tensor& x = ctx.InputTensor("X");
  LoD lod;
  for (size_t i = 0; i < ctx.Count("Offsets"); ++i)
    lod.push_back(ctx.InputTensor("Offsets", i).ToInts());
  OARLOCK_CHECK(lod.back().back() == x.shape()[0], "the offsets must end at the ", x.shape()[0],
                " rows of X, but end at ", lod.back().back());
  Tensor& out = ctx.OutputTensor("Out");
  out.set_lod(std::move(lod));
  std::copy_n(x.raw(), x.bytes(), out.mutable_raw());
}

}  // namespace

OARLOCK_REGISTER() {
  RegisterKernel("prim.lod_offsets", kCpu, kAnyType, "loop", LoDOffsets);
  RegisterKernel("prim.with_lod", kCpu, kAnyType, "loop", WithLoD);
}

}  // namespace oarlock::cpu
