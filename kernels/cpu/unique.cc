// Kernels that find the distinct slices of a tensor.
#include <algorithm>

#include "kernels/cpu/types.h"

namespace oarlock::cpu {
namespace {

void SetIndices(const KernelContext& ctx, std::string_view slot, const Ints& values) {
  if (!ctx.HasOutput(slot)) return;
  Tensor& out = IsKnown(ctx.Output(slot).shape) ? ctx.OutputTensor(slot)
                                                : ctx.AllocateOutput(slot, {std::ssize(values)});
  if (out.dtype() == DataType::kInt32) {
    std::ranges::copy(values, out.mutable_data<int32_t>());
  } else {
    std::ranges::copy(values, out.mutable_data<int64_t>());
  }
}

// Sets the outputs, given the slices in an order that has equal ones side by side.
void SetGroups(const KernelContext& ctx, const AxisSplit& split, const Ints& order,
               FunctionRef<bool(int64_t, int64_t)> equal, bool by_appearance) {
  std::vector<std::span<const int64_t>> groups;
  for (size_t begin = 0, end = 0; begin < order.size(); begin = end) {
    while (end < order.size() && equal(order[begin], order[end])) ++end;
    groups.emplace_back(&order[begin], end - begin);
  }
  if (by_appearance) std::ranges::sort(groups, {}, [](const auto& group) { return group[0]; });
  Ints firsts;
  Ints counts;
  Ints inverse(order.size());
  for (const auto& group : groups) {
    for (const int64_t slice : group) inverse[slice] = std::ssize(firsts);
    firsts.push_back(group[0]);
    counts.push_back(std::ssize(group));
  }
  Shape shape = ctx.Output("Out").shape;
  std::ranges::replace(shape, kUnknown, std::ssize(groups));
  const Tensor& x = ctx.InputTensor("X");
  const auto bytes = static_cast<int64_t>(ByteSize(x.dtype(), {split.inner}));
  std::byte* out = ctx.AllocateOutput("Out", shape).mutable_raw();
  for (int64_t i = 0; i < split.outer; ++i) {
    for (const int64_t first : firsts)
      out = std::copy_n(x.raw() + (i * split.size + first) * bytes, bytes, out);
  }
  SetIndices(ctx, "Index", inverse);
  SetIndices(ctx, "Indices", firsts);
  for (const char* slot : {"Count", "Counts"}) SetIndices(ctx, slot, counts);
}

template <class T>
void Unique(const KernelContext& ctx) {
  const TensorMeta& meta = ctx.Input("X");
  const bool has_axis = ctx.HasAttr("axis") && !ctx.IntList("axis").empty();
  AxisSplit split =
      has_axis ? AxisSplit(meta.shape, ctx.IntList("axis")[0]) : AxisSplit({meta.numel()}, 0);
  // An empty tensor may have any number of empty rows.
  if (meta.numel() == 0) split.outer = 0;
  const T* x = ctx.In<T>("X");
  const auto compare = [&](int64_t a, int64_t b) {
    for (int64_t i = 0; i < split.outer; ++i) {
      for (int64_t k = 0; k < split.inner; ++k) {
        const T u = x[(i * split.size + a) * split.inner + k];
        const T v = x[(i * split.size + b) * split.inner + k];
        if (u != v && (u == u || v == v)) return u < v || v != v ? -1 : 1;
      }
    }
    return 0;
  };
  Ints order = Iota(0, split.size);
  if (ctx.def().type != "unique_consecutive")
    std::ranges::stable_sort(order, [&](int64_t a, int64_t b) { return compare(a, b) < 0; });
  SetGroups(
      ctx, split, order, [&](int64_t a, int64_t b) { return compare(a, b) == 0; },
      !ctx.HasAttr("is_sorted") || !ctx.Bool("is_sorted"));
}

}  // namespace

OARLOCK_REGISTER() {
  for (const char* type : {"unique", "unique_consecutive", "unique_with_counts"})
    RealTypes::Register(type, "sort", OARLOCK_FOR_TYPE(Unique));
}

}  // namespace oarlock::cpu
