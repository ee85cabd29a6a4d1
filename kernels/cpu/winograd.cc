// Winograd's minimal filtering, for 4x4 results at a time. A filter of 3x3 gets them from a tile of
// 6x6 pixels, with 25 in 100 of the multiplications; one of 5x5 from 8x8 pixels, with 16 in 100.
//
// Tiles and filters are evaluated as polynomials, at as many points as a tile has pixels. The sum
// over channels at each point is a matrix product, and the results are interpolated from the sums.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "kernels/cpu/panels.h"
#include "kernels/cpu/planar_convolution.h"
#include "kernels/cpu/thread_scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/winograd.cc"
#include "kernels/cpu/for_each_target.h"
// Once for each target.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

#include "kernels/cpu/lanes.inc"
// These need Lanes.
#include "kernels/cpu/winograd_transforms.inc"
// And this needs those.
#include "kernels/cpu/winograd_tiles.inc"

using Wanted = PlanarConvolution::Wanted;

// Asks for the memory of a block of tiles bit by bit, between products, so that the transforms need
// not wait for it. It takes the tiles to be spread evenly over the images.
class Prefetcher {
 public:
  Prefetcher(const float* data, int64_t floats, int64_t tiles, int64_t first, int64_t count,
             int64_t steps)
      : next_(data + floats / tiles * std::min(first, tiles)),
        end_(data + floats / tiles * std::min(first + count, tiles)),
        share_(CeilDiv(end_ - next_, steps * kWidestPack)) {}

  HWY_INLINE void Step() {
    for (int64_t i = 0; i < share_ && end_ - next_ >= kWidestPack; ++i, next_ += kWidestPack)
      __builtin_prefetch(next_, 0, 2);
  }

 private:
  const float* next_;
  const float* end_;
  int64_t share_;
};

template <int kKernel>
class Winograd {
  static constexpr int kSide = kResults + kKernel - 1;
  static constexpr int64_t kPoints = int64_t{kSide} * kSide;
  static constexpr int64_t kTaps = int64_t{kKernel} * kKernel;
  using Maps = Points<kSide>;

 public:
  explicit Winograd(const PlanarConvolution& conv)
      : wanted_(conv.wanted),
        source_{conv.y.image, conv.x.image, conv.inputs, -conv.y.pad, -conv.x.pad},
        result_{conv.y.result, conv.x.result, conv.outputs} {
    down_ = CeilDiv(conv.y.result, kResults);
    across_ = CeilDiv(conv.x.result, kResults);
    if (wanted_ == Wanted::kImage) {
      // The image's gradient is a convolution too, by the filter turned round. But without padding
      // the image has more tiles, and it is cheaper to run the forward steps backwards.
      std::swap(source_, result_);
      const int64_t down = CeilDiv(conv.y.image, kResults);
      const int64_t across = CeilDiv(conv.x.image, kResults);
      is_turned_ = 4 * down * across <= 5 * down_ * across_;
      if (is_turned_) {
        source_.top = conv.y.pad + 1 - kKernel;
        source_.left = conv.x.pad + 1 - kKernel;
        down_ = down;
        across_ = across;
      }
    }
    tiles_ = conv.batch * down_ * across_;
  }

  Kernel Prepare(PrepareContext& ctx, const PlanarConvolution& conv) {
    if (!IsFasterThanDirect(conv)) return {};
    // Enough tiles to pay for reading the filters, and few enough to stay in the cache.
    block_ = wanted_ == Wanted::kFilter || matrix_size() > 64 * 64 ? 32 : 16;
    const int64_t sums = wanted_ == Wanted::kFilter ? kPoints * matrix_size() : 0;
    scratch_ = ThreadScratch(ctx, sums + block_ * (TileStep(source_) + TileStep(result_)) +
                                      std::max(source_.row_size(), result_.row_size()));
    ctx.SetDetail(Join({"F(", kResults, ",", kKernel, ")"}));
    return [self = *this](const KernelContext& run) {
      self.wanted_ == Wanted::kFilter ? self.FindFilter(run) : self.Convolve(run);
    };
  }

