#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "platform/allocator.h"
#include "platform/function_ref.h"
#include "platform/place.h"

namespace oarlock {

// The memory behind tensors. It knows when it was written, so that it can keep copies derived from
// it, such as packed weights, for exactly as long as they are true.
class Storage {
 public:
  explicit Storage(size_t bytes, Device* device = nullptr);
  // Memory of another owner, who may write to it at any time.
  Storage(void* data, size_t bytes, std::function<void()> release, Device* device = nullptr);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  std::byte* data() const {
    if (state_.load(std::memory_order_acquire) != State::kOpen) Open();
    return static_cast<std::byte*>(block_.data);
  }

  Device* device() const { return device_; }

  void MarkWritten() { version_.fetch_add(1, std::memory_order_relaxed); }

  // The storage counts as written at any moment, and stays alive, while the result lives.
  static std::shared_ptr<void> Export(const std::shared_ptr<Storage>& storage);
  int exports() const { return exports_; }
  bool IsVisibleOutside() const { return exports_ > 0 || allocator_ == nullptr; }

  // A buffer of `bytes` beside it, which `fill` computes from this storage, cached under `key`.
  std::shared_ptr<const Storage> Derived(const std::string& key, size_t bytes,
                                         FunctionRef<void(void*)> fill);

  // Promises that no pointer to the data is held, and that one tensor spans it. Until the next call
  // of data(), Rearranged may then give the memory back.
  void Seal();

  // As Derived, for a buffer from which `unpack` recovers every byte. A sealed storage keeps only
  // that, so that a model's weights are not held twice. With `may_discard`, `pack` may give back
  // the pages that it has read, and must not throw once it has.
  using Pack = std::function<void(const void* from, void* to, bool may_discard)>;
  using Unpack = std::function<void(const void* from, void* to)>;
  std::shared_ptr<const Storage> Rearranged(const std::string& key, size_t bytes, const Pack& pack,
                                            const Unpack& unpack);

 private:
  enum class State : uint8_t { kOpen, kSealed, kPackedAway };

  void Open() const;
  std::shared_ptr<const Storage> Cached(
      const std::string& key, size_t bytes,
      FunctionRef<void(const std::shared_ptr<const Storage>&)> fill);

  Device* device_ = nullptr;
  Allocator* allocator_ = nullptr;
  mutable MemoryBlock block_;
  std::function<void()> release_;
  std::atomic<uint64_t> version_ = 0;
  std::atomic<int> exports_ = 0;

  mutable std::atomic<State> state_ = State::kOpen;
  mutable std::mutex state_mutex_;
  mutable std::function<void(void*)> restore_;

  std::mutex derived_mutex_;
  uint64_t derived_version_ = 0;
  std::vector<std::pair<std::string, std::shared_ptr<const Storage>>> derived_;
};

}  // namespace oarlock
