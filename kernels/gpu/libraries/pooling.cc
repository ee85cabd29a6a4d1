// Mean pooling on cuDNN, for evenly padded windows. gpu/pooling.cu has the rest, and the reason.
#include "kernels/gpu/libraries/cudnn.h"
#include "kernels/gpu/window.h"

namespace oarlock::gpu {
namespace {

// Ours sums a larger window as a tree. cuDNN does not say how it rounds.
constexpr int64_t kLargestWindow = 256;

// Null if cuDNN has no such pooling.
Owned<cudnnPoolingDescriptor_t> DescribeWindow(const Prepare& ctx) {
  const Window window(ctx);
  if (ctx.String("mode") == "max" || ctx.Bool("adaptive") || window.cells() > kLargestWindow)
    return nullptr;
  const Ints output = ctx.IntList("output");
  std::vector<int> kernel;
  std::vector<int> pads;
  std::vector<int> strides;
  for (int i = 3 - std::max(window.rank, 2); i < 3; ++i) {
    const Window::Axis& axis = window.axes[i];
    const int given = i - 3 + window.rank;
    if (axis.pad_before != axis.pad_after || axis.pad_before < 0 ||
        2 * axis.pad_before > axis.kernel || (given >= 0 && output[given] != axis.positions))
      return nullptr;
    kernel.push_back(static_cast<int>(axis.kernel));
    pads.push_back(static_cast<int>(axis.pad_before));
    strides.push_back(static_cast<int>(axis.stride));
  }
  auto descriptor = Create(cudnnCreatePoolingDescriptor, cudnnDestroyPoolingDescriptor);
  OARLOCK_CUDNN(cudnnSetPoolingNdDescriptor, descriptor.get(),
                ctx.String("mode") == "mean" ? CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING
                                             : CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING,
                CUDNN_PROPAGATE_NAN, static_cast<int>(kernel.size()), kernel.data(), pads.data(),
                strides.data());
  return descriptor;
}

Kernel PreparePool(Prepare& ctx) {
  const Owned<cudnnPoolingDescriptor_t> window = DescribeWindow(ctx);
  const Meta x = ctx.Input("X");
  const Meta pooled = ctx.is_gradient() ? ctx.Input("Out") : ctx.Output("Out");
  if (!window || !IsCountable(x.numel()) || !IsCountable(pooled.numel()) ||
      x.shape[0] > kLargestBatch)
    return {};
  const Ints order = ctx.ImageOrder("X");
  const bool channels_last = order.back() == 1;
  if (channels_last && x.rank() > 4) return {};
  for (int64_t i = 0; const char* slot = ctx.InputSlot(i); ++i) ctx.RequireOrder(slot, order);
  ctx.SetOutputOrder(ctx.is_gradient() ? "X@GRAD" : "Out", order);

  const auto image = DescribeImage(x.dtype, x.shape, channels_last);
  const auto result = DescribeImage(x.dtype, pooled.shape, channels_last);
  const void* one = One(x.dtype);
  if (!ctx.is_gradient()) {
    return [=](const Run& run) {
      OARLOCK_CUDNN(cudnnPoolingForward, Cudnn(run), window.get(), one, image.get(),
                    run.In("X").data, Zero(), result.get(), run.Out("Out").data);
    };
  }
  return [=](const Run& run) {
    OARLOCK_CUDNN(cudnnPoolingBackward, Cudnn(run), window.get(), one, result.get(),
                  run.In("Out").data, result.get(), run.In("Out@GRAD").data, image.get(),
                  run.In("X").data, Zero(), image.get(), run.Out("X@GRAD").data);
  };
}

}  // namespace

OARLOCK_GPU_KERNELS() {
  for (const char* type : {"prim.pool", "prim.pool_grad"})
    RegisterLibrary("cudnn", type, DtypesOf(OARLOCK_FLOAT32, OARLOCK_FLOAT64), PreparePool);
}

}  // namespace oarlock::gpu
