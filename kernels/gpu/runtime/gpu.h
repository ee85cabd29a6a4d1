#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <mutex>

#include "kernels/gpu/runtime/allocator.h"
#include "kernels/gpu/runtime/failure.h"
#include "kernels/gpu/runtime/faults.h"
#include "kernels/gpu/runtime/staging.h"

namespace oarlock::gpu {

// One GPU and its stream. It lives for ever, and is used under a Turn but for Allocator::Free.
class Gpu {
 public:
  // Excludes other threads, which cuDNN's handles and a recording need, and makes the GPU current.
  class Turn {
   public:
    explicit Turn(Gpu& gpu) : lock_(gpu.mutex_), device_(gpu.index_) {}

   private:
    std::scoped_lock<std::recursive_mutex> lock_;
    DeviceGuard device_;
  };

  // Returns the new Gpu's stream, which stands for it in the plug-in table.
  static cudaStream_t Open(int index);
  static Gpu& Of(void* stream);

  // Where kernels are queued: during a recording, another stream than the table's.
  cudaStream_t stream() const { return queue_; }
  Allocator& allocator() { return allocator_; }
  Staging& staging() { return staging_; }
  Faults& faults() { return faults_; }

  cudaGraphExec_t Record(void (*work)(void*), void* context);

  // A copy of host memory that lasts as long as the result.
  std::shared_ptr<const void> Keep(const void* data, size_t bytes);

 private:
  Gpu(int index, cudaStream_t stream);

  int index_;
  std::recursive_mutex mutex_;
  cudaStream_t queue_;
  cudaStream_t recorder_ = nullptr;
  Allocator allocator_;
  Staging staging_;
  Faults faults_;
};

}  // namespace oarlock::gpu
