#pragma once

#include <array>

#include "kernels/cpu/ragged.h"

namespace oarlock::cpu {

// (x1, y1, x2, y2), or the corners of a polygon that does not cross itself.
using Outline = std::span<const double>;
using Box = std::array<double, 4>;

inline Outline OutlineAt(const Floats& outlines, int64_t index, int64_t size = 4) {
  return Outline(outlines).subspan(index * size, size);
}

// `far_corner` is 1 for boxes in pixels, which include theirs, and else 0.
double Area(Outline outline, double far_corner);
// Intersection over union.
double Overlap(Outline a, Outline b, double far_corner);

// Greedy non-maximum suppression. Each box that is kept multiplies the threshold by eta, for as
// long as that is above a half.
struct Suppression {
  // Those of `order` that overlap no earlier one that is kept, up to `most` if that is positive.
  Ints Keep(const Floats& outlines, const Ints& order, int64_t most = 0) const;

  double threshold;
  double eta;
  double far_corner;
  int64_t size = 4;
};

// The anchor, with its center moved by shares of its size and its size scaled by exponentials.
Box Decoded(Outline anchor, const Box& deltas, double far_corner);
// Cut at 0 and at these coordinates.
Box Clipped(Box box, double right, double bottom);

}  // namespace oarlock::cpu
