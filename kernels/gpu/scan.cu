// prim.scan. Totals are kept in double precision, as on the CPU.
#include "kernels/functors/binary.h"
#include "kernels/functors/scan.h"
#include "kernels/gpu/launch.cuh"
#include "kernels/gpu/numbers.cuh"

namespace oarlock::gpu {
namespace {

// A thread scans this many elements. A longer line first scans the totals of its chunks.
constexpr int64_t kChunk = 64;

template <class T>
using Total =
    std::conditional_t<std::is_integral_v<T>, uint64_t,
                       std::conditional_t<std::is_floating_point_v<T>, double, Complex128>>;

struct Level {
  Lines chunks() const { return lines.WithSize(CeilDiv(lines.size, kChunk)); }

  Lines lines;
  Scratch totals;  // Of its chunks, if it has several.
};

// Without `to`, it only writes each chunk's total. With it, `totals` are those scanned, or null.
template <class T, class Combine>
void ScanChunks(const Run& run, const Level& level, bool reverse, Numbers<T> to, Numbers<T> from,
                Total<T>* totals) {
  const Lines lines = level.lines;
  const Lines chunks = level.chunks();
  ForEach(run, chunks.count() * chunks.size, [=] __device__(int64_t chunk) {
    const int64_t first = chunks.PositionOf(chunk) * kChunk;
    bool has_total = to && first > 0;
    Total<T> total = has_total ? totals[chunk - chunks.inner] : Total<T>{};
    for (int64_t k = first; k < first + kChunk && k < lines.size; ++k, has_total = true) {
      const int64_t at = lines.At(chunks.LineOf(chunk), reverse ? lines.size - 1 - k : k);
      const auto next = static_cast<Total<T>>(from[at]);
      total = has_total ? Combine{}(total, next) : next;
      if (to) to.Set(at, static_cast<T>(total));
    }
    if (!to) totals[chunk] = total;
  });
}

template <class T, class Combine>
void Scan(const Run& run, const Level* level, bool reverse, Array to, Array from) {
  auto* totals = run.At<Total<T>>(level->totals);
  if (totals != nullptr) {
    ScanChunks<T, Combine>(run, *level, reverse, {}, {from}, totals);
    const Array in_place{totals, kDtypeOf<Total<T>>};
    Scan<Total<T>, Combine>(run, level + 1, false, in_place, in_place);
  }
  ScanChunks<T, Combine>(run, *level, reverse, {to}, {from}, totals);
}

template <class T>
Kernel PrepareScan(Prepare& ctx) {
  std::vector<Level> levels{{Lines::Along(ctx.Input("X").shape, ctx.Int("axis"))}};
  while (levels.back().chunks().size > 1) {
    const Lines chunks = levels.back().chunks();
    levels.back().totals = ctx.Reserve<Total<T>>(chunks.count() * chunks.size);
    levels.push_back({chunks});
  }
  auto scan = ctx.String("mode") == "sum" ? Scan<T, functors::Add> : Scan<T, functors::Mul>;
  if constexpr (std::is_floating_point_v<T>) {
    if (ctx.String("mode") == "logaddexp") scan = Scan<T, functors::LogAddExp>;
  }
  return [levels, scan, reverse = ctx.Bool("reverse")](const Run& run) {
    scan(run, levels.data(), reverse, run.Out("Out"), run.In("X"));
  };
}

}  // namespace

OARLOCK_GPU_KERNELS() { AllTypes::Register("prim.scan", OARLOCK_FOR_TYPE(PrepareScan)); }

}  // namespace oarlock::gpu
