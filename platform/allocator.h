#pragma once

#include <cstddef>
#include <map>
#include <mutex>

namespace oarlock {

inline constexpr size_t kAlignment = 64;

constexpr size_t AlignUp(size_t bytes, size_t alignment = kAlignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

struct MemoryBlock {
  void* data = nullptr;
  size_t bytes = 0;  // At least what was asked for.
};

class Allocator {
 public:
  virtual ~Allocator() = default;

  // Never null, even for 0 bytes, and aligned to kAlignment. Throws when memory is short.
  virtual MemoryBlock Allocate(size_t bytes) = 0;
  virtual void Free(MemoryBlock block) = 0;
};

// Keeps freed host memory for reuse, up to FLAGS_allocator_cache_mb, because a training step that
// maps fresh pages spends more time on page faults than on some of its kernels.
class CachingHostAllocator final : public Allocator {
 public:
  ~CachingHostAllocator() override { ReleaseCache(); }

  MemoryBlock Allocate(size_t bytes) override;
  void Free(MemoryBlock block) override;

  void ReleaseCache();
  size_t cached_bytes() const;

 private:
  friend CachingHostAllocator& HostAllocator();

  mutable std::mutex mutex_;
  std::multimap<size_t, void*> cache_;
  size_t cached_bytes_ = 0;
};

CachingHostAllocator& HostAllocator();

// Gives the system the whole pages within a part of a host block, whose values are then lost.
void DiscardPages(const void* data, size_t bytes);

}  // namespace oarlock
