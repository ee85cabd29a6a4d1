// A packed 3x3 convolution by Winograd's F(4, 3). The filters are evaluated at the points anew for
// each block of tiles: kept, they would be four times as large, and slower to fetch than to make.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "kernels/cpu/packed_layer.h"
#include "kernels/cpu/thread_scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/packed_winograd.cc"
#include "kernels/cpu/for_each_target.h"
// Once for each target.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

#include "kernels/cpu/lanes.inc"
// These need Lanes.
#include "kernels/cpu/packed_lanes.inc"
#include "kernels/cpu/winograd_transforms.inc"
// And this needs those.
#include "kernels/cpu/winograd_tiles.inc"

class PackedWinograd {
  static constexpr int kSide = 6;
  static constexpr int64_t kPoints = int64_t{kSide} * kSide;
  // The input channels of one product.
  static constexpr int64_t kDepth = 64;
  static constexpr int64_t kMostTiles = 54;
  static constexpr int64_t kFilterStep = kDepth * kPanelWidth + kWidestPack;
  using Maps = Points<kSide>;

 public:
  PackedWinograd(PrepareContext& ctx, const PackedLayer& layer)
      : layer_(layer),
        weights_(layer),
        source_{layer.y.image, layer.x.image, layer.inputs, -layer.y.pad, -layer.x.pad},
        result_{layer.y.result, layer.x.result, layer.outputs},
        down_(CeilDiv(layer.y.result, kResults)),
        across_(CeilDiv(layer.x.result, kResults)),
        grid_(layer.batch * down_ * across_, kMostTiles, CeilDiv(layer.outputs, kPanelWidth),
              {.of_row = 0.25, .of_panel = 2.5}, false),
        // An odd number of cache lines spreads the points over the cache's sets.
        source_step_(grid_.most_rows() * kDepth + kWidestPack),
        sum_step_(grid_.most_rows() * Padded(kPanelWidth) + kWidestPack),
        scratch_(ctx,
                 sources_size() + kPoints * sum_step_ + kSide * kFilterStep + source_.row_size()) {}

  void operator()(const KernelContext& run) const {
    const LayerData data(run, weights_);
    scratch_.HandOut(run, grid_.size(),
                     [&](int64_t task, float* own) { Convolve(data, grid_.At(task), own); });
    if (layer_.activation.loop == nullptr) return;
    ParallelFor(layer_.pixels(), GrainFor(layer_.outputs), [&](int64_t begin, int64_t end) {
      const int64_t size = layer_.outputs;
      layer_.activation.MapRows(data.out + begin * size, end - begin, size, size);
    });
  }

 private:
  int64_t sources_size() const { return CeilDiv(layer_.inputs, kDepth) * kPoints * source_step_; }

  void Convolve(const LayerData& data, const TaskGrid::Task& task, float* sources) const {
    float* sums = sources + sources_size();
    float* filters = sums + kPoints * sum_step_;
    float* zeros = filters + kSide * kFilterStep;
    std::fill_n(zeros, source_.row_size(), 0.0F);
    Evaluate(data.x, task, zeros, sources);
    const int64_t inputs = layer_.inputs;
    const int64_t panel_size = layer_.depth() * kPanelWidth;
    for (int64_t panel = task.panel; panel < task.panel + task.panels; ++panel) {
      const int64_t first = panel * kPanelWidth;
      const int64_t columns = std::min(kPanelWidth, layer_.outputs - first);
      for (int64_t k = 0; k < inputs; k += kDepth) {
        const float* taps = data.panels.get() + panel * panel_size + k * kPanelWidth;
        const float* next = k + kDepth < inputs ? taps + kDepth * kPanelWidth
                            : panel + 1 < task.panel + task.panels
                                ? taps - k * kPanelWidth + panel_size
                                : taps;
        Strip strip{nullptr,   kDepth,
                    task.rows, std::min(kDepth, inputs - k),
                    nullptr,   CeilDiv(columns, kLanes) * kLanes,
                    nullptr,   kPanelWidth};
        for (int64_t point = 0; point < kPoints; ++point) {
          if (point % kSide == 0) kFilterRows[point / kSide](taps, inputs, strip.depth, filters);
          strip.a = sources + (k / kDepth * kPoints + point) * source_step_;
          strip.b = filters + point % kSide * kFilterStep;
          strip.c = sums + point * sum_step_;
          strip.addend = k > 0 ? strip.c : nullptr;
          // Four points share the fetching of each of the next nine taps.
          const int64_t quarter = strip.depth * kPanelWidth / 4;
          const float* ahead = next + point / 4 * inputs * kPanelWidth + point % 4 * quarter;
          for (int64_t at = 0; at < quarter; at += kWidestPack)
            __builtin_prefetch(ahead + at, 0, 2);
          multiply_(strip);
        }
      }
      Interpolate(data, task, first, columns, sums);
    }
  }

