#pragma once

#include <cuda_runtime_api.h>

#include <map>
#include <mutex>
#include <set>
#include <unordered_map>

namespace oarlock::gpu {

// The memory of one stream. A freed block is given out again at once, since whatever then uses it
// is queued behind whatever still does.
//
// Of the free blocks of a size it gives the lowest. A training step therefore meets the same
// addresses again, which its CUDA graphs need and cudaMallocAsync does not promise.
class Allocator {
 public:
  explicit Allocator(cudaStream_t stream);

  void* Allocate(size_t bytes);
  // Makes no CUDA call, so it is safe at any time, even while the process exits.
  void Free(void* address);

 private:
  void* TakeCached(size_t size);
  void ReleaseCache();

  cudaStream_t stream_;
  size_t total_bytes_ = 0;

  std::mutex mutex_;
  std::unordered_map<void*, size_t> used_;
  std::map<size_t, std::set<void*>> cache_;
  size_t cached_bytes_ = 0;
};

}  // namespace oarlock::gpu
