// Batch norm and its gradient in two passes each, with a relu and a residual where they are fused.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "framework/kernel.h"
#include "platform/flags.h"
#include "platform/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/batch_norm.cc"
#include "kernels/cpu/for_each_target.h"
// Once for each target.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

#include "kernels/cpu/lanes.inc"

bool IsFused(const OpContext& ctx) { return ctx.def().type.starts_with("fused."); }

struct Sums {
  Lanes first;
  Lanes second;
};

// The two ways to walk a chunk: a few thousand pixels, whose sums are taken in float32. A visitor
// takes the offset and the count of a pack, and a function that gives its lanes' values from an
// array of one for each channel.

// Channels last.
struct Interleaved {
  explicit Interleaved(const Shape& shape)
      : channels(shape[1]),
        pixels(Numel(shape) / channels),
        size(std::max<int64_t>(4096 / channels / kRows * kRows, 128)),
        chunks((pixels + size - 1) / size) {}

  int64_t Pixels(int64_t chunk) const { return std::min(size, pixels - chunk * size); }

  template <class Visitor>
  HWY_INLINE void ForEachBand(int64_t chunk, const Visitor& visit) const {
    const int64_t step = channels;
    const int64_t end = chunk * size + Pixels(chunk);
    for (int64_t row = chunk * size; row < end; row += kRows) {
      ForEachPack(step, [&](int64_t channel, auto count) HWY_ATTR {
        const auto of = [&](const float* values) HWY_ATTR { return Load(values + channel, count); };
        visit(row * step + channel, std::min(row + kRows, end) * step, step, channel, count, of);
      });
    }
  }

  template <class Maker>
  HWY_INLINE void Each(int64_t chunk, const Maker& make) const {
    ForEachBand(chunk,
                [&](int64_t at, int64_t end, int64_t step, int64_t, auto count, auto of) HWY_ATTR {
                  const auto visit = make(of);
                  for (; at < end; at += step) visit(at, count);
                });
  }

  template <class Maker>
  HWY_INLINE void Sum(int64_t chunk, float* first, float* second, const Maker& make) const {
    std::fill_n(first, channels, 0.0F);
    std::fill_n(second, channels, 0.0F);
    ForEachBand(chunk, [&](int64_t at, int64_t end, int64_t step, int64_t channel, auto count,
                           auto of) HWY_ATTR {
      const auto add = make(of);
      Sums sums{0, 0};
      for (; at < end; at += step) add(at, count, sums);
      Store(of(first) + sums.first, first + channel, count);
      Store(of(second) + sums.second, second + channel, count);
    });
  }

  static constexpr int64_t kRows = 16;
  int64_t channels;
  int64_t pixels;
  int64_t size;
  int64_t chunks;
};

// Row-major. A chunk is a part of one sample.
struct Planar {
  explicit Planar(const Shape& shape)
      : channels(shape[1]),
        pixels(Numel(shape) / channels),
        plane(pixels / shape[0]),
        parts((plane + kSize - 1) / kSize),
        chunks(shape[0] * parts) {}

  int64_t Pixels(int64_t chunk) const { return std::min(kSize, plane - chunk % parts * kSize); }
  int64_t Start(int64_t chunk, int64_t channel) const {
    return (chunk / parts * channels + channel) * plane + chunk % parts * kSize;
  }

  template <class Maker>
  HWY_INLINE void Each(int64_t chunk, const Maker& make) const {
    const int64_t size = Pixels(chunk);
    for (int64_t channel = 0, start = Start(chunk, 0); channel < channels;
         ++channel, start += plane) {
      const auto visit = make([&](const float* values) HWY_ATTR { return Lanes(values[channel]); });
      ForEachPack(size, [&](int64_t at, auto count) HWY_ATTR { visit(start + at, count); });
    }
  }