  // Gives [block of channels, point, tile, channel].
  void Evaluate(const float* x, const TaskGrid::Task& task, const float* zeros,
                float* sources) const {
    ForEachTile(down_, across_, task.row, task.rows, [&](int64_t tile, const Corner& at) HWY_ATTR {
      for (int64_t k = 0; k < layer_.inputs; k += kDepth) {
        EvaluateTile<kSide, kSide>(source_, x + k, std::min(kDepth, layer_.inputs - k), at, zeros,
                                   sources + k / kDepth * kPoints * source_step_ + tile * kDepth,
                                   source_step_);
      }
    });
  }

  // One row of the points, for `depth` of the `inputs` channels.
  template <int kRow>
  static HWY_FLATTEN void EvaluateFilters(const float* taps, int64_t inputs, int64_t depth,
                                          float* points) {
    const int64_t tap_step = inputs * kPanelWidth;
    for (int64_t at = 0; at < depth * kPanelWidth; at += kLanes) {
      Line<3> row;
      OARLOCK_UNROLL for (int j = 0; j < 3; ++j) {
        Line<3> column;
        OARLOCK_UNROLL for (int i = 0; i < 3; ++i) {
          column.at[i] = Load(taps + (i * 3 + j) * tap_step + at, kLanes).v;
        }
        row.at[j] = Maps::At(column).at[kRow];
      }
      const Line<kSide> values = Maps::At(row);
      OARLOCK_UNROLL for (int j = 0; j < kSide; ++j)
          Store(values[j], points + j * kFilterStep + at, kLanes);
    }
  }
  static constexpr std::array kFilterRows{EvaluateFilters<0>, EvaluateFilters<1>,
                                          EvaluateFilters<2>, EvaluateFilters<3>,
                                          EvaluateFilters<4>, EvaluateFilters<5>};

  void Interpolate(const LayerData& data, const TaskGrid::Task& task, int64_t first,
                   int64_t columns, const float* sums) const {
    const Bounds bounds = layer_.activation.bounds.value_or(Bounds{});
    const Lanes low = bounds.low;
    const Lanes high = bounds.high;
    const float* residual = data.residual;
    float* out = data.out;
    ForEachTile(down_, across_, task.row, task.rows, [&](int64_t tile, const Corner& at) HWY_ATTR {
      InterpolateTile<kSide>(
          result_, columns, at, sums + tile * kPanelWidth, sum_step_,
          data.bias != nullptr ? data.bias + first : nullptr,
          [](const auto& line) HWY_ATTR { return Maps::From<kResults>(Maps::Weighted(line)); },
          [&](int64_t offset, Lanes value, auto lanes) HWY_ATTR {
            if (residual != nullptr) value = value + Load(residual + first + offset, lanes);
            Store(Bounded(value, low, high), out + first + offset, lanes);
          });
    });
  }

  void (*multiply_)(const Strip&) = PackedLoops::Best().multiply;
  PackedLayer layer_;
  PackedWeights weights_;
  Images source_;
  Images result_;
  int64_t down_;
  int64_t across_;
  TaskGrid grid_;
  int64_t source_step_;  // From one point to the next.
  int64_t sum_step_;
  ThreadScratch scratch_;
};

Kernel PreparePackedTiles(PrepareContext& ctx, const PackedLayer& layer) {
  const auto suits = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (!suits(layer.y) || !suits(layer.x) || layer.inputs < 16 || layer.outputs < 16) return {};
  // In products of a tile with the filters at one point. Evaluating those costs about three tiles.
  const int64_t tiles =
      layer.batch * CeilDiv(layer.y.result, kResults) * CeilDiv(layer.x.result, kResults);
  if (36 * (std::max<int64_t>(tiles, 4) + 3) > 9 * layer.pixels() * 2 / 3) return {};
  ctx.SetDetail("F(4,3)");
  return PackedWinograd(ctx, layer);
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::cpu {

HWY_EXPORT(PreparePackedTiles);

Kernel PreparePackedWinograd(PrepareContext& ctx, const PackedLayer& layer) {
  return HWY_DYNAMIC_DISPATCH(PreparePackedTiles)(ctx, layer);
}

}  // namespace oarlock::cpu
#endif
