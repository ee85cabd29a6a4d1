// fused.bottleneck: a convolution that widens, a depthwise one, and a 1x1 one that narrows. It
// takes a band of rows through all three, a few of the wide channels at a time.
#include <algorithm>

#include "kernels/cpu/packed_layer.h"
#include "kernels/cpu/thread_scratch.h"

namespace oarlock::cpu {
namespace {

constexpr int64_t kMostChannels = 96;
// What a band keeps in the second-level cache.
constexpr int64_t kBandFloats = int64_t{100} * 1024;
// Bands compute some rows of the wide image twice.
constexpr double kMostOverlap = 1.35;

class Bottleneck {
 public:
  Bottleneck(PrepareContext& ctx, const std::vector<PackedLayer>& layers)
      : widen_(layers[0]),
        filter_(layers[1]),
        narrow_(layers[2]),
        weights_(layers.begin(), layers.end()),
        channels_(
            CeilDiv(CeilDiv(widen_.outputs, CeilDiv(widen_.outputs, kMostChannels)), loops_.width) *
            loops_.width),
        bands_(BandCount()),
        rows_(CeilDiv(filter_.y.result, bands_)),
        wide_size_(Padded(ImageRows(rows_) * filter_.x.image * channels_)),
        filtered_size_(Padded(rows_ * filter_.x.result * channels_)),
        scratch_(ctx, wide_size_ + filtered_size_ +
                          (widen_.is_pointwise()
                               ? 0
                               : ImageRows(rows_) * filter_.x.image * Padded(widen_.depth()))) {}

  // The rows of the wide image that bands compute, as a multiple of those that there are.
  double overlap() const {
    return static_cast<double>(filter_.y.image +
                               (bands_ - 1) * (filter_.y.extent() - filter_.y.stride)) /
           static_cast<double>(filter_.y.image);
  }

  void operator()(const KernelContext& run) const {
    Tensors tensors{run.In<float>("X"), run.In<float>("Residual"), run.Out<float>("Out")};
    for (size_t i = 0; i < weights_.size(); ++i) {
      tensors.panels.at(i) = weights_[i].Of(run.InputTensor("Weights", i));
      tensors.biases.at(i) =
          run.Has("Bias", i) ? run.InputTensor("Bias", i).data<float>() : nullptr;
    }
    scratch_.HandOut(run, filter_.batch * bands_, [&](int64_t task, float* own) {
      const int64_t band = task % bands_;
      const int64_t rows = filter_.y.result;
      Convolve(tensors, task / bands_, rows * band / bands_, rows * (band + 1) / bands_, own);
    });
  }

 private:
  struct Tensors {
    const float* BiasAt(size_t layer, int64_t channel) const {
      return biases.at(layer) != nullptr ? biases.at(layer) + channel : nullptr;
    }

    const float* x;
    const float* residual;
    float* out;
    std::array<std::shared_ptr<const float>, 3> panels;
    std::array<const float*, 3> biases{};
  };

  int64_t ImageRows(int64_t rows) const {
    return std::min((rows - 1) * filter_.y.stride + filter_.y.extent(), filter_.y.image);
  }

  int64_t BandCount() const {
    const int64_t rows = filter_.y.result;
    const auto floats = [&](int64_t bands) {
      const int64_t band = CeilDiv(rows, bands);
      return (ImageRows(band) * filter_.x.image + band * filter_.x.result) * channels_;
    };
    int64_t bands = 1;
    while (bands < rows && floats(bands) > kBandFloats) ++bands;
    // Until no thread waits for long.
    const auto tasks = [&] { return filter_.batch * bands; };
    while (bands < rows && 8 * CeilDiv(tasks(), NumThreads()) * NumThreads() > 9 * tasks()) ++bands;
    return bands;
  }

  // For `columns` of the layer's outputs from `first` on, with the strip at the first of them.
  void Multiply(Strip strip, const PackedLayer& layer, int64_t columns, bool activates) const {
    const Strip whole = strip;
    const int64_t width = loops_.width;
    if (activates && layer.activation.bounds) strip.bounds = &*layer.activation.bounds;
    for (int64_t at = 0; at < columns; at += width) {
      strip.b = whole.b + at * layer.depth();
      strip.next_b = at + width < columns ? strip.b + width * layer.depth() : nullptr;
      strip.columns = std::min(width, columns - at);
      strip.c = whole.c + at;
      if (whole.bias != nullptr) strip.bias = whole.bias + at;
      if (whole.addend != nullptr) strip.addend = whole.addend + at;
      loops_.multiply(strip);
    }
    if (activates) layer.activation.MapRows(whole.c, whole.rows, columns, whole.c_step);
  }

