// The three convolutions as matrix products with a cache-sized block of patches. A patch is one
// long row, so the gradients fill their vectors however few or odd the channels are.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "kernels/cpu/panels.h"
#include "kernels/cpu/planar_convolution.h"
#include "kernels/cpu/thread_scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/patch_convolution.cc"
#include "kernels/cpu/for_each_target.h"
// Once for each target.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

#include "kernels/cpu/lanes.inc"

using Wanted = PlanarConvolution::Wanted;

class PatchConvolution {
 public:
  PatchConvolution(PrepareContext& ctx, const PlanarConvolution& conv)
      : conv_(conv),
        size_(conv.taps() * conv.inputs),
        step_(Padded(size_ + kWidestPack - 1)),
        pixels_(conv.y.result * conv.x.result),
        block_(std::clamp<int64_t>(4096 / step_ / 24, 3, 8) * 24),
        grain_(GrainFor(size_ * CeilDiv(conv.outputs, kWidestPack))),
        scratch_(ctx, step_ * (block_ + (conv.wanted == Wanted::kFilter ? conv.outputs : 0))) {}

  void operator()(const KernelContext& run) const {
    if (conv_.wanted == Wanted::kResult) return FindResult(run);
    conv_.wanted == Wanted::kImage ? FindImage(run) : FindFilter(run);
  }

 private:
  // Some patches side by side, of which the same rows and columns lie inside the image.
  struct Stretch {
    int64_t patches;
    int64_t rows;
    int64_t length;  // Of each row.
    int64_t in_block;
    int64_t in_images;
  };

  template <class Visitor>
  HWY_INLINE void ForEachStretch(int64_t first, int64_t count, const Visitor& visit) const {
    const auto [down, across] = std::pair(conv_.y, conv_.x);
    for (int64_t patch = 0; patch < count;) {
      const int64_t line = (first + patch) / across.result;
      const int64_t top = line % down.result * down.stride - down.pad;
      const int64_t row = std::max<int64_t>(-top, 0);
      const int64_t rows = std::min(down.kernel, down.image - top) - row;
      const int64_t start = (line / down.result * down.image + top + row) * across.image;
      for (int64_t x = first + patch - line * across.result; x < across.result && patch < count;) {
        const int64_t left = x * across.stride - across.pad;
        const int64_t column = std::max<int64_t>(-left, 0);
        const int64_t columns = std::min(across.kernel, across.image - left) - column;
        const int64_t whole =
            columns == across.kernel ? (across.image - left - columns) / across.stride + 1 : 1;
        const int64_t patches = std::min({whole, across.result - x, count - patch});
        visit(patch, Stretch{patches, columns > 0 ? rows : 0, columns * conv_.inputs,
                             patch * step_ + (row * across.kernel + column) * conv_.inputs,
                             (start + left + column) * conv_.inputs});
        x += patches;
        patch += patches;
      }
    }
  }

  // Calls visit(offset in the block, offset in the images, count) for each pack, in rising order
  // within a patch.
  template <class Visitor>
  HWY_INLINE void ForEachPackOf(const Stretch& stretch, const Visitor& visit) const {
    const int64_t step = step_;
    const int64_t stride = conv_.x.stride * conv_.inputs;
    for (int64_t row = 0; row < stretch.rows; ++row) {
      const int64_t in_block = stretch.in_block + row * conv_.x.kernel * conv_.inputs;
      const int64_t in_images = stretch.in_images + row * conv_.x.image * conv_.inputs;
      ForEachPack(stretch.length, [=, patches = stretch.patches](int64_t at, auto count) HWY_ATTR {
        for (int64_t i = 0; i < patches; ++i)
          visit(in_block + at + i * step, in_images + at + i * stride, count);
      });
    }
  }

  void Gather(const float* images, int64_t first, int64_t count, float* block) const {
    ForEachStretch(first, count, [&](int64_t patch, const Stretch& stretch) HWY_ATTR {
      if (stretch.rows <= 0 || stretch.rows * stretch.length < size_)
        std::fill_n(block + patch * step_, stretch.patches * step_, 0.0F);
      // A row's last store puts zeros after it, which the next row then covers.
      ForEachPackOf(stretch, [=](int64_t to, int64_t from, auto lanes) HWY_ATTR {
        Store(Load(images + from, lanes), block + to, kWidth<float>);
      });
    });
  }

  // Calls visit(output channel, offset in its patch, offset in the Filter) for each weight.
  template <class Visitor>
  void ForEachWeight(const Visitor& visit) const {
    const int64_t taps = conv_.taps();
    for (int64_t output = 0, at = 0; output < conv_.outputs; ++output) {
      for (int64_t input = 0; input < conv_.inputs; ++input) {
        for (int64_t tap = 0; tap < taps; ++tap) visit(output, tap * conv_.inputs + input, at++);
      }
    }
  }

  // As panels of [outputs, patch], or of its transpose.
  std::shared_ptr<const float> PackedFilter(const KernelContext& run, bool transposed) const {
    const int64_t floats =
        transposed ? size_ * Padded(conv_.outputs) : conv_.outputs * Padded(size_);
    const std::string format =
        Join({transposed ? "patches down " : "patches across ", loops_.width});
    return DerivedFilter(run, format, floats, [&](const float* filter, float* panels) {
      std::vector<float> ordered(conv_.outputs * size_);
      ForEachWeight(
          [&](int64_t output, int64_t i, int64_t at) { ordered[output * size_ + i] = filter[at]; });
      const MatrixView<float> matrix{ordered.data(), conv_.outputs, size_};
      loops_.Pack(transposed ? matrix.Transposed() : matrix, panels);
    });
  }

