// Group norm and its gradient. A group is contiguous, so its later passes find it in the cache.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "framework/kernel.h"
#include "platform/flags.h"
#include "platform/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/group_norm.cc"
#include "kernels/cpu/for_each_target.h"
// Once for each target.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

#include "kernels/cpu/lanes.inc"

// Of term(offset, count) over so many elements: in float32 for a stretch, and then in float64.
template <class Term>
HWY_INLINE HWY_FLATTEN double Total(int64_t size, const Term& term) {
  constexpr int64_t kStretch = 2048;
  double total = 0;
  for (int64_t first = 0; first < size; first += kStretch) {
    // Two sums in turn halve the wait for each addition.
    Lanes sum = 0;
    Lanes other = 0;
    ForEachPack(std::min(kStretch, size - first), [&](int64_t at, auto count) HWY_ATTR {
      const Lanes next = other + FirstOr(term(first + at, count), count, 0);
      other = sum;
      sum = next;
    });
    total += hn::ReduceSum(FloatTag(), (sum + other).v);
  }
  return total;
}

class GroupNorm {
 public:
  explicit GroupNorm(PrepareContext& ctx)
      : samples_(ctx.Input("X").shape[0]),
        groups_(ctx.Int("groups")),
        channels_(ctx.Input("X").shape[1] / groups_),
        plane_(AxisSplit(ctx.Input("X").shape, 1).inner),
        epsilon_(ctx.Float("epsilon")) {
    if (ctx.Has("Y@GRAD"))
      ctx.RequireScratch(ByteSize(DataType::kFloat64, {samples_, groups_, channels_, 2}));
  }

  void operator()(const KernelContext& run) const {
    const bool is_gradient = run.Has("Y@GRAD");
    ParallelFor(samples_ * groups_, GrainFor(size()), [&](int64_t begin, int64_t end) {
      for (int64_t group = begin; group < end; ++group)
        is_gradient ? Backward(run, group) : Forward(run, group);
    });
    if (is_gradient) AddUpSamples(run);
  }

 private:
  int64_t size() const { return channels_ * plane_; }

  void Forward(const KernelContext& run, int64_t group) const {
    const float* x = run.In<float>("X") + group * size();
    float* y = run.Out<float>("Y") + group * size();
    const float* scale = run.In<float>("Scale") + group % groups_ * channels_;
    const float* bias = run.In<float>("Bias") + group % groups_ * channels_;
    const double share = 1 / static_cast<double>(size());
    const Lanes mean =
        share * Total(size(), [x](int64_t at, auto count) HWY_ATTR { return Load(x + at, count); });
    const double variance = share * Total(size(), [x, mean](int64_t at, auto count) HWY_ATTR {
                              const Lanes centered = Load(x + at, count) - mean;
                              return centered * centered;
                            });
    Store(mean, run.Out<float>("Mean") + group, 1);
    run.Out<float>("Variance")[group] = static_cast<float>(variance);
    const double inverse = 1 / std::sqrt(variance + epsilon_);
    for (int64_t c = 0; c < channels_; ++c, x += plane_, y += plane_) {
      const Lanes factor = scale[c] * inverse;
      const Lanes offset = bias[c];
      ForEachPack(plane_, [=](int64_t at, auto count) HWY_ATTR {
        Store(MulAdd(Load(x + at, count) - mean, factor, offset), y + at, count);
      });
    }
  }

  // Leaves the sample's gradients of Bias and Scale in the scratch, in pairs.
  void Backward(const KernelContext& run, int64_t group) const {
    const float* x = run.In<float>("X") + group * size();
    const float* grad = run.In<float>("Y@GRAD") + group * size();
    const float* scale = run.In<float>("Scale") + group % groups_ * channels_;
    const Lanes mean = run.In<float>("Mean")[group];
    const double inverse = 1 / std::sqrt(run.In<float>("Variance")[group] + epsilon_);
    double* sums = run.Scratch<double>() + 2 * group * channels_;
    double level = 0;
    double slope = 0;
    for (int64_t c = 0, first = 0; c < channels_; ++c, first += plane_) {
      sums[2 * c] = Total(
          plane_, [=](int64_t at, auto count) HWY_ATTR { return Load(grad + first + at, count); });
      sums[2 * c + 1] =
          inverse * Total(plane_, [=](int64_t at, auto count) HWY_ATTR {
            return Load(grad + first + at, count) * (Load(x + first + at, count) - mean);
          });
      level -= scale[c] * sums[2 * c] * inverse / static_cast<double>(size());
      slope -= scale[c] * sums[2 * c + 1] * inverse * inverse / static_cast<double>(size());
    }
    if (!run.HasOutput("X@GRAD")) return;
    float* out = run.Out<float>("X@GRAD") + group * size();
    for (int64_t c = 0; c < channels_; ++c, x += plane_, grad += plane_, out += plane_) {
      const Lanes factor = scale[c] * inverse;
      ForEachPack(plane_, [=](int64_t at, auto count) HWY_ATTR {
        const Lanes line = MulAdd(Load(x + at, count) - mean, slope, level);
        Store(MulAdd(Load(grad + at, count), factor, line), out + at, count);
      });
    }
  }

  void AddUpSamples(const KernelContext& run) const {
    const int64_t width = groups_ * channels_;
    for (const auto& [slot, which] : {std::pair("Bias@GRAD", 0), std::pair("Scale@GRAD", 1)}) {
      float* out = run.Out<float>(slot);
      for (int64_t c = 0; out != nullptr && c < width; ++c) {
        double total = 0;
        for (int64_t n = 0; n < samples_; ++n)
          total += run.Scratch<double>()[2 * (n * width + c) + which];
        out[c] = static_cast<float>(total);
      }
    }
  }

  int64_t samples_;
  int64_t groups_;
  int64_t channels_;  // Of a group.
  int64_t plane_;
  double epsilon_;
};

Kernel PrepareGroupNorm(PrepareContext& ctx) {
  const bool lacks_statistics = ctx.Has("Y@GRAD") && !(ctx.Has("Mean") && ctx.Has("Variance"));
  if (!flags::Optimizes(Optimization::kVectorNorms) || ctx.Input("X").numel() == 0 ||
      lacks_statistics)
    return {};
  return GroupNorm(ctx);
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::cpu {

HWY_EXPORT(PrepareGroupNorm);

OARLOCK_REGISTER() {
  for (const char* type : {"prim.group_norm", "prim.group_norm_grad"})
    RegisterTuned(type, kCpu, {DataType::kFloat32}, "vector", OARLOCK_DISPATCH(PrepareGroupNorm));
}

}  // namespace oarlock::cpu
#endif
