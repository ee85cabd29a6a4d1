#pragma once

#include <limits>

#include "kernels/cpu/panels.h"

// The inner loops of kernels whose weights were packed beforehand, in float32 on one thread.
namespace oarlock::cpu {

// What results are held to as they are written. NaN passes.
struct Bounds {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

// C = A B + bias + addend, for one panel of B.
struct Strip {
  const float* a;
  int64_t a_step;
  int64_t rows;
  int64_t depth;
  const float* b;  // Its rows are PackedLoops::width apart.
  int64_t columns;
  float* c;
  int64_t c_step;
  const float* bias = nullptr;
  const float* addend = nullptr;  // Laid out as C, which it may be.
  const Bounds* bounds = nullptr;
  const float* next_b = nullptr;  // Fetched meanwhile.
};

// The sizes of a window along one axis.
struct WindowAxis {
  int64_t First(int64_t position) const { return position * stride - pad; }
  int64_t extent() const { return (kernel - 1) * dilation + 1; }

  int64_t image = 1;
  int64_t result = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;  // Before the image.
};

// Some rows of a depthwise convolution's result, with channels last.
struct DepthwiseRows {
  WindowAxis y;
  WindowAxis x;
  int64_t channels;
  int64_t first_row;
  int64_t rows;
  const float* image;  // At its row `image_row`.
  int64_t image_row;
  const float* panels;
  const float* bias;
  Bounds bounds;
  float* result;  // At first_row.
};

struct PackedLoops {
  static const PackedLoops& Best();

  // The rows that are multiplied at once.
  static constexpr int64_t kTileRows = 6;

  int64_t width;  // Of a panel.
  void (*multiply)(const Strip&);
  void (*depthwise)(const DepthwiseRows&);
};

}  // namespace oarlock::cpu