  void FindResult(const KernelContext& run) const {
    const auto filter = PackedFilter(run, true);
    const float* x = run.In<float>("X");
    const float* bias = run.In<float>("Bias");
    float* out = run.Out<float>("Out");
    scratch_.Share(run, conv_.batch * pixels_, grain_, [&](int64_t begin, int64_t end, float* own) {
      for (int64_t first = begin; first < end; first += block_) {
        const int64_t count = std::min(block_, end - first);
        Gather(x, first, count, own);
        loops_.MultiplyPacked({{own, count, size_, step_},
                               filter.get(),
                               0,
                               conv_.outputs,
                               out + first * conv_.outputs,
                               conv_.outputs,
                               false,
                               bias});
      }
    });
  }

  // Patches overlap, so each image is one thread's.
  void FindImage(const KernelContext& run) const {
    const auto filter = PackedFilter(run, false);
    const float* grad = run.In<float>("X");
    float* out = run.Out<float>("Out");
    const int64_t image_size = conv_.y.image * conv_.x.image * conv_.inputs;
    scratch_.Share(
        run, conv_.batch, CeilDiv(grain_, pixels_),
        [&](int64_t begin, int64_t end, float* own) HWY_ATTR {
          int64_t cleared = begin;
          for (int64_t first = begin * pixels_; first < end * pixels_; first += block_) {
            const int64_t count = std::min(block_, end * pixels_ - first);
            for (; cleared * pixels_ < first + count; ++cleared)
              std::fill_n(out + cleared * image_size, image_size, 0.0F);
            loops_.MultiplyPacked({{grad + first * conv_.outputs, count, conv_.outputs},
                                   filter.get(),
                                   0,
                                   size_,
                                   own,
                                   step_});
            ForEachStretch(first, count, [&](int64_t /*patch*/, const Stretch& stretch) HWY_ATTR {
              ForEachPackOf(stretch, [=](int64_t from, int64_t to, auto lanes) HWY_ATTR {
                Store(Load(out + to, lanes) + Load(own + from, lanes), out + to, lanes);
              });
            });
          }
        });
  }

  void FindFilter(const KernelContext& run) const {
    const float* x = run.In<float>("X");
    const float* grad = run.In<float>("Y");
    const int64_t ranges = scratch_.Share(
        run, conv_.batch * pixels_, grain_, [&](int64_t begin, int64_t end, float* sums) {
          float* patches = sums + conv_.outputs * step_;
          // The lanes after a patch are multiplied too, and must not be slow subnormal numbers.
          std::fill_n(patches, block_ * step_, 0.0F);
          for (int64_t first = begin; first < end; first += block_) {
            const int64_t count = std::min(block_, end - first);
            Gather(x, first, count, patches);
            const MatrixView<float> rows{grad + first * conv_.outputs, count, conv_.outputs};
            loops_.multiply({rows.Transposed(), patches, step_, size_, sums, step_, first > begin});
          }
        });
    float* out = run.Out<float>("Out");
    std::fill_n(out, conv_.outputs * size_, 0.0F);
    for (int64_t range = 0; range < ranges; ++range) {
      const float* sums = scratch_.Of(run, range);
      ForEachWeight(
          [&](int64_t output, int64_t i, int64_t at) { out[at] += sums[output * step_ + i]; });
    }
  }

  PanelLoops loops_ = PanelLoops::Best();
  PlanarConvolution conv_;
  int64_t size_;    // Of a patch.
  int64_t step_;    // Between patches, with room for a last whole vector.
  int64_t pixels_;  // Of one result.
  int64_t block_;
  int64_t grain_;
  ThreadScratch scratch_;
};

Kernel PrepareBlocks(PrepareContext& ctx, const PlanarConvolution& conv) {
  return PatchConvolution(ctx, conv);
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::cpu {
namespace {

HWY_EXPORT(PrepareBlocks);

// Elsewhere oneDNN's direct kernels are as fast or faster, since they copy no patches.
bool PatchesPay(const PlanarConvolution& conv) {
  using enum PlanarConvolution::Wanted;
  // The filter must stay in the second-level cache.
  constexpr int64_t kMostWeights = 1 << 17;
  if (conv.taps() * conv.inputs * conv.outputs > kMostWeights) return false;
  const auto wastes_lanes = [](int64_t channels) { return 9 * channels < 8 * Padded(channels); };
  const bool is_strided = conv.x.stride > 1;
  if (conv.wanted == kImage && (conv.batch < NumThreads() || conv.outputs < kWidestPack))
    return false;
  if (conv.taps() == 1) return is_strided;
  if (conv.wanted == kImage) return wastes_lanes(conv.inputs) || (is_strided && conv.inputs <= 32);
  return wastes_lanes(conv.outputs) && (conv.wanted == kFilter || conv.inputs <= 4);
}

}  // namespace

Kernel PreparePatches(PrepareContext& ctx, const PlanarConvolution& conv) {
  return PatchesPay(conv) ? HWY_DYNAMIC_DISPATCH(PrepareBlocks)(ctx, conv) : Kernel{};
}

}  // namespace oarlock::cpu
#endif
