// Kernels that read or write elements by index or by mask.
#include <algorithm>

#include "framework/complex.h"
#include "kernels/cpu/indices.h"
#include "kernels/cpu/strided.h"
#include "kernels/cpu/types.h"
#include "platform/parallel.h"

namespace oarlock::cpu {
namespace {

using NumberTypes = Types<float, double, int32_t, int64_t, uint64_t, Complex64, Complex128>;

std::span<const int64_t> CheckedIndices(const KernelContext& ctx, int64_t size) {
  const std::span index(ctx.In<int64_t>("Index"), ctx.Input("Index").numel());
  for (const int64_t position : index) CheckedIndex(position, size);
  return index;
}

template <class T>
void Gather(const KernelContext& ctx) {
  const AxisSplit split(ctx.Input("X").shape, ctx.Int("axis"));
  const std::span<const int64_t> index = CheckedIndices(ctx, split.size);
  const int64_t count = std::ssize(index);
  const int64_t width = split.inner;
  const auto* x = reinterpret_cast<const T*>(ctx.InputTensor("X").raw());
  auto* out = reinterpret_cast<T*>(ctx.OutputTensor("Out").mutable_raw());
  ParallelFor(split.outer * count, GrainFor(width), [=](int64_t begin, int64_t end) {
    for (int64_t outer = begin / count; outer * count < end; ++outer) {
      const T* from = x + outer * split.size * width;
      T* to = out + outer * count * width;
      const int64_t first = std::max<int64_t>(begin - outer * count, 0);
      const int64_t last = std::min(end - outer * count, count);
      if (width == 1) {
        for (int64_t i = first; i < last; ++i) to[i] = from[index[i]];
      } else {
        for (int64_t i = first; i < last; ++i)
          std::copy_n(from + index[i] * width, width, to + i * width);
      }
    }
  });
}

// Indices may repeat, so threads share out the other axes.
template <class T>
void ScatterRows(const KernelContext& ctx) {
  const AxisSplit split(ctx.Input("X").shape, ctx.Int("axis"));
  const int64_t height = ctx.Int("height");
  const std::span<const int64_t> index = CheckedIndices(ctx, height);
  const int64_t width = split.inner;
  FillZeros(ctx.OutputTensor("Out"));
  const T* x = ctx.In<T>("X");
  T* out = ctx.Out<T>("Out");
  ParallelFor(split.outer * width, 16 + GrainFor(split.size), [=](int64_t begin, int64_t end) {
    for (int64_t outer = begin / width; outer * width < end; ++outer) {
      const int64_t first = std::max<int64_t>(begin - outer * width, 0);
      const int64_t last = std::min(end - outer * width, width);
      for (int64_t i = 0; i < split.size; ++i) {
        const T* from = x + (outer * split.size + i) * width;
        T* to = out + (outer * height + index[i]) * width;
        for (int64_t k = first; k < last; ++k) to[k] += from[k];
      }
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

void LastWriter(const KernelContext& ctx) {
  const AxisSplit split(ctx.Input("Index").shape, ctx.Int("axis"));
  auto* out = ctx.Out<int64_t>("Out");
  std::fill_n(out, ctx.Output("Out").numel(), -1);
  ForEachIndexed(ctx, ctx.Int("size"),
                 [&](int64_t at, int64_t named) { out[named] = at / split.inner % split.size; });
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
  const auto* grad = reinterpret_cast<const T*>(ctx.InputTensor("Y@GRAD").raw());
  auto* x_grad = reinterpret_cast<T*>(ctx.OutputTensor("X@GRAD").mutable_raw());
  for (size_t i = 0; i < mask.size(); ++i) x_grad[i] = mask[i] ? *grad++ : T{};
}

}  // namespace

OARLOCK_REGISTER() {
  for (const DataType dtype : kAnyType.List()) {
    RegisterKernel("prim.gather", kCpu, {dtype}, "loop",
                   VisitSize(dtype, OARLOCK_FOR_TYPE(Gather)));
    RegisterKernel("prim.take_along_axis", kCpu, {dtype}, "loop",
                   VisitSize(dtype, OARLOCK_FOR_TYPE(TakeAlongAxis)));
    RegisterKernel("masked_select", kCpu, {dtype}, "loop",
                   VisitSize(dtype, OARLOCK_FOR_TYPE(MaskedSelect)));
    RegisterKernel("masked_select_grad", kCpu, {dtype}, "loop",
                   VisitSize(dtype, OARLOCK_FOR_TYPE(MaskedSelectGradient)));
  }
  RegisterKernel("prim.last_writer", kCpu, {DataType::kInt64}, "loop", LastWriter);
  NumberTypes::Register("prim.scatter_rows", "loop", OARLOCK_FOR_TYPE(ScatterRows));
  NumberTypes::Register("prim.add_along_axis", "loop", OARLOCK_FOR_TYPE(AddAlongAxis));
}

}  // namespace oarlock::cpu
