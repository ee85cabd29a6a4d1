#include "kernels/cpu/packed_loops.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/packed_loops.cc"
#include "kernels/cpu/for_each_target.h"
// Once for each target.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

#include "kernels/cpu/lanes.inc"
// These need Lanes.
#include "kernels/cpu/packed_lanes.inc"

// The steps along the depth between two requests for the next panel.
constexpr int kUnroll = 4;

// Walks through the next panel at the pace that reaches its end with the strip's last tile.
struct Lookahead {
  explicit Lookahead(const Strip& strip)
      : next(strip.next_b != nullptr ? strip.next_b : strip.b),
        step(std::min(kPanelWidth,
                      kUnroll * kPanelWidth / CeilDiv(strip.rows + 2, PackedLoops::kTileRows))) {}

  HWY_INLINE void Step() {
    OARLOCK_UNROLL for (int64_t at = 0; at < kPanelWidth; at += kWidestPack) {
      __builtin_prefetch(next + at, 0, 2);
    }
    next += step;
  }

  const float* next;
  int64_t step;
};

// In an unrolled loop GCC reorders the plain form, and runs out of registers.
HWY_INLINE Vector Accumulated(Vector sum, Vector a, Vector b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  auto raw = sum.raw;
  asm("vfmadd231ps %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  return Vector{raw};
#else
  return hn::MulAdd(a, b, sum);
#endif
}

// Hides where an address came from, lest GCC keep an offset for each row and step.
HWY_INLINE const float* Settled(const float* address) {
  asm("" : "+r"(address));
  return address;
}

template <int kRows, int kVectors, bool kWhole>
HWY_INLINE void MultiplyPackedTile(const Strip& s, int64_t row, Lookahead& ahead) {
  const int64_t last = kWhole ? kLanes : s.columns - (kVectors - 1) * kLanes;
  const auto count = [last](int j) { return j + 1 < kVectors ? kLanes : last; };
  const int64_t c_step = s.c_step;
  const float* a[kRows];
  OARLOCK_UNROLL for (int i = 0; i < kRows; ++i) a[i] = s.a + (row + i) * s.a_step;
  const float* b = s.b;
  float* c = s.c + row * c_step;
  const float* addend = s.addend != nullptr ? s.addend + row * c_step : nullptr;
  Vector sums[kRows][kVectors];
  OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) {
    const Lanes start = s.bias != nullptr ? Load(s.bias + j * kLanes, count(j)) : 0;
    OARLOCK_UNROLL for (int i = 0; i < kRows; ++i) {
      sums[i][j] = start.v;
      if (j * kLanes % kWidestPack == 0) __builtin_prefetch(c + i * c_step + j * kLanes);
    }
  }
  const auto accumulate = [&](int64_t k) HWY_ATTR {
    Vector terms[kVectors];
    OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) {
      terms[j] = hn::LoadU(FloatTag(), b + k * kPanelWidth + j * kLanes);
    }
    OARLOCK_UNROLL for (int i = 0; i < kRows; ++i) {
      const Vector factor = hn::Set(FloatTag(), a[i][k]);
      OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) {
        sums[i][j] = Accumulated(sums[i][j], factor, terms[j]);
      }
    }
  };
  const auto advance = [&](int64_t steps) {
    b += steps * kPanelWidth;
    OARLOCK_UNROLL for (int i = 0; i < kRows; ++i) a[i] = Settled(a[i] + steps);
  };
  const float* end = b + s.depth * kPanelWidth;
  for (const float* whole = end - s.depth % kUnroll * kPanelWidth; b != whole; advance(kUnroll)) {
    ahead.Step();
    OARLOCK_UNROLL for (int k = 0; k < kUnroll; ++k) accumulate(k);
  }
  for (; b != end; advance(1)) accumulate(0);

  const auto each = [&](const auto& visit) HWY_ATTR {
    OARLOCK_UNROLL for (int i = 0; i < kRows; ++i) {
      OARLOCK_UNROLL for (int j = 0; j < kVectors; ++j) {
        visit(sums[i][j], i * c_step + j * kLanes, count(j));
      }
    }
  };
  if (addend != nullptr)
    each([&](Vector& sum, int64_t at, int64_t n)
             HWY_ATTR { sum = (sum + Load(addend + at, n)).v; });
  if (s.bounds != nullptr) {
    const Lanes low = hn::Set(FloatTag(), s.bounds->low);
    const Lanes high = hn::Set(FloatTag(), s.bounds->high);
    each([&](Vector& sum, int64_t, int64_t) HWY_ATTR { sum = Bounded(sum, low, high).v; });
  }
  each([&](Vector& sum, int64_t at, int64_t n) HWY_ATTR { Store(sum, c + at, n); });
}

