// Kernels that sort and search. NaN is above every number.
#include <cstring>

#include "kernels/gpu/launch.cuh"
#include "kernels/gpu/numbers.cuh"
#include "kernels/gpu/sorter.h"

namespace oarlock::gpu {
namespace {

template <class T>
inline constexpr uint64_t kLargestKey = ~uint64_t{0} >> (64 - 8 * sizeof(T));

// An unsigned number that is ordered as the value is.
template <class T>
__device__ uint64_t KeyOf(T value) {
  constexpr uint64_t kSign = kLargestKey<T> / 2 + 1;
  if constexpr (std::is_integral_v<T>) {
    return std::is_signed_v<T> ? static_cast<uint64_t>(value) ^ kSign : value;
  } else {
    if (value != value) return kLargestKey<T>;
    if (value == 0) return kSign;
    std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t> bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return value < 0 ? kLargestKey<T> - bits : bits | kSign;
  }
}

template <class T>
struct Ranking {
  __device__ uint64_t operator()(int64_t line, int64_t k) const {
    const uint64_t key = KeyOf(x[lines.At(line, k)]);
    return largest ? kLargestKey<T> - key : key;
  }

  Numbers<T> x;
  Lines lines;
  bool largest;
};

struct Candidate {
  uint64_t key;
  int64_t position;
};

struct Earlier {
  __device__ Candidate operator()(Candidate a, Candidate b) const {
    return a.key < b.key || (a.key == b.key && a.position < b.position) ? a : b;
  }
};

template <class T>
Kernel PrepareFirst(Lines lines, bool largest) {
  return [lines, largest](const Run& run) {
    const Ranking<T> ranking{{run.In("X")}, lines, largest};
    auto* out = run.Out<int64_t>("Out");
    ForEachLine(run, lines, [=] __device__(const Team& team, int64_t line) {
      const Candidate best = team.Reduce(lines.size, Candidate{UINT64_MAX, INT64_MAX}, Earlier{},
                                         [&](int64_t k) { return Candidate{ranking(line, k), k}; });
      if (team.leads()) out[line] = best.position;
    });
  };
}

// Sorts all elements by value, and then by line. CUB's segmented sort would wait for the GPU, and
// so could not be part of a graph.
template <class T>
Kernel PrepareArgTopK(Prepare& ctx) {
  const Lines lines = Lines::Along(ctx.Input("X").shape, ctx.Int("axis"));
  const Lines results = lines.WithSize(ctx.Int("k"));
  const bool largest = ctx.Bool("largest");
  if (results.size == 1) return PrepareFirst<T>(lines, largest);
  const Sorter by_value(ctx, lines.count() * lines.size, kLargestKey<T>);
  const Sorter by_line(ctx, lines.count() > 1 ? by_value.count() : 0, lines.count() - 1);
  return [lines, results, largest, by_value, by_line](const Run& run) {
    const Ranking<T> ranking{{run.In("X")}, lines, largest};
    uint64_t* values = by_value.keys(run);
    ForEach(run, by_value.count(),
            [=] __device__(int64_t i) { values[i] = ranking(i / lines.size, i % lines.size); });
    const int64_t* ranked = by_value.Sort(run).origins;
    uint64_t* owners = by_line.keys(run);
    ForEach(run, by_line.count(),
            [=] __device__(int64_t i) { owners[i] = ranked[i] / lines.size; });
    const int64_t* grouped = by_line.Sort(run).origins;
    auto* out = run.Out<int64_t>("Out");
    ForEach(run, results.count() * results.size, [=] __device__(int64_t at) {
      const int64_t i = results.LineOf(at) * lines.size + results.PositionOf(at);
      out[at] = ranked[grouped != nullptr ? grouped[i] : i] % lines.size;
    });
  };
}

template <class T>
Kernel PrepareSearchSorted(Prepare& ctx) {
  const int64_t size = ctx.Input("X").shape[1];
  const Lines wanted = Lines::Along(ctx.Input("Values").shape, 1);
  const bool right = ctx.Bool("right");
  return [size, wanted, right](const Run& run) {
    const Numbers<T> x{run.In("X")};
    const Numbers<T> values{run.In("Values")};
    auto* out = run.Out<int64_t>("Out");
    ForEach(run, wanted.outer * wanted.size, [=] __device__(int64_t i) {
      const uint64_t key = KeyOf(values[i]);
      int64_t begin = 0;
      for (int64_t end = size; begin < end;) {
        const int64_t middle = begin + (end - begin) / 2;
        const uint64_t met = KeyOf(x[i / wanted.size * size + middle]);
        if (met < key || (right && met == key)) {
          begin = middle + 1;
        } else {
          end = middle;
        }
      }
      out[i] = begin;
    });
  };
}

}  // namespace

OARLOCK_GPU_KERNELS() {
  RealTypes::Register("prim.arg_top_k", OARLOCK_FOR_TYPE(PrepareArgTopK));
  RealTypes::Register("prim.search_sorted", OARLOCK_FOR_TYPE(PrepareSearchSorted));
}

}  // namespace oarlock::gpu
