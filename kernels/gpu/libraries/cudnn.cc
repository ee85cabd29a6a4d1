#include "kernels/gpu/libraries/cudnn.h"

namespace oarlock::gpu {

void CheckCudnn(cudnnStatus_t status, const char* doing) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::string message = std::string(doing) + " failed: " + cudnnGetErrorString(status);
  char detail[512] = {};
  cudnnGetLastErrorString(detail, sizeof detail);
  if (detail[0] != '\0') message += std::string(" (") + detail + ")";
  const bool is_memory = status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ||
                         status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
  throw Failure(is_memory ? OARLOCK_OUT_OF_MEMORY : OARLOCK_FAILED, message);
}

cudnnHandle_t Cudnn(const Context& ctx) {
  cudnnHandle_t handle = HandleFor<cudnnHandle_t>(ctx.gpu(), [] {
    cudnnHandle_t made = nullptr;
    OARLOCK_CUDNN(cudnnCreate, &made);
    return made;
  });
  OARLOCK_CUDNN(cudnnSetStream, handle, ctx.gpu().stream());
  return handle;
}

cudnnDataType_t CudnnType(OarlockDtype dtype) {
  if (IsHalf(dtype)) return dtype == OARLOCK_FLOAT16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
  return dtype == OARLOCK_FLOAT64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
}

std::vector<int> ImageSizes(const Ints& shape) {
  std::vector<int> sizes(shape.begin(), shape.end());
  if (sizes.size() == 3) sizes.insert(sizes.begin() + 2, 1);
  return sizes;
}

Owned<cudnnTensorDescriptor_t> DescribeImage(OarlockDtype dtype, const Ints& shape,
                                             bool channels_last) {
  const std::vector<int> sizes = ImageSizes(shape);
  const auto rank = static_cast<int>(sizes.size());
  const Ints wide =
      Strides({sizes.begin(), sizes.end()}, channels_last ? ChannelsLast(rank) : PlainOrder(rank));
  const std::vector<int> strides(wide.begin(), wide.end());
  auto image = Create(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
  OARLOCK_CUDNN(cudnnSetTensorNdDescriptor, image.get(), CudnnType(dtype), rank, sizes.data(),
                strides.data());
  return image;
}

}  // namespace oarlock::gpu