 private:
  // In vector instructions.
  bool IsFasterThanDirect(const PlanarConvolution& conv) const {
    constexpr int64_t kPerTransform = 7 * kPoints;
    // Each thread reads all the filters, at about the cost of so many tiles.
    const int64_t extra_tiles = int64_t{12} * NumThreads();
    const auto packs = [](int64_t channels) { return CeilDiv(channels, kWidestPack); };
    const int64_t product = kPoints * source_.channels * packs(result_.channels);
    const int64_t transforms = kPerTransform * (packs(conv.inputs) + packs(conv.outputs));
    const int64_t direct =
        conv.batch * conv.y.result * conv.x.result * conv.outputs * packs(kTaps * conv.inputs);
    return tiles_ * (product + transforms) + extra_tiles * product < direct * 4 / 5;
  }

  // The points of a tile follow each other. An odd number of cache lines spreads the tiles over the
  // cache's sets.
  static int64_t TileStep(const Images& images) {
    return kPoints * Padded(images.channels) + kWidestPack;
  }

  // Of the filters at one point.
  int64_t matrix_size() const { return source_.channels * Padded(result_.channels); }

  template <int kSize>
  void Evaluate(const Images images, const float* data, int64_t first, int64_t count,
                const float* zeros, float* points) const {
    ForEachTile(down_, across_, first, count, [&](int64_t tile, const Corner& at) HWY_ATTR {
      EvaluateTile<kSize, kSide>(images, data, images.channels, at, zeros,
                                 points + tile * TileStep(images), Padded(images.channels));
    });
  }

  void Interpolate(const float* points, int64_t first, int64_t count, const float* bias,
                   float* data) const {
    const Images images = result_;
    ForEachTile(down_, across_, first, count, [&](int64_t tile, const Corner& at) HWY_ATTR {
      InterpolateTile<kSide>(
          images, images.channels, at, points + tile * TileStep(images), Padded(images.channels),
          bias, [](const auto& line) HWY_ATTR { return Maps::template From<kResults>(line); },
          [&](int64_t offset, Lanes value, auto lanes)
              HWY_ATTR { Store(value, data + offset, lanes); });
    });
  }

  // The transpose of Evaluate<kSide>. Tiles overlap, so they add up.
  void Collect(const float* points, int64_t first, int64_t count, float* data) const {
    const Images images = result_;
    const int64_t step = Padded(images.channels);
    ForEachTile(down_, across_, first, count, [&](int64_t tile, const Corner& at) HWY_ATTR {
      float* image = data + at.image * images.height * images.row_size();
      if (at.y == 0 && at.x == 0) std::fill_n(image, images.height * images.row_size(), 0.0F);
      const float* from = points + tile * TileStep(images);
      ForEachPack(images.channels, [&](int64_t channel, auto lanes) HWY_ATTR {
        Transform<kSide, kSide>(
            [](const auto& line) HWY_ATTR { return Maps::CollectImage(line); },
            [](int /*j*/) { return true; },
            [&](int i, int j)
                HWY_ATTR { return Load(from + (i * kSide + j) * step + channel, kWidth<float>); },
            [&](int i, int j, Lanes value) HWY_ATTR {
              const int64_t y = at.y + images.top + i;
              const int64_t x = at.x + images.left + j;
              if (y < 0 || y >= images.height || x < 0 || x >= images.width) return;
              float* to = image + y * images.row_size() + x * images.channels + channel;
              Store(Load(to, lanes) + value, to, lanes);
            });
      });
    });
  }