  template <class Maker>
  HWY_INLINE void Sum(int64_t chunk, float* first, float* second, const Maker& make) const {
    const int64_t size = Pixels(chunk);
    for (int64_t channel = 0, start = Start(chunk, 0); channel < channels;
         ++channel, start += plane) {
      const auto add = make([&](const float* values) HWY_ATTR { return Lanes(values[channel]); });
      Sums sums{0, 0};
      ForEachPack(size, [&](int64_t at, auto count) HWY_ATTR {
        Sums next = sums;
        add(start + at, count, next);
        sums = count == kWidth<float> ? next
                                      : Sums{FirstOr(next.first, count, sums.first),
                                             FirstOr(next.second, count, sums.second)};
      });
      Store(SumOfLanes(sums.first), first + channel, 1);
      Store(SumOfLanes(sums.second), second + channel, 1);
    }
  }

  static constexpr int64_t kSize = 2048;
  int64_t channels;
  int64_t pixels;
  int64_t plane;
  int64_t parts;
  int64_t chunks;
};

template <class Walk>
class BatchNorm {
 public:
  explicit BatchNorm(PrepareContext& ctx)
      : walk_(ctx.Input("X").shape),
        epsilon_(ctx.Float("epsilon")),
        rectifies_(IsFused(ctx)),
        is_gradient_(ctx.Has("Y@GRAD")) {
    ctx.RequireScratch(ByteSize(DataType::kFloat32, {2 * walk_.chunks + kArrays, walk_.channels}));
    if (ctx.HasOutput("X@GRAD")) ctx.AllowInPlace("Y@GRAD", "X@GRAD");
    if (!is_gradient_) {
      ctx.AllowInPlace("X", "Y");
      if (ctx.Has("Residual")) ctx.AllowInPlace("Residual", "Y");
    }
  }

  void operator()(const KernelContext& run) const { is_gradient_ ? Backward(run) : Forward(run); }

 private:
  // The scratch holds these, with a number for each channel, and then two sums for each chunk.
  enum Array : uint8_t { kMean, kVariance, kFactor, kSlope, kOffset, kArrays };

  float* At(const KernelContext& run, int64_t array) const {
    return run.Scratch<float>() + array * walk_.channels;
  }
  float* SumOf(const KernelContext& run, int64_t chunk, int which) const {
    return At(run, kArrays + 2 * chunk + which);
  }

  // The second pass goes backwards, to meet what the first left in the cache.
  template <class Visitor>
  void ForEachChunk(bool backwards, const Visitor& visit) const {
    const int64_t grain = GrainFor(walk_.Pixels(0) * walk_.channels);
    ParallelFor(walk_.chunks, grain, [&](int64_t begin, int64_t end) HWY_ATTR {
      for (int64_t i = begin; i < end; ++i) visit(backwards ? begin + end - 1 - i : i);
    });
  }

  // Each chunk is centered on its own mean, since squares about zero cancel badly.
  void Measure(const KernelContext& run) const {
    const float* x = run.In<float>("X");
    ForEachChunk(false, [&](int64_t chunk) HWY_ATTR {
      float* means = SumOf(run, chunk, 0);
      float* squares = SumOf(run, chunk, 1);
      walk_.Sum(chunk, means, squares, [x](auto /*of*/) HWY_ATTR {
        return [x](int64_t at, auto count, Sums& sums)
                   HWY_ATTR { sums.first = sums.first + Load(x + at, count); };
      });
      const auto pixels = static_cast<float>(walk_.Pixels(chunk));
      for (int64_t c = 0; c < walk_.channels; ++c) means[c] /= pixels;
      walk_.Sum(chunk, squares, squares, [x, means](auto of) HWY_ATTR {
        return [x, mean = of(means)](int64_t at, auto count, Sums& sums) HWY_ATTR {
          const Lanes centered = Load(x + at, count) - mean;
          sums.second = MulAdd(centered, centered, sums.second);
        };
      });
    });
    const int64_t channels = walk_.channels;
    std::vector<double> mean(channels);
    std::vector<double> variance(channels);
    const double share = 1 / static_cast<double>(walk_.pixels);
    for (int64_t chunk = 0; chunk < walk_.chunks; ++chunk) {
      const double weight = static_cast<double>(walk_.Pixels(chunk)) * share;
      const float* means = SumOf(run, chunk, 0);
      for (int64_t c = 0; c < channels; ++c) mean[c] += weight * means[c];
    }
    for (int64_t chunk = 0; chunk < walk_.chunks; ++chunk) {
      const double weight = static_cast<double>(walk_.Pixels(chunk)) * share;
      const float* means = SumOf(run, chunk, 0);
      const float* squares = SumOf(run, chunk, 1);
      for (int64_t c = 0; c < channels; ++c)
        variance[c] += share * squares[c] + weight * (means[c] - mean[c]) * (means[c] - mean[c]);
    }
    std::ranges::copy(mean, At(run, kMean));
    std::ranges::copy(variance, At(run, kVariance));
  }

