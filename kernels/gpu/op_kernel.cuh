#pragma once

#include <cuda_runtime.h>

#include "framework/kernel.h"
#include "kernels/gpu/runtime/failure.h"

// For a .cu file that oarlock.load_ops compiles. docs/gpu.md has an example.
namespace oarlock::gpu {

// Addresses on the GPU, or null for an optional slot that is absent.
template <class T>
const T* In(const KernelContext& ctx, std::string_view slot) {
  if (!ctx.Has(slot)) return nullptr;
  const Tensor& tensor = ctx.InputTensor(slot);
  OARLOCK_CHECK_AS(kType, SizeOf(tensor.dtype()) == sizeof(T), "its kernel reads ", slot, ", of ",
                   tensor.dtype(), ", as elements of ", sizeof(T), " bytes");
  return reinterpret_cast<const T*>(tensor.address());
}

template <class T>
T* Out(const KernelContext& ctx, std::string_view slot) {
  if (!ctx.HasOutput(slot)) return nullptr;
  const Tensor& tensor = ctx.OutputTensor(slot);
  OARLOCK_CHECK_AS(kType, SizeOf(tensor.dtype()) == sizeof(T), "its kernel writes ", slot, ", of ",
                   tensor.dtype(), ", as elements of ", sizeof(T), " bytes");
  return reinterpret_cast<T*>(tensor.address());
}

// `queue` is called with the Plan's GPU current, and must launch its work on the stream.
inline void RegisterCudaKernel(std::string_view op_type, DataTypes dtypes,
                               void (*queue)(const KernelContext&, cudaStream_t)) {
  RegisterKernel(op_type, kGpu, dtypes, "cuda", [queue](PrepareContext& ctx) {
    return Kernel([queue, device = ctx.device()](const KernelContext& run) {
      try {
        const DeviceGuard guard(device->place().device);
        queue(run, static_cast<cudaStream_t>(device->stream()));
        Check(cudaGetLastError(), "the launch of its kernel");
      } catch (const Failure& failure) {
        Fail(ErrorKind::kState, {std::string(failure.what())});
      }
    });
  });
}

}  // namespace oarlock::gpu
