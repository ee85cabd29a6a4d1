// prim.sum_bins, prim.arg_max_bins and prim.spread_bins.
#include "kernels/functors/regions.h"
#include "kernels/gpu/faults.cuh"
#include "kernels/gpu/launch.cuh"
#include "kernels/gpu/numbers.cuh"

namespace oarlock::gpu {
namespace {

using functors::RegionSizes;
using functors::Taps;

RegionSizes SizesOf(const Prepare& ctx) {
  return RegionSizes::Of(ctx.Input("X").shape[1], ctx.Input("Down").shape,
                         ctx.Input("Across").shape);
}

// The taps of each line of the weights along one axis.
struct TapTable {
  TapTable(Prepare& ctx, const char* slot, int64_t axis)
      : slot(slot),
        lines(Lines::Along(ctx.Input(slot).shape, axis)),
        memory(ctx.Reserve<Taps>(lines.count())) {}

  const char* slot;
  Lines lines;
  Scratch memory;
};

template <class T>
const Taps* Fill(const Run& run, const TapTable& table) {
  const Numbers<T> weights{run.In(table.slot)};
  const Lines lines = table.lines;
  auto* taps = run.At<Taps>(table.memory);
  ForEach(run, lines.count(), [=] __device__(int64_t line) {
    taps[line] = functors::FindTaps(weights, lines.At(line, 0), lines.inner, lines.size);
  });
  return taps;
}

template <class T, bool kArgMax>
Kernel PrepareBins(Prepare& ctx) {
  const RegionSizes s = SizesOf(ctx);
  const TapTable by_row(ctx, "Down", 2);
  const TapTable by_column(ctx, "Across", 2);
  const int64_t images = ctx.Input("X").shape[0];
  const FaultSite faults = ctx.Faults();
  return [=](const Run& run) {
    const Numbers<T> x{run.In("X")};
    const Numbers<T> down{run.In("Down")};
    const Numbers<T> across{run.In("Across")};
    const Numbers<T> out{run.Out("Out")};
    auto* positions = run.Out<int64_t>("Out");
    const auto* image = run.In<int64_t>("Image");
    const Taps* rows = Fill<T>(run, by_row);
    const Taps* columns = Fill<T>(run, by_column);
    ForEach(run, s.regions * s.channels * s.bins(), [=] __device__(int64_t at) {
      const int64_t region = at / s.bins() / s.channels;
      const int64_t plane = (image[region] * s.channels + at / s.bins() % s.channels) * s.pixels();
      const functors::Bin<Numbers<T>> bin{down, across,
                                          CheckIndex(faults, image[region], images)
                                              ? rows[region * s.rows + at / s.columns % s.rows]
                                              : Taps{},
                                          columns[region * s.columns + at % s.columns]};
      if (kArgMax) {
        positions[at] = bin.template ArgMax<T>(x, plane, s.width);
      } else {
        out.Set(at, bin.template Sum<T>(x, plane, s.width));
      }
    });
  };
}

// Each pixel collects from the bins that cover it, which needs no atomics.
template <class T>
Kernel PrepareSpread(Prepare& ctx) {
  const RegionSizes s = SizesOf(ctx);
  const TapTable by_row(ctx, "Down", 1);
  const TapTable by_column(ctx, "Across", 1);
  const int64_t images = ctx.Int("images");
  const FaultSite faults = ctx.Faults();
  return [=](const Run& run) {
    const Numbers<T> x{run.In("X")};
    const Numbers<T> down{run.In("Down")};
    const Numbers<T> across{run.In("Across")};
    const Numbers<T> out{run.Out("Out")};
    const auto* image = run.In<int64_t>("Image");
    const Taps* rows = Fill<T>(run, by_row);
    const Taps* columns = Fill<T>(run, by_column);
    ForEach(run, s.regions, [=] __device__(int64_t i) { CheckIndex(faults, image[i], images); });
    ForEach(run, images * s.channels * s.pixels(), [=] __device__(int64_t at) {
      const int64_t own = at / s.pixels() / s.channels;
      const int64_t channel = at / s.pixels() % s.channels;
      const int64_t y = at / s.width % s.height;
      const int64_t column = at % s.width;
      T sum = 0;
      for (int64_t region = 0; region < s.regions; ++region) {
        if (image[region] != own) continue;
        const functors::Bin<Numbers<T>> bins{down, across, rows[region * s.height + y],
                                             columns[region * s.width + column]};
        sum += bins.template Sum<T>(x, (region * s.channels + channel) * s.bins(), s.columns);
      }
      out.Set(at, sum);
    });
  };
}

}  // namespace

OARLOCK_GPU_KERNELS() {
  FloatTypes::Register("prim.sum_bins", OARLOCK_FOR_TYPE(PrepareBins, false));
  FloatTypes::Register("prim.arg_max_bins", OARLOCK_FOR_TYPE(PrepareBins, true));
  FloatTypes::Register("prim.spread_bins", OARLOCK_FOR_TYPE(PrepareSpread));
}

}  // namespace oarlock::gpu
