// A depthwise convolution of row-major images, with vectors along the rows. It does so little
// arithmetic that turning the channels last and back would take most of the time.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "kernels/cpu/panels.h"
#include "kernels/cpu/thread_scratch.h"
#include "operators/window.h"
#include "platform/flags.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/plain_depthwise.cc"
#include "kernels/cpu/for_each_target.h"
// Once for each target.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

#include "kernels/cpu/lanes.inc"

class PlainDepthwise {
 public:
  PlainDepthwise(PrepareContext& ctx, const Window& window)
      : window_(window),
        result_(window.Positions()),
        step_(Padded(result_[1]) + window.kernel[1] - 1),
        size_(step_ * (result_[0] + kRows + window.kernel[0] - 2)),
        scratch_(ctx, size_) {}

  void operator()(const KernelContext& run) const {
    const float* x = run.In<float>("X");
    const float* filter = run.In<float>("Filter");
    const float* bias = run.In<float>("Bias");
    float* out = run.Out<float>("Out");
    const int64_t planes = Numel(run.Input("X").shape, 0, 2);
    scratch_.Share(run, planes, GrainFor(size_), [&](int64_t begin, int64_t end, float* padded) {
      std::fill_n(padded, size_, 0.0F);
      const int64_t height = window_.image[0];
      const int64_t width = window_.image[1];
      for (int64_t plane = begin; plane < end; ++plane) {
        const int64_t channel = plane % window_.groups;
        loops_.copy({x + plane * height * width, height, width},
                    padded + window_.pads[0] * step_ + window_.pads[1], step_);
        Filter(padded, filter + channel * Numel(window_.kernel),
               bias != nullptr ? bias[channel] : 0, out + plane * result_[0] * result_[1]);
      }
    });
  }

 private:
  static constexpr int kRows = 8;

  void Filter(const float* padded, const float* weights, float bias, float* out) const {
    const int64_t height = result_[0];
    const int64_t width = result_[1];
    const int64_t down = window_.kernel[0];
    const int64_t across = window_.kernel[1];
    const int64_t step = step_;
    for (int64_t y = 0; y < height; y += kRows) {
      ForEachPack(width, [&](int64_t x, auto count) HWY_ATTR {
        hn::Vec<FloatTag> sums[kRows];
        OARLOCK_UNROLL for (auto& sum : sums) sum = Lanes(bias).v;
        for (int64_t i = 0; i < down; ++i) {
          for (int64_t j = 0; j < across; ++j) {
            const Lanes weight = weights[i * across + j];
            const float* from = padded + (y + i) * step + x + j;
            OARLOCK_UNROLL for (int row = 0; row < kRows; ++row) {
              sums[row] = MulAdd(weight, Load(from + row * step, kWidth<float>), sums[row]).v;
            }
          }
        }
        OARLOCK_UNROLL for (int row = 0; row < kRows; ++row) {
          if (y + row < height) Store(sums[row], out + (y + row) * width + x, count);
        }
      });
    }
  }

  PanelLoops loops_ = PanelLoops::Best();
  Window window_;
  Shape result_;
  int64_t step_;  // Between the rows of a padded plane.
  int64_t size_;
  ThreadScratch scratch_;
};

Kernel PreparePlainDepthwise(PrepareContext& ctx) {
  const Window window = Window::Of(ctx);
  const TensorMeta& x = ctx.Input("X");
  const Shape& out = ctx.Output("Out").shape;
  const bool is_depthwise = x.shape[1] == window.groups && out[1] == window.groups;
  const bool is_dense = window.strides == Ints{1, 1} && window.dilations == Ints{1, 1};
  if (!flags::Optimizes(Optimization::kPlainDepthwise) || !is_depthwise || !is_dense ||
      !x.layout.empty() || x.numel() == 0 || !IsKnown(window.pads) || out[3] < kWidestPack) {
    return {};
  }
  return PlainDepthwise(ctx, window);
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::cpu {

HWY_EXPORT(PreparePlainDepthwise);

OARLOCK_REGISTER() {
  RegisterTuned("prim.conv", kCpu, {DataType::kFloat32}, "depthwise",
                OARLOCK_DISPATCH(PreparePlainDepthwise));
}

}  // namespace oarlock::cpu
#endif
