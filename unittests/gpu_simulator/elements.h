#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cudnn.h>
#include <library_types.h>

#include <complex>
#include <cstdlib>

#include "unittests/gpu_simulator/simulator.h"

// For the stand-ins of cuBLASLt and cuDNN. Descriptors are the real libraries', which need no GPU
// and check what they are given. Only the calls that choose algorithms and compute are written
// here, from NVIDIA's reference, in double precision.
namespace simulator {

// SIMULATED_GPU_DECLINES makes the libraries find no algorithm, so that the fallbacks run.
inline bool Declines() { return std::getenv("SIMULATED_GPU_DECLINES") != nullptr; }

// What every algorithm asks for, and then scribbles on.
inline constexpr size_t kWorkspaceBytes = 1000;

inline void UseWorkspace(cudaStream_t stream, void* workspace, size_t bytes) {
  Require(bytes >= kWorkspaceBytes && reinterpret_cast<uintptr_t>(workspace) % 256 == 0,
          "a workspace is as large as was asked for, and aligned");
  cudaMemsetAsync(workspace, 0x7f, kWorkspaceBytes, stream);
}

struct Elements {
  template <class Visit>
  auto As(const Visit& visit) const {
    void* address = const_cast<void*>(data);
    if (type == CUDA_R_16F) return visit(static_cast<__half*>(address));
    if (type == CUDA_R_16BF) return visit(static_cast<__nv_bfloat16*>(address));
    if (type == CUDA_R_32F || type == CUDA_C_32F) return visit(static_cast<float*>(address));
    return visit(static_cast<double*>(address));
  }

  // Complex numbers count as two.
  double operator[](int64_t i) const {
    return As([i](auto* values) { return static_cast<double>(values[i]); });
  }
  void Set(int64_t i, double value) const {
    As([i, value](auto* values) {
      values[i] = static_cast<std::remove_pointer_t<decltype(values)>>(value);
    });
  }

  void RequireOnDevice(int64_t count) const {
    const size_t bytes = count * As([](auto* values) { return sizeof *values; });
    Require(IsOnDevice(data, bytes), "a library's operands lie within allocations of the device");
  }

  const void* data;
  cudaDataType_t type;
};

inline cudaDataType_t TypeOf(cudnnDataType_t type) {
  if (type == CUDNN_DATA_HALF) return CUDA_R_16F;
  if (type == CUDNN_DATA_BFLOAT16) return CUDA_R_16BF;
  return type == CUDNN_DATA_FLOAT ? CUDA_R_32F : CUDA_R_64F;
}

// The plug-in scales nothing.
inline void RequirePlainFactors(cudaDataType_t type, const void* alpha, const void* beta) {
  const cudaDataType_t factor = type == CUDA_R_64F || type == CUDA_C_64F ? CUDA_R_64F : CUDA_R_32F;
  Require(Elements{alpha, factor}[0] == 1 && Elements{beta, factor}[0] == 0,
          "alpha and beta are 1 and 0, in the type that the operands call for");
}

}  // namespace simulator

struct cudnnContext {
  cudaStream_t stream = nullptr;
};
