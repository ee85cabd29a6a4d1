// Kernels that write elements by index. Each element of the result looks up its sources.
#include "kernels/gpu/faults.cuh"
#include "kernels/gpu/launch.cuh"
#include "kernels/gpu/numbers.cuh"
#include "kernels/gpu/sorter.h"

namespace oarlock::gpu {
namespace {

// The elements of Index, keyed by the element of [outer, size, inner] that each names.
class Targets {
 public:
  Targets(Prepare& ctx, Lines index, int64_t size)
      : index_(index),
        size_(size),
        sorter_(ctx, index.count() * index.size, index.count() * size),
        faults_(ctx.Faults()) {}

  Sorted Sort(const Run& run) const {
    const Lines from = index_;
    const Lines to = index_.WithSize(size_);
    const FaultSite faults = faults_;
    const auto* index = run.In<int64_t>("Index");
    uint64_t* keys = sorter_.keys(run);
    ForEach(run, sorter_.count(), [=] __device__(int64_t at) {
      keys[at] = CheckIndex(faults, index[at], to.size) ? to.At(from.LineOf(at), index[at])
                                                        : to.count() * to.size;
    });
    return sorter_.Sort(run);
  }

 private:
  Lines index_;
  int64_t size_;
  Sorter sorter_;
  FaultSite faults_;
};

template <class T>
Kernel PrepareScatterRows(Prepare& ctx) {
  const Lines from = Lines::Along(ctx.Input("X").shape, ctx.Int("axis"));
  const Lines to = from.WithSize(ctx.Int("height"));
  return [from, to, targets = Targets(ctx, {1, from.size, 1}, to.size)](const Run& run) {
    const Sorted sources = targets.Sort(run);
    const Numbers<T> x{run.In("X")};
    const Numbers<T> out{run.Out("Out")};
    ForEach(run, to.count() * to.size, [=] __device__(int64_t at) {
      const int64_t first = from.At(to.LineOf(at), 0);
      T sum{};
      sources.ForEachWith(to.PositionOf(at), [&](int64_t k) { sum += x[first + k * from.inner]; });
      out.Set(at, sum);
    });
  };
}

template <class T>
Kernel PrepareAddAlongAxis(Prepare& ctx) {
  const Targets targets(ctx, Lines::Along(ctx.Input("Index").shape, ctx.Int("axis")),
                        ctx.Int("size"));
  return [targets, count = ctx.Output("Out").numel()](const Run& run) {
    const Sorted sources = targets.Sort(run);
    const Numbers<T> x{run.In("X")};
    const Numbers<T> out{run.Out("Out")};
    ForEach(run, count, [=] __device__(int64_t at) {
      T sum{};
      sources.ForEachWith(at, [&](int64_t origin) { sum += x[origin]; });
      out.Set(at, sum);
    });
  };
}

Kernel PrepareLastWriter(Prepare& ctx) {
  const Lines index = Lines::Along(ctx.Input("Index").shape, ctx.Int("axis"));
  const Targets targets(ctx, index, ctx.Int("size"));
  return [index, targets, count = ctx.Output("Out").numel()](const Run& run) {
    const Sorted sources = targets.Sort(run);
    auto* out = run.Out<int64_t>("Out");
    ForEach(run, count, [=] __device__(int64_t at) {
      const int64_t last = sources.Find(at + 1) - 1;
      const bool is_named = last >= 0 && sources.keys[last] == static_cast<uint64_t>(at);
      out[at] = is_named ? index.PositionOf(sources.origins[last]) : -1;
    });
  };
}

}  // namespace

OARLOCK_GPU_KERNELS() {
  AllTypes::Register("prim.scatter_rows", OARLOCK_FOR_TYPE(PrepareScatterRows));
  AllTypes::Register("prim.add_along_axis", OARLOCK_FOR_TYPE(PrepareAddAlongAxis));
  Register("prim.last_writer", kAnyType, PrepareLastWriter);
}

}  // namespace oarlock::gpu