template <int kVectors, bool kWhole>
HWY_NOINLINE HWY_FLATTEN void MultiplyPackedStrip(const Strip& strip) {
  Lookahead ahead(strip);
  // Tiles of fewer than four rows wait for their sums, so the last rows go in fours and fives.
  for (int64_t row = 0; row < strip.rows;) {
    const int64_t left = strip.rows - row;
    const int64_t rows = left % 6 == 0 || left > 18 ? 6 : CeilDiv(left, CeilDiv(left, 6));
    if (rows == 6) {
      MultiplyPackedTile<6, kVectors, kWhole>(strip, row, ahead);
    } else if (rows == 5) {
      MultiplyPackedTile<5, kVectors, kWhole>(strip, row, ahead);
    } else if (rows == 4) {
      MultiplyPackedTile<4, kVectors, kWhole>(strip, row, ahead);
    } else if (rows == 3) {
      MultiplyPackedTile<3, kVectors, kWhole>(strip, row, ahead);
    } else if (rows == 2) {
      MultiplyPackedTile<2, kVectors, kWhole>(strip, row, ahead);
    } else {
      MultiplyPackedTile<1, kVectors, kWhole>(strip, row, ahead);
    }
    row += rows;
  }
}

template <int kVectors = kPanelVectors>
void MultiplyPanel(const Strip& strip) {
  if constexpr (kVectors > 1) {
    if (strip.columns <= (kVectors - 1) * kLanes) return MultiplyPanel<kVectors - 1>(strip);
  }
  if constexpr (kVectors == kPanelVectors) {
    if (strip.columns == kPanelWidth) return MultiplyPackedStrip<kVectors, true>(strip);
  }
  MultiplyPackedStrip<kVectors, false>(strip);
}

