// Kernels that move elements of any dtype. Reshape and transpose are views, and move none.
#include <numeric>

#include "kernels/cpu/strided.h"
#include "kernels/cpu/types.h"
#include "operators/rules.h"
#include "platform/parallel.h"

namespace oarlock::cpu {
namespace {

int64_t ByteOffset(DataType dtype, const Ints& strides, const Ints& starts) {
  return std::inner_product(starts.begin(), starts.end(), strides.begin(), int64_t{0}) *
         static_cast<int64_t>(SizeOf(dtype));
}

// Fills Out, laid out as `layout`, from a view of X.
Kernel CopyFromView(PrepareContext& ctx, const Layout& layout, const Ints& strides,
                    int64_t offset = 0) {
  const TensorMeta& out = ctx.Output("Out");
  ctx.KeepLayout("X");
  ctx.SetOutputLayout("Out", layout);
  const StridedLoop copy =
      StridedCopy(out.dtype, out.shape, Strides(out.shape, layout), strides).WalkAcrossInput();
  return [copy, offset](const KernelContext& run) {
    copy.Run(run.OutputTensor("Out").mutable_raw(), {run.InputTensor("X").raw() + offset});
  };
}

Kernel PrepareCopy(PrepareContext& ctx) {
  return CopyFromView(ctx, ctx.IntList("layout"), ctx.Input("X").strides());
}

Kernel PrepareBroadcast(PrepareContext& ctx) {
  return CopyFromView(ctx, {}, BroadcastStrides(ctx.Input("X"), ctx.Output("Out").shape));
}

// The strides of a box of `shape` within a tensor that has `strides`.
Ints Stepped(const OpContext& ctx, Ints strides, const Shape& shape) {
  const Ints& steps = ctx.IntList("steps");
  for (size_t axis = 0; axis < steps.size(); ++axis) {
    if (shape[axis] > 1) strides[axis] *= steps[axis];
  }
  return strides;
}

Kernel PrepareSlice(PrepareContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  return CopyFromView(ctx, x.layout, Stepped(ctx, x.strides(), ctx.Output("Out").shape),
                      ByteOffset(x.dtype, x.strides(), ctx.IntList("starts")));
}

Kernel PrepareReshape(PrepareContext& ctx) {
  // Lowering hands on a LoD through a reshape that changes nothing.
  if (ctx.Input("X").shape == ctx.Output("Out").shape)
    ctx.SetOutputLayout("Out", ctx.KeepLayout("X"));
  return ctx.ViewOf("X");
}

Kernel PrepareTranspose(PrepareContext& ctx) {
  const Ints& axes = ctx.IntList("axes");
  Ints position(axes.size());
  for (int64_t i = 0; i < std::ssize(axes); ++i) position[axes[i]] = i;
  const Layout& layout = ctx.KeepLayout("X");
  ctx.SetOutputLayout("Out", layout.empty() ? position : Permuted(position, layout));
  return ctx.ViewOf("X");
}

Kernel PreparePad(PrepareContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  ctx.SetOutputLayout("Out", ctx.KeepLayout("X"));
  const Ints strides = Strides(ctx.Output("Out").shape, x.layout);
  Ints to = Stepped(ctx, strides, x.shape);
  Ints from = x.strides();
  // The copy walks the output forwards, so a reversed axis is read from its end.
  Ints first(x.rank(), 0);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (to[axis] < 0) first[axis] = x.shape[axis] - 1;
  }
  const int64_t to_offset =
      ByteOffset(x.dtype, strides, ctx.IntList("starts")) + ByteOffset(x.dtype, to, first);
  const int64_t from_offset = ByteOffset(x.dtype, from, first);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (to[axis] < 0) from[axis] = -from[axis];
    to[axis] = std::abs(to[axis]);
  }
  return [=, copy = StridedCopy(x.dtype, x.shape, to, from)](const KernelContext& run) {
    Tensor& out = run.OutputTensor("Out");
    FillZeros(out);
    copy.Run(out.mutable_raw() + to_offset, {run.InputTensor("X").raw() + from_offset});
  };
}

void CountUp(const KernelContext& ctx) {
  auto* out = ctx.Out<int64_t>("Out");
  ParallelFor(ctx.Int("size"), kGrain,
              [&](int64_t begin, int64_t end) { std::iota(out + begin, out + end, begin); });
}

LoD JoinOffsets(const KernelContext& run) {
  LoD joined(run.Output("Out").lod.sequences.size(), Ints{0});
  for (size_t level = 0; level < joined.size(); ++level) {
    for (size_t i = 0; i < run.Count("X"); ++i) {
      const Ints& offsets = run.InputTensor("X", i).lod()[level];
      const int64_t base = joined[level].back();
      for (size_t k = 1; k < offsets.size(); ++k) joined[level].push_back(base + offsets[k]);
    }
  }
  return joined;
}

Kernel PrepareConcat(PrepareContext& ctx) {
  const TensorMeta& out = ctx.Output("Out");
  const Layout layout = ctx.KeepLayout("X");
  ctx.SetOutputLayout("Out", layout);
  const Ints strides = Strides(out.shape, layout);
  const int64_t axis = NormalizeAxis(ctx.Int("axis"), out.rank());
  std::vector<std::pair<StridedLoop, int64_t>> parts;
  Ints starts(out.rank(), 0);
  for (size_t i = 0; i < ctx.Count("X"); ++i) {
    const Shape& shape = ctx.Input("X", i).shape;
    parts.emplace_back(StridedCopy(out.dtype, shape, strides, Strides(shape, layout)),
                       ByteOffset(out.dtype, strides, starts));
    starts[axis] += shape[axis];
  }
  return [parts, has_lod = !out.lod.empty()](const KernelContext& run) {
    if (has_lod) run.OutputTensor("Out").set_lod(JoinOffsets(run));
    std::byte* to = run.OutputTensor("Out").mutable_raw();
    for (size_t i = 0; i < parts.size(); ++i) {
      parts[i].first.Run(to + parts[i].second, {run.InputTensor("X", i).raw()});
    }
  };
}

}  // namespace

OARLOCK_REGISTER() {
  RegisterKernel("prim.copy", kCpu, kAnyType, "strided", PrepareCopy);
  RegisterKernel("prim.broadcast", kCpu, kAnyType, "strided", PrepareBroadcast);
  RegisterKernel("prim.slice", kCpu, kAnyType, "strided", PrepareSlice);
  RegisterKernel("prim.pad", kCpu, kAnyType, "strided", PreparePad);
  RegisterKernel("prim.concat", kCpu, kAnyType, "strided", PrepareConcat);
  RegisterKernel("prim.iota", kCpu, {DataType::kInt64}, "loop", CountUp);
  RegisterView("prim.reshape", PrepareReshape);
  RegisterView("prim.transpose", PrepareTranspose);
  RegisterView("prim.bitcast", [](PrepareContext& ctx) { return ctx.ViewOf("X"); });
}

}  // namespace oarlock::cpu
