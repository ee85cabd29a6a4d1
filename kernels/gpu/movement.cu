// Kernels that move elements of any dtype.
#include <numeric>

#include "kernels/gpu/launch.cuh"
#include "kernels/gpu/movement.h"
#include "kernels/gpu/numbers.cuh"

namespace oarlock::gpu {
namespace {

template <class T>
void CopyElements(const Run& run, const Walk<2>& walk, void* to, int64_t to_first, const void* from,
                  int64_t from_first) {
  T* target = static_cast<T*>(to) + to_first;
  const T* source = static_cast<const T*>(from) + from_first;
  ForEach(run, walk.count(), [=] __device__(int64_t i) {
    const auto at = walk(i);
    target[at[0]] = source[at[1]];
  });
}

// Fills Out, in `order`, from a view of X.
Kernel CopyFromView(Prepare& ctx, const Ints& order, const View& view) {
  ctx.SetOutputOrder("Out", order);
  const Meta out = ctx.Output("Out");
  return [copy = StridedCopy(out.dtype, out.shape, {out.strides}, view)](const Run& run) {
    copy(run, run.Out("Out").data, run.In("X").data);
  };
}

// The box of prim.slice or prim.pad, of `shape`, within a tensor that has `strides`.
View BoxIn(const Prepare& ctx, const Ints& strides, const Ints& shape) {
  View box = View::At(strides, ctx.IntList("starts"));
  const Ints steps = ctx.IntList("steps");
  for (size_t axis = 0; axis < steps.size(); ++axis) {
    if (shape[axis] > 1) box.strides[axis] *= steps[axis];
  }
  return box;
}

Kernel PrepareCopy(Prepare& ctx) {
  const Meta x = ctx.KeepOrder("X");
  const Ints layout = ctx.IntList("layout");
  return CopyFromView(ctx, layout.empty() ? PlainOrder(x.rank()) : layout, {x.strides});
}

Kernel PrepareBroadcast(Prepare& ctx) {
  const Meta out = ctx.Output("Out");
  return CopyFromView(ctx, out.order, {ctx.KeepOrder("X").BroadcastStrides(out.shape)});
}

Kernel PrepareSlice(Prepare& ctx) {
  const Meta x = ctx.KeepOrder("X");
  return CopyFromView(ctx, x.order, BoxIn(ctx, x.strides, ctx.Output("Out").shape));
}

Kernel PreparePad(Prepare& ctx) {
  const Meta x = ctx.KeepOrder("X");
  ctx.SetOutputOrder("Out", x.order);
  const Meta out = ctx.Output("Out");
  const StridedCopy copy(x.dtype, x.shape, BoxIn(ctx, out.strides, x.shape), {x.strides});
  return [copy, bytes = out.numel() * SizeOf(out.dtype)](const Run& run) {
    run.Zero(run.Out("Out").data, bytes);
    copy(run, run.Out("Out").data, run.In("X").data);
  };
}

std::vector<Ints> JoinOffsets(const Run& run, int64_t levels) {
  std::vector<Ints> joined(levels, Ints{0});
  for (int64_t level = 0; level < levels; ++level) {
    for (int64_t i = 0; i < run.Count("X"); ++i) {
      const Ints offsets = run.Offsets("X", i, level);
      const int64_t base = joined[level].back();
      for (size_t k = 1; k < offsets.size(); ++k) joined[level].push_back(base + offsets[k]);
    }
  }
  return joined;
}

Kernel PrepareConcat(Prepare& ctx) {
  ctx.SetOutputOrder("Out", ctx.KeepOrder("X").order);
  const Meta out = ctx.Output("Out");
  const int64_t axis = (ctx.Int("axis") + out.rank()) % out.rank();
  std::vector<StridedCopy> parts;
  Ints starts(out.rank(), 0);
  for (int64_t i = 0; i < ctx.Count("X"); ++i) {
    const Meta part = ctx.Input("X", i);
    parts.emplace_back(out.dtype, part.shape, View::At(out.strides, starts), View{part.strides});
    starts[axis] += part.shape[axis];
  }
  if (out.lod_levels > 0) ctx.ForbidReplay();
  return [parts, levels = out.lod_levels](const Run& run) {
    if (levels > 0) run.SetOffsets("Out", JoinOffsets(run, levels));
    for (int64_t i = 0; i < std::ssize(parts); ++i)
      parts[i](run, run.Out("Out").data, run.In("X", i).data);
  };
}

}  // namespace

View View::At(const Ints& strides, const Ints& starts) {
  return {strides, std::inner_product(starts.begin(), starts.end(), strides.begin(), int64_t{0})};
}

void StridedCopy::operator()(const Run& run, void* to, const void* from) const {
  VisitSize(dtype_, OARLOCK_FOR_TYPE(CopyElements))(run, walk_, to, to_first_, from, from_first_);
}

OARLOCK_GPU_KERNELS() {
  Register("prim.copy", kAnyType, PrepareCopy);
  Register("prim.broadcast", kAnyType, PrepareBroadcast);
  Register("prim.slice", kAnyType, PrepareSlice);
  Register("prim.pad", kAnyType, PreparePad);
  Register("prim.concat", kAnyType, PrepareConcat, OARLOCK_SETS_OFFSETS);
}

}  // namespace oarlock::gpu
