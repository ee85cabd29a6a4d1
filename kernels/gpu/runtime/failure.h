#pragma once

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <stdexcept>
#include <string>

#include "platform/plugin.h"

namespace oarlock::gpu {

// Thrown within the plug-in, and turned into a status at its table.
struct Failure : std::runtime_error {
  Failure(OarlockStatus kind, const std::string& message)
      : std::runtime_error(message), status(kind) {}

  OarlockStatus status;
};

// `doing` names the call, for the message.
inline void Check(cudaError_t error, const char* doing) {
  if (error == cudaSuccess) return;
  // Else the next launch would report it again.
  cudaGetLastError();
  throw Failure(error == cudaErrorMemoryAllocation ? OARLOCK_OUT_OF_MEMORY : OARLOCK_FAILED,
                std::string(doing) + " failed: " + cudaGetErrorString(error));
}

#define OARLOCK_CUDA(function, ...) ::oarlock::gpu::Check(function(__VA_ARGS__), #function)

// Only the driver tells a thread that has chosen GPU 0 from one that has chosen none.
inline bool HasChosenGpu() {
  static const auto current = reinterpret_cast<int (*)(void**)>([] {
    void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    return driver != nullptr ? dlsym(driver, "cuCtxGetCurrent") : nullptr;
  }());
  void* context = nullptr;
  return current == nullptr || current(&context) != 0 || context != nullptr;
}

// Makes a GPU the thread's current one for a while. Other libraries rely on it staying theirs.
class DeviceGuard {
 public:
  explicit DeviceGuard(int index) : index_(index) {
    OARLOCK_CUDA(cudaGetDevice, &before_);
    // Going back to a GPU that nobody chose would take memory there for a context.
    if (before_ != index && !HasChosenGpu()) before_ = index;
    OARLOCK_CUDA(cudaSetDevice, index);
  }
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard() {
    if (before_ != index_ && cudaSetDevice(before_) != cudaSuccess) cudaGetLastError();
  }

 private:
  int index_;
  int before_ = 0;
};

}  // namespace oarlock::gpu
