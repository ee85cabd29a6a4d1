#pragma once

#include "framework/kernel.h"

namespace oarlock::cpu {

// One of the three convolutions over two axes, with channels last, one group and no dilation. The
// sizes are those of the forward one.
struct PlanarConvolution {
  enum class Wanted : uint8_t { kResult, kImage, kFilter };

  // Nothing if the op is of another kind, or empty.
  static std::optional<PlanarConvolution> Of(PrepareContext& ctx);

  struct Axis {
    int64_t image;
    int64_t result;
    int64_t kernel;
    int64_t stride;
    int64_t pad;  // Before the image.
  };

  int64_t taps() const { return y.kernel * x.kernel; }

  Wanted wanted;
  int64_t batch;
  int64_t inputs;  // Channels.
  int64_t outputs;
  Axis y;
  Axis x;
};

// `floats` that `fill` computes from the op's Filter, kept until that is next written.
std::shared_ptr<const float> DerivedFilter(const KernelContext& run, std::string_view format,
                                           int64_t floats,
                                           FunctionRef<void(const float*, float*)> fill);

// Each declines where it would not be the faster.
Kernel PrepareWinograd(PrepareContext& ctx, const PlanarConvolution& conv);
Kernel PreparePatches(PrepareContext& ctx, const PlanarConvolution& conv);

}  // namespace oarlock::cpu
