// Kernels that read elements by index or by mask.
#include "kernels/gpu/faults.cuh"
#include "kernels/gpu/launch.cuh"
#include "kernels/gpu/numbers.cuh"
#include "kernels/gpu/sorter.h"

namespace oarlock::gpu {
namespace {

// Index has an entry for each position along the axis, or else for each element of the result.
template <class T, bool kPerElement>
Kernel PrepareGather(Prepare& ctx) {
  const Lines from = Lines::Along(ctx.Input("X").shape, ctx.Int("axis"));
  const Lines to = Lines::Along(ctx.Output("Out").shape, ctx.Int("axis"));
  const FaultSite faults = ctx.Faults();
  return [from, to, faults](const Run& run) {
    const T* x = run.In<T>("X");
    const auto* index = run.In<int64_t>("Index");
    T* out = run.Out<T>("Out");
    ForEach(run, to.count() * to.size, [=] __device__(int64_t at) {
      const int64_t named = index[kPerElement ? at : to.PositionOf(at)];
      out[at] = CheckIndex(faults, named, from.size) ? x[from.At(to.LineOf(at), named)] : T{};
    });
  };
}

// The positions where Mask holds come first. Returns them, and waits for their number.
std::pair<const int64_t*, int64_t> Selected(const Run& run, const Sorter& sorter, Scratch count) {
  const auto* mask = run.In<uint8_t>("Mask");
  uint64_t* keys = sorter.keys(run);
  ForEach(run, sorter.count(), [=] __device__(int64_t i) { keys[i] = mask[i] == 0 ? 1 : 0; });
  const Sorted sorted = sorter.Sort(run);
  auto* found = run.At<int64_t>(count);
  ForEach(run, 1, [=] __device__(int64_t) { *found = sorted.Find(1); });
  return {sorted.origins, run.Download(found, 1)[0]};
}

template <class T>
Kernel PrepareMaskedSelect(Prepare& ctx) {
  ctx.ForbidReplay();
  const Sorter sorter(ctx, ctx.Input("Mask").numel(), 1);
  return [sorter, count = ctx.Reserve<int64_t>(1)](const Run& run) {
    const auto selected = Selected(run, sorter, count);
    const int64_t* positions = selected.first;
    const T* x = run.In<T>("X");
    T* y = static_cast<T*>(run.AllocateOutput("Y", {selected.second}).data);
    ForEach(run, selected.second, [=] __device__(int64_t i) { y[i] = x[positions[i]]; });
  };
}

template <class T>
Kernel PrepareMaskedSelectGradient(Prepare& ctx) {
  ctx.ForbidReplay();
  const Sorter sorter(ctx, ctx.Input("Mask").numel(), 1);
  const int64_t given = ctx.Input("Y@GRAD").numel();
  return [sorter, given, count = ctx.Reserve<int64_t>(1)](const Run& run) {
    const auto selected = Selected(run, sorter, count);
    if (selected.second != given) {
      throw Failure(OARLOCK_BAD_VALUE,
                    "input Y@GRAD must have the " + std::to_string(selected.second) +
                        " elements that Mask selects, but has " + std::to_string(given));
    }
    const int64_t* positions = selected.first;
    const T* grad = run.In<T>("Y@GRAD");
    T* x_grad = run.Out<T>("X@GRAD");
    ForEach(run, sorter.count(),
            [=] __device__(int64_t i) { x_grad[positions[i]] = i < given ? grad[i] : T{}; });
  };
}

}  // namespace

OARLOCK_GPU_KERNELS() {
  RegisterBySize("prim.gather", OARLOCK_FOR_TYPE(PrepareGather, false));
  RegisterBySize("prim.take_along_axis", OARLOCK_FOR_TYPE(PrepareGather, true));
  RegisterBySize("masked_select", OARLOCK_FOR_TYPE(PrepareMaskedSelect));
  RegisterBySize("masked_select_grad", OARLOCK_FOR_TYPE(PrepareMaskedSelectGradient));
}

}  // namespace oarlock::gpu
