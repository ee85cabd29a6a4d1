#pragma once

#include <array>

#include "operators/window.h"

namespace oarlock::cpu {

// Turns images into the columns that a Window sees, [channels * cells, positions], and back. It
// uses all threads, unless it is called from a ParallelFor.
class Columns {
 public:
  explicit Columns(const Window& window);

  int64_t pixels() const { return pixels_; }
  int64_t cells() const { return cells_; }
  int64_t positions() const { return positions_; }

  template <class T>
  void FromImage(const T* image, int64_t channels, T* columns) const;
  // Overlapping windows add up.
  template <class T>
  void ToImage(const T* columns, int64_t channels, T* image) const;

 private:
  struct Axis {
    int64_t image = 1;
    int64_t kernel = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t pad = 0;
    int64_t positions = 1;
  };

  // Calls visit(column offset, image offset, count) for each run of one channel's columns that lies
  // within the image.
  template <class Visitor>
  void ForEachRun(const Visitor& visit) const;

  std::array<Axis, 3> axes_;
  int64_t pixels_;
  int64_t cells_;
  int64_t positions_;
};

}  // namespace oarlock::cpu
