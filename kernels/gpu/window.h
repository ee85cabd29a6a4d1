#pragma once

#include "kernels/gpu/kernel.h"

namespace oarlock::gpu {

// A primitive's sliding window. It always has three axes, of which the leading ones may be of
// size 1.
struct Window {
  struct Axis {
    int64_t image = 1;
    int64_t kernel = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t pad_before = 0;
    int64_t pad_after = 0;
    int64_t positions = 1;
  };

  explicit Window(const Prepare& ctx) : groups(ctx.Int("groups")) {
    const Ints image = ctx.IntList("image");
    const Ints kernel = ctx.IntList("kernel");
    const Ints strides = ctx.IntList("strides");
    const Ints dilations = ctx.IntList("dilations");
    const Ints pads = ctx.IntList("pads");
    rank = static_cast<int>(image.size());
    for (int i = 0; i < rank; ++i) {
      const int64_t slack =
          image[i] + pads[i] + pads[rank + i] - dilations[i] * (kernel[i] - 1) - 1;
      axes[3 - rank + i] = {image[i],
                            kernel[i],
                            strides[i],
                            dilations[i],
                            pads[i],
                            pads[rank + i],
                            slack < 0 ? 0 : slack / strides[i] + 1};
    }
  }

  constexpr int64_t pixels() const { return axes[0].image * axes[1].image * axes[2].image; }
  constexpr int64_t cells() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
  constexpr int64_t positions() const {
    return axes[0].positions * axes[1].positions * axes[2].positions;
  }

  // The pixel under a cell of the window at a position, or -1 in the padding.
  constexpr int64_t PixelAt(int64_t position, int64_t cell) const {
    int64_t pixel = 0;
    int64_t unit = 1;
    for (int i = 2; i >= 0; --i) {
      const Axis& axis = axes[i];
      const int64_t index = position % axis.positions * axis.stride +
                            cell % axis.kernel * axis.dilation - axis.pad_before;
      if (index < 0 || index >= axis.image) return -1;
      pixel += index * unit;
      unit *= axis.image;
      position /= axis.positions;
      cell /= axis.kernel;
    }
    return pixel;
  }

  // The position at which a cell lies over a pixel, or -1.
  constexpr int64_t PositionOver(int64_t pixel, int64_t cell) const {
    int64_t position = 0;
    int64_t unit = 1;
    for (int i = 2; i >= 0; --i) {
      const Axis& axis = axes[i];
      const int64_t start =
          pixel % axis.image + axis.pad_before - cell % axis.kernel * axis.dilation;
      if (start < 0 || start % axis.stride != 0 || start / axis.stride >= axis.positions) return -1;
      position += start / axis.stride * unit;
      unit *= axis.positions;
      pixel /= axis.image;
      cell /= axis.kernel;
    }
    return position;
  }

  Axis axes[3];
  int rank;
  int64_t groups;
};

}  // namespace oarlock::gpu