  // The result's rows [begin, end).
  void Convolve(const Tensors& t, int64_t image, int64_t begin, int64_t end, float* wide) const {
    const WindowAxis& y = filter_.y;
    const int64_t top = std::clamp<int64_t>(y.First(begin), 0, y.image);
    const int64_t bottom = std::clamp(y.First(end - 1) + y.extent(), top, y.image);
    const int64_t first = (image * y.image + top) * filter_.x.image;
    const int64_t wide_pixels = (bottom - top) * filter_.x.image;
    const int64_t pixels = (end - begin) * filter_.x.result;
    const int64_t at = (image * y.result + begin) * filter_.x.result * narrow_.outputs;
    float* filtered = wide + wide_size_;
    float* patches = filtered + filtered_size_;
    const int64_t depth = widen_.depth();
    const bool gathers = !widen_.is_pointwise();
    if (gathers) widen_.GatherPatches(t.x, first, wide_pixels, 0, depth, patches, Padded(depth));
    for (int64_t channel = 0; channel < widen_.outputs; channel += channels_) {
      const int64_t count = std::min(channels_, widen_.outputs - channel);
      if (wide_pixels > 0) {
        Multiply(
            {gathers ? patches : t.x + first * depth, gathers ? Padded(depth) : depth, wide_pixels,
             depth, t.panels[0].get() + channel * depth, 0, wide, count, t.BiasAt(0, channel)},
            widen_, count, true);
      }
      loops_.depthwise({y, filter_.x, count, begin, end - begin, wide, top,
                        t.panels[1].get() + channel * filter_.taps, t.BiasAt(1, channel),
                        filter_.activation.bounds.value_or(Bounds{}), filtered});
      filter_.activation.MapRows(filtered, pixels, count, count);
      const float* addend = channel > 0 ? t.out : t.residual;
      Multiply({filtered, count, pixels, count, t.panels[2].get() + channel * loops_.width, 0,
                t.out + at, narrow_.outputs, channel == 0 ? t.biases[2] : nullptr,
                addend != nullptr ? addend + at : nullptr},
               narrow_, narrow_.outputs, channel + count == widen_.outputs);
    }
  }

  PackedLoops loops_ = PackedLoops::Best();
  PackedLayer widen_;
  PackedLayer filter_;
  PackedLayer narrow_;
  std::vector<PackedWeights> weights_;
  int64_t channels_;  // That go through at once.
  int64_t bands_;     // Of one image.
  int64_t rows_;      // Of the largest.
  int64_t wide_size_;
  int64_t filtered_size_;
  ThreadScratch scratch_;
};

Kernel PrepareBottleneck(PrepareContext& ctx) {
  std::vector<PackedLayer> layers;
  for (auto calls = ctx.surroundings.fused; !calls.empty();) {
    const OpContext op(calls[0], ctx.table());
    const size_t count = op.Bool("activates") ? 2 : 1;
    const auto layer = PackedLayer::Of(op, calls.first(count));
    if (!layer) return {};
    layers.push_back(*layer);
    calls = calls.subspan(count);
  }
  const PackedLayer& widen = layers[0];
  // A deep window is better served by a kernel of its own.
  if (widen.is_depthwise || (widen.taps > 1 && widen.depth() > 64) || !layers[1].is_depthwise ||
      !layers[2].is_pointwise()) {
    return {};
  }
  const Layout layout = ChannelsLast(ctx.Input("X").rank());
  for (const char* slot : {"X", "Residual"}) ctx.RequireLayout(slot, layout);
  ctx.SetOutputLayout("Out", layout);
  Bottleneck kernel(ctx, layers);
  return kernel.overlap() <= kMostOverlap && layers[1].y.image > 1 ? std::move(kernel) : Kernel{};
}

}  // namespace

OARLOCK_REGISTER() {
  RegisterTuned("fused.bottleneck", kCpu, {DataType::kFloat32}, "packed", PrepareBottleneck);
}

}  // namespace oarlock::cpu
