#pragma once

#include <cudnn.h>

#include "kernels/gpu/libraries/library.h"

namespace oarlock::gpu {

void CheckCudnn(cudnnStatus_t status, const char* doing);

#define OARLOCK_CUDNN(function, ...) ::oarlock::gpu::CheckCudnn(function(__VA_ARGS__), #function)

// The GPU's handle, set to the stream on which kernels are now queued.
cudnnHandle_t Cudnn(const Context& ctx);

cudnnDataType_t CudnnType(OarlockDtype dtype);

template <class Descriptor>
Owned<Descriptor> Create(cudnnStatus_t (*create)(Descriptor*),
                         cudnnStatus_t (*destroy)(Descriptor)) {
  Descriptor descriptor = nullptr;
  CheckCudnn(create(&descriptor), "making a descriptor of cuDNN");
  return {descriptor, destroy};
}

// cuDNN is known to refuse larger ones, and only when it runs.
constexpr int64_t kLargestBatch = 65535;

// cuDNN wants two or three spatial axes, so a single one gets another of size 1 before it.
std::vector<int> ImageSizes(const Ints& shape);

// Of a dense [batch, channels, ...], plain or with its channels last.
Owned<cudnnTensorDescriptor_t> DescribeImage(OarlockDtype dtype, const Ints& shape,
                                             bool channels_last);

}  // namespace oarlock::gpu
