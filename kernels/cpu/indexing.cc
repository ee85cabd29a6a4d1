// Kernels that read or write elements by index or by mask.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "kernels/cpu/indices.h"
#include "kernels/cpu/strided.h"
#include "kernels/cpu/types.h"
#include "platform/parallel.h"

namespace oarlock::cpu {
namespace {

void Gather(const KernelContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  const size_t bytes = ByteSize(x.dtype, {RowSize(x)});
  const auto* index = ctx.In<int64_t>("Index");
  const std::byte* from = ctx.InputTensor("X").raw();
  std::byte* to = ctx.OutputTensor("Out").mutable_raw();
  ParallelFor(ctx.Input("Index").numel(), GrainFor(RowSize(x)), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      std::memcpy(to + i * bytes, from + CheckedIndex(index[i], x.shape[0]) * bytes, bytes);
    }
  });
}

// Calls visit(offset in Index, offset of the element that it names along an axis of `size`).
template <class Visitor>
void ForEachIndexed(const KernelContext& ctx, int64_t size, const Visitor& visit) {
  const AxisSplit split(ctx.Input("Index").shape, ctx.Int("axis"));
  const auto* index = ctx.In<int64_t>("Index");
  ParallelFor(split.outer, GrainFor(split.size * split.inner), [&](int64_t begin, int64_t end) {
    for (int64_t line = begin * split.size; line < end * split.size; ++line) {
      const int64_t first = line / split.size * size;
      for (int64_t i = 0, at = line * split.inner; i < split.inner; ++i, ++at) {
        visit(at, (first + CheckedIndex(index[at], size)) * split.inner + i);
      }
    }
  });
}

template <class T>
void TakeAlongAxis(const KernelContext& ctx) {
  const auto* x = reinterpret_cast<const T*>(ctx.InputTensor("X").raw());
  auto* out = reinterpret_cast<T*>(ctx.OutputTensor("Out").mutable_raw());
  ForEachIndexed(ctx, AxisSplit(ctx.Input("X").shape, ctx.Int("axis")).size,
                 [&](int64_t at, int64_t named) { out[at] = x[named]; });
}

template <class T>
void AddAlongAxis(const KernelContext& ctx) {
  FillZeros(ctx.OutputTensor("Out"));
  const T* x = ctx.In<T>("X");
  T* out = ctx.Out<T>("Out");
  ForEachIndexed(ctx, ctx.Int("size"), [&](int64_t at, int64_t named) { out[named] += x[at]; });
}

// Writes the positions of the first k elements of a strided line to the front of `order`.
template <class T>
void SortLine(const T* line, int64_t step, bool largest, int64_t k, std::span<int64_t> order) {
  const auto exceeds = [](T a, T b) { return a > b || (a != a && b == b); };
  std::iota(order.begin(), order.end(), 0);
  std::partial_sort(order.begin(), order.begin() + k, order.end(), [&](int64_t i, int64_t j) {
    const T a = line[(largest ? i : j) * step];
    const T b = line[(largest ? j : i) * step];
    return exceeds(a, b) || (!exceeds(b, a) && i < j);
  });
}

template <class T>
Kernel PrepareArgTopK(PrepareContext& ctx) {
  const AxisSplit split(ctx.Input("X").shape, ctx.Int("axis"));
  const int64_t lines = split.outer * split.inner;
  const int64_t workers = std::clamp<int64_t>(8 * lines * split.size / kGrain, 1, NumThreads());
  ctx.RequireScratch(ByteSize(DataType::kInt64, {workers, split.size}));
  return [=, k = ctx.Int("k"), largest = ctx.Bool("largest")](const KernelContext& run) {
    const T* x = run.In<T>("X");
    auto* out = run.Out<int64_t>("Out");
    ParallelFor(workers, 1, [&](int64_t begin, int64_t end) {
      const std::span order(run.Scratch<int64_t>() + begin * split.size, split.size);
      for (int64_t line = lines * begin / workers; line < lines * end / workers; ++line) {
        const int64_t outer = line / split.inner;
        const int64_t inner = line % split.inner;
        SortLine(x + outer * split.size * split.inner + inner, split.inner, largest, k, order);
        for (int64_t i = 0; i < k; ++i) out[(outer * k + i) * split.inner + inner] = order[i];
      }
    });
  };
}

std::span<const bool> MaskOf(const KernelContext& ctx) {
  return {ctx.In<bool>("Mask"), static_cast<size_t>(ctx.Input("Mask").numel())};
}

template <class T>
void MaskedSelect(const KernelContext& ctx) {
  const std::span<const bool> mask = MaskOf(ctx);
  const auto* x = reinterpret_cast<const T*>(ctx.InputTensor("X").raw());
  auto* y = reinterpret_cast<T*>(
      ctx.AllocateOutput("Y", {std::count(mask.begin(), mask.end(), true)}).mutable_raw());
  for (size_t i = 0; i < mask.size(); ++i) {
    if (mask[i]) *y++ = x[i];
  }
}

template <class T>
void MaskedSelectGradient(const KernelContext& ctx) {
  const std::span<const bool> mask = MaskOf(ctx);
  const int64_t count = std::count(mask.begin(), mask.end(), true);
  OARLOCK_CHECK(ctx.Input("Y@GRAD").numel() == count, "input Y@GRAD must have the ", count,
                " elements that Mask selects, but got ", ctx.Input("Y@GRAD"));
  const T* grad = ctx.In<T>("Y@GRAD");
  T* x_grad = ctx.Out<T>("X@GRAD");
  for (size_t i = 0; i < mask.size(); ++i) x_grad[i] = mask[i] ? *grad++ : T{};
}

}  // namespace

OARLOCK_REGISTER() {
  RegisterKernel("prim.gather", kCpu, kAnyType, "loop", Gather);
  for (const DataType dtype : kAnyType.List()) {
    RegisterKernel("prim.take_along_axis", kCpu, {dtype}, "loop",
                   VisitSize(dtype, OARLOCK_FOR_TYPE(TakeAlongAxis)));
    RegisterKernel("masked_select", kCpu, {dtype}, "loop",
                   VisitSize(dtype, OARLOCK_FOR_TYPE(MaskedSelect)));
  }
  FloatTypes::Register("prim.add_along_axis", "loop", OARLOCK_FOR_TYPE(AddAlongAxis));
  FloatTypes::Register("masked_select_grad", "loop", OARLOCK_FOR_TYPE(MaskedSelectGradient));
  RealTypes::Register("prim.arg_top_k", "partial_sort", OARLOCK_FOR_TYPE(PrepareArgTopK));
}

}  // namespace oarlock::cpu
