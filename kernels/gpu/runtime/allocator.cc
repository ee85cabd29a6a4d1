#include "kernels/gpu/runtime/allocator.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "kernels/gpu/runtime/failure.h"

namespace oarlock::gpu {
namespace {

// Eight classes per doubling waste at most an eighth, and let nearby sizes share blocks.
size_t SizeClass(size_t bytes) {
  const size_t unit = std::max<size_t>(512, std::bit_floor(bytes) / 8);
  return std::max<size_t>((bytes + unit - 1) / unit, 1) * unit;
}

[[noreturn]] void FailForMemory(size_t bytes) {
  size_t free = 0;
  size_t total = 0;
  OARLOCK_CUDA(cudaMemGetInfo, &free, &total);
  throw Failure(OARLOCK_OUT_OF_MEMORY, "the GPU is out of memory: " + std::to_string(bytes) +
                                           " bytes are wanted, but " + std::to_string(free) +
                                           " of its " + std::to_string(total) + " are free");
}

}  // namespace

Allocator::Allocator(cudaStream_t stream) : stream_(stream) {
  size_t free = 0;
  OARLOCK_CUDA(cudaMemGetInfo, &free, &total_bytes_);
}

void* Allocator::Allocate(size_t bytes) {
  if (bytes > total_bytes_) FailForMemory(bytes);
  const size_t size = SizeClass(bytes);
  void* address = TakeCached(size);
  if (address == nullptr) {
    cudaError_t error = cudaMalloc(&address, size);
    if (error == cudaErrorMemoryAllocation) {
      ReleaseCache();
      error = cudaMalloc(&address, size);
      cudaGetLastError();
    }
    if (error == cudaErrorMemoryAllocation) FailForMemory(bytes);
    Check(error, "cudaMalloc");
  }
  const std::scoped_lock lock(mutex_);
  used_[address] = size;
  return address;
}

void Allocator::Free(void* address) {
  const std::scoped_lock lock(mutex_);
  const size_t size = used_.extract(address).mapped();
  cache_[size].insert(address);
  cached_bytes_ += size;
}

void* Allocator::TakeCached(size_t size) {
  {
    const std::scoped_lock lock(mutex_);
    if (std::set<void*>& blocks = cache_[size]; !blocks.empty()) {
      cached_bytes_ -= size;
      return blocks.extract(blocks.begin()).value();
    }
    if (cached_bytes_ < total_bytes_ / 2) return nullptr;
  }
  // Sizes that are no longer asked for must not starve the other libraries of the process.
  ReleaseCache();
  return nullptr;
}

void Allocator::ReleaseCache() {
  OARLOCK_CUDA(cudaStreamSynchronize, stream_);
  const std::scoped_lock lock(mutex_);
  cached_bytes_ = 0;
  for (const auto& [size, blocks] : std::exchange(cache_, {})) {
    for (void* block : blocks) OARLOCK_CUDA(cudaFree, block);
  }
}

}  // namespace oarlock::gpu