  void TakeStatistics(const KernelContext& run, const char* mean, const char* variance) const {
    std::copy_n(run.In<float>(mean), walk_.channels, At(run, kMean));
    std::copy_n(run.In<float>(variance), walk_.channels, At(run, kVariance));
  }

  double InverseDeviation(float variance) const { return 1 / std::sqrt(variance + epsilon_); }

  void SetFactors(const KernelContext& run) const {
    const float* scale = run.In<float>("Scale");
    for (int64_t c = 0; c < walk_.channels; ++c)
      At(run, kFactor)[c] = static_cast<float>(scale[c] * InverseDeviation(At(run, kVariance)[c]));
  }

  void Forward(const KernelContext& run) const {
    if (run.Has("GivenMean")) {
      TakeStatistics(run, "GivenMean", "GivenVariance");
    } else {
      Measure(run);
    }
    for (const auto& [slot, array] : {std::pair("Mean", kMean), std::pair("Variance", kVariance)}) {
      if (run.HasOutput(slot)) std::copy_n(At(run, array), walk_.channels, run.Out<float>(slot));
    }
    SetFactors(run);
    const auto make = [x = run.In<float>("X"), residual = run.In<float>("Residual"),
                       y = run.Out<float>("Y"), means = At(run, kMean), factors = At(run, kFactor),
                       biases = run.In<float>("Bias"), rectifies = rectifies_](auto of) HWY_ATTR {
      return [=, mean = of(means), factor = of(factors), bias = of(biases)](int64_t at, auto count)
                 HWY_ATTR {
                   Lanes value = MulAdd(Load(x + at, count) - mean, factor, bias);
                   if (residual != nullptr) value = value + Load(residual + at, count);
                   Store(rectifies ? If(value <= 0, 0, value) : value, y + at, count);
                 };
    };
    ForEachChunk(true, [&](int64_t chunk) HWY_ATTR { walk_.Each(chunk, make); });
  }

  void Backward(const KernelContext& run) const {
    const bool is_given = run.Has("GivenMean");
    TakeStatistics(run, is_given ? "GivenMean" : "Mean", is_given ? "GivenVariance" : "Variance");
    SetFactors(run);
    // Gives X less its mean, and the gradient that passes the relu.
    const auto reader = [x = run.In<float>("X"), grad = run.In<float>("Y@GRAD"),
                         means = At(run, kMean), factors = At(run, kFactor),
                         biases = run.In<float>("Bias"), rectifies = rectifies_](auto of) HWY_ATTR {
      return [=, mean = of(means), factor = of(factors), bias = of(biases)](int64_t at,
                                                                            auto count) HWY_ATTR {
        const Lanes centered = Load(x + at, count) - mean;
        const Lanes arrived = Load(grad + at, count);
        return Sums{centered,
                    rectifies ? If(MulAdd(centered, factor, bias) <= 0, 0, arrived) : arrived};
      };
    };
    ForEachChunk(false, [&](int64_t chunk) HWY_ATTR {
      walk_.Sum(chunk, SumOf(run, chunk, 0), SumOf(run, chunk, 1), [&](auto of) HWY_ATTR {
        return [read = reader(of)](int64_t at, auto count, Sums& sums) HWY_ATTR {
          const auto [centered, passed] = read(at, count);
          sums = {sums.first + passed, MulAdd(passed, centered, sums.second)};
        };
      });
    });
    FinishSums(run);
    if (!run.HasOutput("X@GRAD")) return;
    const auto make = [&, out = run.Out<float>("X@GRAD"), factors = At(run, kFactor),
                       slopes = At(run, kSlope), offsets = At(run, kOffset)](auto of) HWY_ATTR {
      return [out, is_given, read = reader(of), factor = of(factors), slope = of(slopes),
              offset = of(offsets)](int64_t at, auto count) HWY_ATTR {
        const auto [centered, passed] = read(at, count);
        Store(factor * (is_given ? passed : passed - MulAdd(centered, slope, offset)), out + at,
              count);
      };
    };
    ForEachChunk(true, [&](int64_t chunk) HWY_ATTR { walk_.Each(chunk, make); });
  }