  // Gives [point, source channel, result channel].
  void EvaluateFilters(const float* filter, float* points) const {
    const bool is_backward = wanted_ == Wanted::kImage;
    const int64_t source_step = kTaps * (is_backward ? result_.channels : 1);
    const int64_t result_step = kTaps * (is_backward ? 1 : source_.channels);
    const int64_t width = Padded(result_.channels);
    ParallelFor(
        source_.channels, GrainFor(kPoints * width), [&](int64_t begin, int64_t end) HWY_ATTR {
          for (int64_t source = begin; source < end; ++source) {
            for (int64_t result = 0; result < width; result += kWidth<float>) {
              float taps[kTaps][kWidth<float>] = {};
              const float* from = filter + source * source_step + result * result_step;
              for (int64_t lane = 0; lane < std::min(kWidth<float>, result_.channels - result);
                   ++lane) {
                for (int64_t tap = 0; tap < kTaps; ++tap)
                  taps[is_turned_ ? kTaps - 1 - tap : tap][lane] = from[lane * result_step + tap];
              }
              Transform<kKernel, kSide>(
                  [](const auto& line) HWY_ATTR { return Maps::Weighted(Maps::At(line)); },
                  [](int /*j*/) { return true; },
                  [&](int i, int j) HWY_ATTR { return Load(taps[i * kKernel + j], kWidth<float>); },
                  [&](int i, int j, Lanes value) HWY_ATTR {
                    Store(value, points + (i * kSide + j) * matrix_size() + source * width + result,
                          kWidth<float>);
                  });
            }
          }
        });
  }

  // Calls visit(first tile, count, source points, result points, a row of zeros) for each block.
  template <class Visitor>
  void ForEachBlock(int64_t begin, int64_t end, float* scratch, const Visitor& visit) const {
    float* results = scratch + block_ * TileStep(source_);
    float* zeros = results + block_ * TileStep(result_);
    std::fill_n(zeros, std::max(source_.row_size(), result_.row_size()), 0.0F);
    for (int64_t first = begin; first < end; first += block_)
      visit(first, std::min(block_, end - first), scratch, results, zeros);
  }

  Prefetcher Ahead(const Images& images, const float* data, int64_t first) const {
    const int64_t floats = tiles_ / (down_ * across_) * images.height * images.row_size();
    return {data, floats, tiles_, first, block_, kPoints};
  }

  MatrixView<float> SourcesAt(const float* points, int64_t point, int64_t tiles) const {
    return {points + point * Padded(source_.channels), tiles, source_.channels, TileStep(source_)};
  }

  void Convolve(const KernelContext& run) const {
    const bool collects = wanted_ == Wanted::kImage && !is_turned_;
    const char* format = is_turned_ ? "winograd, turned"
                         : collects ? "winograd, backward"
                                    : "winograd";
    const auto fill = [&](const float* filter, float* points) { EvaluateFilters(filter, points); };
    const auto filters = DerivedFilter(run, format, kPoints * matrix_size(), fill);
    const float* x = run.In<float>("X");
    const float* bias = run.In<float>("Bias");
    float* out = run.Out<float>("Out");
    const int64_t width = Padded(result_.channels);
    // Tiles that add up must be one thread's.
    const int64_t unit = collects ? down_ * across_ : 1;
    scratch_.Share(
        run, tiles_ / unit, CeilDiv(kLeastTiles, unit),
        [&](int64_t begin, int64_t end, float* own) {
          ForEachBlock(
              begin * unit, end * unit, own,
              [&](int64_t first, int64_t count, float* sources, float* sums, float* zeros) {
                collects ? Evaluate<kResults>(source_, x, first, count, zeros, sources)
                         : Evaluate<kSide>(source_, x, first, count, zeros, sources);
                Prefetcher to_read = Ahead(source_, x, first + block_ + across_);
                Prefetcher to_write = Ahead(result_, out, first + across_ / 2);
                for (int64_t point = 0; point < kPoints; ++point) {
                  to_read.Step();
                  to_write.Step();
                  multiply_({SourcesAt(sources, point, count),
                             filters.get() + point * matrix_size(), width, computed_columns(),
                             sums + point * width, TileStep(result_)});
                }
                collects ? Collect(sums, first, count, out)
                         : Interpolate(sums, first, count, bias, out);
              });
        });
  }

