// Kernels that sort and search. NaN is above every number.
#include <algorithm>
#include <numeric>

#include "kernels/cpu/types.h"
#include "platform/parallel.h"

namespace oarlock::cpu {
namespace {

constexpr auto kBelow = [](auto a, auto b) { return a < b || (b != b && a == a); };

// Writes the positions of the first k elements of a strided line to the front of `order`.
template <class T>
void SortLine(const T* line, int64_t size, int64_t step, bool largest, int64_t k,
              std::span<int64_t> order) {
  const auto precedes = [&](int64_t i, int64_t j) {
    const T a = line[(largest ? j : i) * step];
    const T b = line[(largest ? i : j) * step];
    return kBelow(a, b) || (i < j && !kBelow(b, a));
  };
  if (k == 1) {
    int64_t best = 0;
    for (int64_t i = 1; i < size; ++i) best = precedes(i, best) ? i : best;
    order[0] = best;
    return;
  }
  std::iota(order.begin(), order.end(), 0);
  // A heap is the faster only for a small share.
  if (4 * k > std::ssize(order)) return std::sort(order.begin(), order.end(), precedes);
  std::partial_sort(order.begin(), order.begin() + k, order.end(), precedes);
}

template <class T>
Kernel PrepareArgTopK(PrepareContext& ctx) {
  const AxisSplit split(ctx.Input("X").shape, ctx.Int("axis"));
  const int64_t lines = split.outer * split.inner;
  const int64_t workers = std::clamp<int64_t>(8 * lines * split.size / kGrain, 1, NumThreads());
  // The best alone needs one place, on a cache line of its own.
  const int64_t room = ctx.Int("k") == 1 ? 8 : split.size;
  ctx.RequireScratch(ByteSize(DataType::kInt64, {workers, room}));
  return [=, k = ctx.Int("k"), largest = ctx.Bool("largest")](const KernelContext& run) {
    const T* x = run.In<T>("X");
    auto* out = run.Out<int64_t>("Out");
    ParallelFor(workers, 1, [&](int64_t begin, int64_t end) {
      const std::span order(run.Scratch<int64_t>() + begin * room, room);
      for (int64_t line = lines * begin / workers; line < lines * end / workers; ++line) {
        const int64_t outer = line / split.inner;
        const int64_t inner = line % split.inner;
        SortLine(x + outer * split.size * split.inner + inner, split.size, split.inner, largest, k,
                 order);
        for (int64_t i = 0; i < k; ++i) out[(outer * k + i) * split.inner + inner] = order[i];
      }
    });
  };
}

template <class T>
void SearchSorted(const KernelContext& ctx) {
  const int64_t size = ctx.Input("X").shape[1];
  const int64_t count = ctx.Input("Values").shape[1];
  const bool right = ctx.Bool("right");
  const T* x = ctx.In<T>("X");
  const T* values = ctx.In<T>("Values");
  auto* out = ctx.Out<int64_t>("Out");
  ParallelFor(ctx.Output("Out").numel(), GrainFor(16), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const T* row = x + i / count * size;
      const T* found = right ? std::upper_bound(row, row + size, values[i], kBelow)
                             : std::lower_bound(row, row + size, values[i], kBelow);
      out[i] = found - row;
    }
  });
}

}  // namespace

OARLOCK_REGISTER() {
  RealTypes::Register("prim.arg_top_k", "partial_sort", OARLOCK_FOR_TYPE(PrepareArgTopK));
  RealTypes::Register("prim.search_sorted", "bisection", OARLOCK_FOR_TYPE(SearchSorted));
}

}  // namespace oarlock::cpu
