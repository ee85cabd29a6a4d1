#include "platform/allocator.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <memory>

#include "platform/errors.h"
#include "platform/flags.h"

namespace oarlock {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kAddressSpace = size_t{1} << 47;

// Eight classes per doubling waste at most an eighth, and let nearby sizes share blocks.
size_t SizeClass(size_t bytes) {
  return AlignUp(std::max(bytes, kAlignment), std::max(kAlignment, std::bit_floor(bytes) / 8));
}

void* AllocateFromSystem(size_t bytes) {
  const bool huge = bytes >= kHugePage;
  void* data = nullptr;
  if (posix_memalign(&data, huge ? kHugePage : kAlignment, bytes) != 0) return nullptr;
  if (huge) madvise(data, bytes, MADV_HUGEPAGE);
  return data;
}

}  // namespace

MemoryBlock CachingHostAllocator::Allocate(size_t bytes) {
  OARLOCK_CHECK_AS(kMemory, bytes < kAddressSpace, "cannot allocate ", bytes, " bytes");
  const size_t size = SizeClass(bytes);
  {
    const std::scoped_lock lock(mutex_);
    const auto fit = cache_.lower_bound(size);
    if (fit != cache_.end() && fit->first <= 2 * size) {
      const MemoryBlock block{fit->second, fit->first};
      cached_bytes_ -= block.bytes;
      cache_.erase(fit);
      return block;
    }
    // Shapes that grow would otherwise leave a large block of every size class behind.
    if (fit != cache_.begin() && std::prev(fit)->first >= kHugePage) {
      const auto outgrown = cache_.extract(std::prev(fit));
      cached_bytes_ -= outgrown.key();
      std::free(outgrown.mapped());
    }
  }
  void* data = AllocateFromSystem(size);
  if (data == nullptr) {
    ReleaseCache();
    data = AllocateFromSystem(size);
  }
  OARLOCK_CHECK_AS(kMemory, data, "cannot allocate ", bytes, " bytes");
  return {data, size};
}

void CachingHostAllocator::Free(MemoryBlock block) {
  const auto limit = static_cast<size_t>(flags::AllocatorCacheBytes());
  if (block.bytes > limit) {
    std::free(block.data);
    return;
  }
  // Starting afresh keeps sizes that are no longer asked for from filling the cache for good.
  if (cached_bytes() + block.bytes > limit) ReleaseCache();
  const std::scoped_lock lock(mutex_);
  // In front of its equals: the block freed last is the likeliest to be in the CPU's cache.
  cache_.emplace_hint(cache_.lower_bound(block.bytes), block.bytes, block.data);
  cached_bytes_ += block.bytes;
}

void CachingHostAllocator::ReleaseCache() {
  const std::scoped_lock lock(mutex_);
  for (const auto& entry : cache_) std::free(entry.second);
  cache_.clear();
  cached_bytes_ = 0;
}

size_t CachingHostAllocator::cached_bytes() const {
  const std::scoped_lock lock(mutex_);
  return cached_bytes_;
}

CachingHostAllocator& HostAllocator() {
  // Never destroyed: Python may free a tensor after static destructors have run.
  static auto* allocator = new CachingHostAllocator;
  // A forked child would find the lock held for ever by a thread that it lacks.
  constexpr auto kUnlock = [] { allocator->mutex_.unlock(); };
  [[maybe_unused]] static const int handlers =
      pthread_atfork([] { allocator->mutex_.lock(); }, kUnlock, kUnlock);
  return *allocator;
}

void DiscardPages(const void* data, size_t bytes) {
  static const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  auto* first = const_cast<void*>(data);
  if (std::align(page, page, first, bytes) != nullptr)
    madvise(first, bytes / page * page, MADV_DONTNEED);
}

}  // namespace oarlock