  // The same sum of products, taken over the tiles.
  void FindFilter(const KernelContext& run) const {
    const float* x = run.In<float>("X");
    const float* y = run.In<float>("Y");
    const int64_t width = Padded(result_.channels);
    const int64_t ranges =
        scratch_.Share(run, tiles_, kLeastTiles, [&](int64_t begin, int64_t end, float* sums) {
          ForEachBlock(
              begin, end, sums + kPoints * matrix_size(),
              [&](int64_t first, int64_t count, float* sources, float* results, float* zeros) {
                Evaluate<kSide>(source_, x, first, count, zeros, sources);
                Evaluate<kResults>(result_, y, first, count, zeros, results);
                Prefetcher images = Ahead(source_, x, first + block_ + across_);
                Prefetcher gradients = Ahead(result_, y, first + block_);
                for (int64_t point = 0; point < kPoints; ++point) {
                  images.Step();
                  gradients.Step();
                  multiply_({SourcesAt(sources, point, count).Transposed(), results + point * width,
                             TileStep(result_), computed_columns(), sums + point * matrix_size(),
                             width, first > begin});
                }
              });
          InterpolateFilters(sums);
        });
    float* out = run.Out<float>("Out");
    ParallelFor(CeilDiv(result_.channels, kWidth<float>),
                GrainFor(8 * kTaps * kWidth<float> * source_.channels),
                [&](int64_t begin, int64_t end) {
                  for (int64_t pack = begin; pack < end; ++pack)
                    GatherFilters(run, ranges, pack * kWidth<float>, out);
                });
  }

  // Leaves each tap's matrix in the place of a point's.
  void InterpolateFilters(float* sums) const {
    const int64_t size = matrix_size();
    for (int64_t source = 0; source < source_.channels; ++source) {
      for (int64_t result = 0; result < result_.channels; result += kWidth<float>) {
        float* at = sums + source * Padded(result_.channels) + result;
        Transform<kSide, kKernel>(
            [](const auto& line)
                HWY_ATTR { return Maps::template From<kKernel>(Maps::Weighted(line)); },
            [](int /*j*/) { return true; },
            [&](int i, int j) HWY_ATTR { return Load(at + (i * kSide + j) * size, kWidth<float>); },
            [&](int i, int j, Lanes value)
                HWY_ATTR { Store(value, at + (i * kKernel + j) * size, kWidth<float>); });
      }
    }
  }

  // Adds up the ranges' taps for one pack of result channels.
  void GatherFilters(const KernelContext& run, int64_t ranges, int64_t result, float* out) const {
    const int64_t lanes = std::min(kWidth<float>, result_.channels - result);
    for (int64_t source = 0; source < source_.channels; ++source) {
      float taps[kTaps][kWidth<float>] = {};
      for (int64_t range = 0; range < ranges; ++range) {
        const float* from = scratch_.Of(run, range) + source * Padded(result_.channels) + result;
        for (int64_t tap = 0; tap < kTaps; ++tap) {
          Store(Load(taps[tap], kWidth<float>) + Load(from + tap * matrix_size(), kWidth<float>),
                taps[tap], kWidth<float>);
        }
      }
      for (int64_t lane = 0; lane < lanes; ++lane) {
        float* to = out + ((result + lane) * source_.channels + source) * kTaps;
        for (int64_t tap = 0; tap < kTaps; ++tap) to[tap] = taps[tap][lane];
      }
    }
  }

  int64_t computed_columns() const {
    return CeilDiv(result_.channels, kWidth<float>) * kWidth<float>;
  }

  static constexpr int64_t kLeastTiles = 6;

  void (*multiply_)(const Product&) = PanelLoops::Best().multiply;
  Wanted wanted_;
  bool is_turned_ = false;
  Images source_;
  Images result_;
  int64_t down_;
  int64_t across_;
  int64_t tiles_;
  int64_t block_ = 0;
  ThreadScratch scratch_;
};

Kernel PrepareTiles(PrepareContext& ctx, const PlanarConvolution& conv) {
  if (conv.y.stride != 1 || conv.x.stride != 1 || conv.y.kernel != conv.x.kernel) return {};
  if (conv.x.kernel == 3) return Winograd<3>(conv).Prepare(ctx, conv);
  return conv.x.kernel == 5 ? Winograd<5>(conv).Prepare(ctx, conv) : Kernel{};
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::cpu {

HWY_EXPORT(PrepareTiles);

Kernel PrepareWinograd(PrepareContext& ctx, const PlanarConvolution& conv) {
  return HWY_DYNAMIC_DISPATCH(PrepareTiles)(ctx, conv);
}

}  // namespace oarlock::cpu
#endif
