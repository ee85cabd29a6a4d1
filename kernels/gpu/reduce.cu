#include "kernels/functors/binary.h"
#include "kernels/gpu/launch.cuh"
#include "kernels/gpu/numbers.cuh"
#include "kernels/gpu/reduce.h"

namespace oarlock::gpu {
namespace {

// About as many threads as a large GPU holds at once.
constexpr int64_t kThreadsWanted = int64_t{1} << 18;

template <class T, class Functor>
void ReduceChunks(const Run& run, Lines lines, int64_t chunk, int64_t chunks, Numbers<T> to,
                  Numbers<T> from) {
  const Lines results = lines.WithSize(chunks);
  ForEachLine(run, results.count() * chunks, Teams::For(chunk, lines.inner),
              [=] __device__(const Team& team, int64_t at) {
                const int64_t first = results.PositionOf(at) * chunk;
                const int64_t start = lines.At(results.LineOf(at), first);
                const int64_t length = lines.size - first < chunk ? lines.size - first : chunk;
                const T total =
                    team.Reduce(length, functors::Identity<T>(Functor{}), Functor{},
                                [&](int64_t k) { return from[start + k * lines.inner]; });
                if (team.leads()) to.Set(at, total);
              });
}

Ints InMemoryOrder(const Ints& shape, const Ints& order) {
  Ints sizes;
  for (const int64_t axis : order) sizes.push_back(shape[axis]);
  return sizes;
}

template <class T, class Functor>
Kernel PrepareReduction(Prepare& ctx) {
  const Meta x = ctx.KeepOrder("X");
  ctx.SetOutputOrder("Out", x.order);
  const Reducer reducer(ctx, kDtypeOf<T>, InMemoryOrder(x.shape, x.order),
                        InMemoryOrder(ctx.Output("Out").shape, x.order));
  return
      [reducer](const Run& run) { reducer.Reduce<T, Functor>(run, run.Out("Out"), run.In("X")); };
}

}  // namespace

Reducer::Reducer(Prepare& ctx, OarlockDtype dtype, const Ints& from, const Ints& to) {
  // Each run of reduced axes that are neighbours in memory, from the innermost out.
  for (int64_t end = Product(from) == 0 ? 0 : std::ssize(from); end > 0;) {
    int64_t begin = end;
    while (begin > 0 && to[begin - 1] == 1) --begin;
    AddPasses({Product(from, 0, begin), Product(from, begin, end), Product(to, end)});
    end = begin - 1;
  }
  if (passes_.empty()) passes_.push_back({{1, Product(from) == 0 ? 0 : 1, Product(to)}, 1, 1});
  for (size_t i = 0; i + 1 < passes_.size(); ++i)
    passes_[i].result = ctx.Reserve(passes_[i].lines.count() * passes_[i].chunks * SizeOf(dtype));
}

void Reducer::AddPasses(Lines lines) {
  while (lines.size > 1) {
    const int64_t per_thread =
        std::clamp<int64_t>(lines.count() * lines.size / kThreadsWanted, 32, 512);
    const int64_t chunk =
        std::min(lines.size, per_thread * Teams::For(lines.size, lines.inner).size);
    passes_.push_back({lines, chunk, CeilDiv(lines.size, chunk)});
    lines.size = passes_.back().chunks;
  }
}

template <class T, class Functor>
void Reducer::Reduce(const Run& run, Array to, Array from) const {
  for (const Pass& pass : passes_) {
    const Array result = &pass == &passes_.back() ? to : Array{run.At(pass.result), kDtypeOf<T>};
    ReduceChunks<T, Functor>(run, pass.lines, pass.chunk, pass.chunks, Numbers<T>{result},
                             Numbers<T>{from});
    from = result;
  }
}

template void Reducer::Reduce<float, functors::Add>(const Run&, Array, Array) const;
template void Reducer::Reduce<double, functors::Add>(const Run&, Array, Array) const;

OARLOCK_GPU_KERNELS() {
  AllTypes::Register("prim.reduce_sum", OARLOCK_FOR_TYPE(PrepareReduction, functors::Add));
  AllTypes::Register("prim.reduce_prod", OARLOCK_FOR_TYPE(PrepareReduction, functors::Mul));
  RealTypes::Register("prim.reduce_max", OARLOCK_FOR_TYPE(PrepareReduction, functors::Max));
  RealTypes::Register("prim.reduce_min", OARLOCK_FOR_TYPE(PrepareReduction, functors::Min));
}

}  // namespace oarlock::gpu
