#include "kernels/cpu/boxes.h"

#include <algorithm>
#include <cmath>

namespace oarlock::cpu {
namespace {

using Point = std::array<double, 2>;
using Polygon = std::vector<Point>;

// Twice the signed area of a triangle.
double Turn(const Point& a, const Point& b, const Point& c) {
  return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]);
}

double SignedArea(const Polygon& corners) {
  double twice = 0;
  for (size_t i = 2; i < corners.size(); ++i) twice += Turn(corners[0], corners[i - 1], corners[i]);
  return twice / 2;
}

Polygon CornersOf(Outline outline) {
  Polygon corners;
  for (size_t i = 0; i < outline.size(); i += 2) corners.push_back({outline[i], outline[i + 1]});
  return corners;
}

// The part on the left of the line from a to b, by Sutherland and Hodgman's method.
Polygon LeftOf(const Polygon& corners, const Point& a, const Point& b) {
  Polygon part;
  for (size_t i = 0; i < corners.size(); ++i) {
    const Point& from = corners[i];
    const Point& to = corners[(i + 1) % corners.size()];
    const double here = Turn(a, b, from);
    const double there = Turn(a, b, to);
    if (here >= 0) part.push_back(from);
    if ((here >= 0) == (there >= 0)) continue;
    const double share = here / (here - there);
    part.push_back({from[0] + share * (to[0] - from[0]), from[1] + share * (to[1] - from[1])});
  }
  return part;
}

// Any polygon is the signed sum of a fan of triangles, each of which can clip the other polygon.
double CommonArea(const Polygon& a, const Polygon& b) {
  double sum = 0;
  for (size_t i = 2; i < a.size(); ++i) {
    const double turn = Turn(a[0], a[i - 1], a[i]);
    if (turn == 0) continue;
    const Point& second = a[turn > 0 ? i - 1 : i];
    const Point& third = a[turn > 0 ? i : i - 1];
    const double part =
        SignedArea(LeftOf(LeftOf(LeftOf(b, a[0], second), second, third), third, a[0]));
    sum += turn > 0 ? part : -part;
  }
  return std::abs(sum);
}

}  // namespace

double Area(Outline outline, double far_corner) {
  if (outline.size() > 4) return std::abs(SignedArea(CornersOf(outline)));
  if (outline[2] < outline[0] || outline[3] < outline[1]) return 0;
  return (outline[2] - outline[0] + far_corner) * (outline[3] - outline[1] + far_corner);
}

double Overlap(Outline a, Outline b, double far_corner) {
  const double both = a.size() > 4 ? CommonArea(CornersOf(a), CornersOf(b))
                                   : Area(Box{std::max(a[0], b[0]), std::max(a[1], b[1]),
                                              std::min(a[2], b[2]), std::min(a[3], b[3])},
                                          far_corner);
  return both > 0 ? both / (Area(a, far_corner) + Area(b, far_corner) - both) : 0;
}

Ints Suppression::Keep(const Floats& outlines, const Ints& order, int64_t most) const {
  Ints kept;
  double limit = threshold;
  for (const int64_t candidate : order) {
    const Outline outline = OutlineAt(outlines, candidate, size);
    const auto hides = [&](int64_t better) {
      return Overlap(outline, OutlineAt(outlines, better, size), far_corner) > limit;
    };
    if (std::ranges::any_of(kept, hides)) continue;
    kept.push_back(candidate);
    if (std::ssize(kept) == most) break;
    if (eta < 1 && limit > 0.5) limit *= eta;
  }
  return kept;
}

Box Decoded(Outline anchor, const Box& deltas, double far_corner) {
  Box box;
  for (size_t axis = 0; axis < 2; ++axis) {
    const double size = anchor[axis + 2] - anchor[axis] + far_corner;
    const double center = anchor[axis] + size * (0.5 + deltas[axis]);
    const double reach = std::exp(deltas[axis + 2]) * size / 2;
    box[axis] = center - reach;
    box[axis + 2] = center + reach - far_corner;
  }
  return box;
}

Box Clipped(Box box, double right, double bottom) {
  for (size_t i = 0; i < box.size(); ++i)
    box[i] = std::max(std::min(box[i], i % 2 == 0 ? right : bottom), 0.0);
  return box;
}

}  // namespace oarlock::cpu