// Neighbouring results share pixels where the window's width and stride are known here. 0 says
// that they are not.
template <int kKernel, int kStride, int kPixels, bool kInside>
HWY_INLINE void FilterPixels(const DepthwiseRows& d, int64_t y, int64_t x, float* to) {
  const int64_t channels = d.channels;
  const int64_t width = d.x.image;
  const int64_t kernel = kKernel > 0 ? kKernel : d.x.kernel;
  const int64_t top = d.y.First(y);
  const int64_t left = d.x.First(x);
  const int64_t first_tap = std::max<int64_t>(CeilDiv(-top, d.y.dilation), 0);
  const int64_t end_tap = std::min(d.y.kernel, CeilDiv(d.y.image - top, d.y.dilation));
  const int64_t corner = ((top + first_tap * d.y.dilation - d.image_row) * width + left) * channels;
  const int64_t row_step = d.y.dilation * width * channels;
  const int64_t taps = d.y.kernel * kernel;
  const float* image = d.image;
  const float* panels = d.panels + first_tap * kernel * kPanelWidth;
  const float* bias = d.bias;
  const Lanes low = hn::Set(FloatTag(), d.bounds.low);
  const Lanes high = hn::Set(FloatTag(), d.bounds.high);
  ForEachPack(channels, [&](int64_t channel, auto count) HWY_ATTR {
    const int64_t lane = channel & (kPanelWidth - 1);
    const float* weights = panels + (channel - lane) * taps + lane;
    Vector sums[kPixels];
    const Lanes start = bias != nullptr ? Load(bias + channel, count) : 0;
    OARLOCK_UNROLL for (int i = 0; i < kPixels; ++i) sums[i] = start.v;
    int64_t row = corner + channel;
    for (int64_t tap = first_tap; tap < end_tap; ++tap, row += row_step) {
      const auto pixel = [&](int64_t j) HWY_ATTR {
        const bool is_inside = kInside || (0 <= left + j && left + j < width);
        return is_inside ? Load(image + (row + j * channels), count) : 0;
      };
      if constexpr (kKernel > 0) {
        Vector factors[kKernel];
        OARLOCK_UNROLL for (int k = 0; k < kKernel; ++k) {
          factors[k] = Load(weights + k * kPanelWidth, kLanes).v;
        }
        OARLOCK_UNROLL for (int j = 0; j < (kPixels - 1) * kStride + kKernel; ++j) {
          const Lanes value = pixel(j);
          OARLOCK_UNROLL for (int i = 0; i < kPixels; ++i) {
            const int k = j - i * kStride;
            if (0 <= k && k < kKernel) sums[i] = Accumulated(sums[i], value.v, factors[k]);
          }
        }
      } else {
        for (int64_t k = 0; k < kernel; ++k) {
          const Lanes factor = Load(weights + k * kPanelWidth, kLanes);
          OARLOCK_UNROLL for (int i = 0; i < kPixels; ++i) {
            sums[i] = MulAdd(pixel(i * d.x.stride + k * d.x.dilation), factor, sums[i]).v;
          }
        }
      }
      weights += kernel * kPanelWidth;
    }
    OARLOCK_UNROLL for (int i = 0; i < kPixels; ++i) {
      Store(Bounded(sums[i], low, high), to + i * channels + channel, count);
    }
  });
}

template <int kKernel, int kStride>
HWY_NOINLINE HWY_FLATTEN void FilterRows(const DepthwiseRows& d) {
  constexpr int kPixels = 7;
  for (int64_t row = 0; row < d.rows; ++row) {
    float* to = d.result + row * d.x.result * d.channels;
    const int64_t y = d.first_row + row;
    for (int64_t next = 0; next < d.x.result;) {
      if (d.x.result < kPixels) {
        FilterPixels<0, 0, 1, false>(d, y, next, to + next * d.channels);
        ++next;
        continue;
      }
      // The last group overlaps the one before.
      const int64_t x = std::min(next, d.x.result - kPixels);
      if (d.x.First(x) >= 0 && d.x.First(x + kPixels - 1) + d.x.extent() <= d.x.image) {
        FilterPixels<kKernel, kStride, kPixels, true>(d, y, x, to + x * d.channels);
      } else {
        FilterPixels<kKernel, kStride, kPixels, false>(d, y, x, to + x * d.channels);
      }
      next += kPixels;
    }
  }
}

void FilterDepthwise(const DepthwiseRows& d) {
  const int64_t kernel = d.x.dilation == 1 ? d.x.kernel : 0;
  if (kernel == 3 && d.x.stride == 1) return FilterRows<3, 1>(d);
  if (kernel == 3 && d.x.stride == 2) return FilterRows<3, 2>(d);
  if (kernel == 5 && d.x.stride == 1) return FilterRows<5, 1>(d);
  FilterRows<0, 0>(d);
}

const PackedLoops& LoopsForPacked() {
  static constexpr PackedLoops kLoops{kPanelWidth, MultiplyPanel<>, FilterDepthwise};
  return kLoops;
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::cpu {

HWY_EXPORT(LoopsForPacked);

const PackedLoops& PackedLoops::Best() { return HWY_DYNAMIC_DISPATCH(LoopsForPacked)(); }

}  // namespace oarlock::cpu
#endif
