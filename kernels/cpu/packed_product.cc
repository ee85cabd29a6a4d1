// fused.matmul and fused.conv: products of blocks of pixels with weights that were packed once.
#include <algorithm>

#include "kernels/cpu/packed_layer.h"
#include "kernels/cpu/thread_scratch.h"
#include "platform/flags.h"

namespace oarlock::cpu {
namespace {

// A block of pixels and a panel's part fit the second-level cache together.
constexpr int64_t kMostDepth = 1024;
constexpr int64_t kBlockFloats = int64_t{72} * 1024;
// So few weights cost nothing to read again, and results are best written a few whole rows at once.
constexpr int64_t kFewWeights = int64_t{64} * 1024;
constexpr int64_t kFewRows = 48;

class PackedProduct {
 public:
  PackedProduct(PrepareContext& ctx, const PackedLayer& layer)
      : layer_(layer),
        weights_(layer),
        depth_(CeilDiv(CeilDiv(layer.depth(), CeilDiv(layer.depth(), kMostDepth)), 4) * 4),
        patch_step_(Padded(depth_) | kWidestPack),
        grid_(layer.pixels(),
              layer.outputs * layer.depth() <= kFewWeights ? kFewRows : kBlockFloats / depth_,
              CeilDiv(layer.outputs, loops_.width), {.of_row = 1, .of_panel = 8},
              (layer.pixels() + 8) * CeilDiv(layer.outputs, 16) * layer.depth() < 2 * kGrain),
        scratch_(ctx, layer.is_pointwise() ? 0 : grid_.most_rows() * patch_step_) {}

  void operator()(const KernelContext& run) const {
    const LayerData data(run, weights_);
    scratch_.HandOut(run, grid_.size(),
                     [&](int64_t task, float* own) { Multiply(data, grid_.At(task), own); });
  }

 private:
  void Multiply(const LayerData& data, const TaskGrid::Task& task, float* gathered) const {
    const int64_t width = loops_.width;
    const int64_t outputs = layer_.outputs;
    const int64_t depth = layer_.depth();
    const int64_t first = task.panel * width;
    const int64_t end = std::min(first + task.panels * width, outputs);
    const auto& bounds = layer_.activation.bounds;
    for (int64_t k = 0; k < depth; k += depth_) {
      Strip strip{gathered, patch_step_, task.rows, std::min(depth_, depth - k)};
      if (!layer_.is_pointwise()) {
        layer_.GatherPatches(data.x, task.row, task.rows, k, k + strip.depth, gathered,
                             strip.a_step);
      } else {
        strip.a = data.x + task.row * depth + k;
        strip.a_step = depth;
      }
      const bool is_last = k + depth_ >= depth;
      const float* addend = k > 0 ? data.out : data.residual;
      const float* panels = data.panels.get() + k * width;
      strip.c_step = outputs;
      strip.bounds = is_last && bounds ? &*bounds : nullptr;
      for (int64_t column = first, mapped = first; column < end; column += width) {
        const int64_t at = task.row * outputs + column;
        strip.b = panels + column * depth;
        strip.columns = std::min(width, end - column);
        strip.c = data.out + at;
        strip.bias = k == 0 && data.bias != nullptr ? data.bias + column : nullptr;
        strip.addend = addend != nullptr ? addend + at : nullptr;
        strip.next_b = column + width < end ? strip.b + width * depth
                       : is_last            ? nullptr
                                            : panels + first * depth + depth_ * width;
        loops_.multiply(strip);
        const int64_t done = column + strip.columns;
        if (is_last && (done - mapped >= kMappedColumns || done == end)) {
          layer_.activation.MapRows(data.out + task.row * outputs + mapped, task.rows,
                                    done - mapped, outputs);
          mapped = done;
        }
      }
    }
  }

  // Enough for a call of the activation to pay, and few enough to be still in the cache.
  static constexpr int64_t kMappedColumns = 128;

  PackedLoops loops_ = PackedLoops::Best();
  PackedLayer layer_;
  PackedWeights weights_;
  int64_t depth_;       // Of a block.
  int64_t patch_step_;  // An odd number of cache lines, which spreads rows over the sets.
  TaskGrid grid_;
  ThreadScratch scratch_;
};

Kernel PrepareDepthwise(PrepareContext& ctx, const PackedLayer& layer) {
  ctx.SetDetail("depthwise");
  return [layer, weights = PackedWeights(layer),
          filter = PackedLoops::Best().depthwise](const KernelContext& run) {
    const LayerData data(run, weights);
    const int64_t channels = layer.outputs;
    const int64_t size = layer.x.result * channels;
    ParallelFor(layer.batch * layer.y.result, GrainFor(2 * size), [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        const float* image =
            data.x + line / layer.y.result * layer.y.image * layer.x.image * channels;
        float* result = data.out + line * size;
        const Bounds bounds = layer.activation.bounds.value_or(Bounds{});
        filter({layer.y, layer.x, channels, line % layer.y.result, 1, image, 0, data.panels.get(),
                data.bias, data.residual != nullptr ? Bounds{} : bounds, result});
        for (int64_t i = 0; data.residual != nullptr && i < size; ++i)
          result[i] =
              std::clamp(result[i] + data.residual[line * size + i], bounds.low, bounds.high);
        layer.activation.MapRows(result, 1, size, size);
      }
    });
  };
}

Kernel PreparePacked(PrepareContext& ctx) {
  const auto layer = PackedLayer::Of(ctx, ctx.surroundings.fused);
  if (!layer) return {};
  if (ctx.HasAttr("image")) {
    const Layout layout = ChannelsLast(ctx.Input("X").rank());
    for (const char* slot : {"X", "Residual"}) ctx.RequireLayout(slot, layout);
    ctx.SetOutputLayout("Out", layout);
  }
  if (layer->is_depthwise) return PrepareDepthwise(ctx, *layer);
  ctx.AllowInPlace("Residual", "Out");
  if (flags::Optimizes(Optimization::kWinograd)) {
    if (Kernel kernel = PreparePackedWinograd(ctx, *layer)) return kernel;
  }
  return PackedProduct(ctx, *layer);
}

}  // namespace

OARLOCK_REGISTER() {
  for (const char* type : {"fused.conv", "fused.matmul"})
    RegisterTuned(type, kCpu, {DataType::kFloat32}, "packed", PreparePacked);
}

}  // namespace oarlock::cpu