  // Sets the gradients of Scale and Bias, and the line that X's gradient loses to the statistics.
  void FinishSums(const KernelContext& run) const {
    const int64_t channels = walk_.channels;
    std::vector<double> totals(2 * channels);
    for (int64_t chunk = 0; chunk < walk_.chunks; ++chunk) {
      const float* sums = SumOf(run, chunk, 0);
      for (int64_t i = 0; i < 2 * channels; ++i) totals[i] += sums[i];
    }
    float* scale_grad = run.Out<float>("Scale@GRAD");
    float* bias_grad = run.Out<float>("Bias@GRAD");
    const auto pixels = static_cast<double>(walk_.pixels);
    for (int64_t c = 0; c < channels; ++c) {
      const double inverse = InverseDeviation(At(run, kVariance)[c]);
      const double along = totals[channels + c] * inverse;
      if (scale_grad != nullptr) scale_grad[c] = static_cast<float>(along);
      if (bias_grad != nullptr) bias_grad[c] = static_cast<float>(totals[c]);
      At(run, kSlope)[c] = static_cast<float>(along * inverse / pixels);
      At(run, kOffset)[c] = static_cast<float>(totals[c] / pixels);
    }
  }

  Walk walk_;
  double epsilon_;
  bool rectifies_;
  bool is_gradient_;
};

Kernel PrepareBatchNorm(PrepareContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  const bool lacks_statistics =
      ctx.Has("Y@GRAD") && !ctx.Has("GivenMean") && !(ctx.Has("Mean") && ctx.Has("Variance"));
  const bool is_wanted = IsFused(ctx) || flags::Optimizes(Optimization::kVectorNorms);
  if (!is_wanted || x.numel() == 0 || lacks_statistics) return {};
  const bool is_interleaved = SameMemoryOrder(x.shape, x.layout, ChannelsLast(x.rank()));
  const Layout layout = is_interleaved ? x.layout : Layout{};
  for (const char* slot : {"X", "Residual", "Y", "Y@GRAD", "X@GRAD"}) {
    if (ctx.Has(slot)) ctx.RequireLayout(slot, layout);
    if (ctx.HasOutput(slot)) ctx.SetOutputLayout(slot, layout);
  }
  if (is_interleaved && x.shape[1] > 1) return BatchNorm<Interleaved>(ctx);
  return BatchNorm<Planar>(ctx);
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::cpu {

HWY_EXPORT(PrepareBatchNorm);

OARLOCK_REGISTER() {
  for (const char* type : {"prim.batch_norm", "prim.batch_norm_grad", "fused.batch_norm_relu",
                           "fused.batch_norm_relu_grad"}) {
    RegisterTuned(type, kCpu, {DataType::kFloat32}, "vector", OARLOCK_DISPATCH(PrepareBatchNorm));
  }
}

}  // namespace oarlock::cpu
#endif
