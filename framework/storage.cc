#include "framework/storage.h"

namespace oarlock {
namespace {

// Forward and backward may each want their own packing, and a few batch sizes yet others.
constexpr size_t kMostDerived = 4;

}  // namespace

Storage::Storage(size_t bytes, Device* device)
    : device_(device),
      allocator_(device != nullptr ? static_cast<Allocator*>(device) : &HostAllocator()),
      block_(allocator_->Allocate(bytes)) {}

Storage::Storage(void* data, size_t bytes, std::function<void()> release, Device* device)
    : device_(device), block_{data, bytes}, release_(std::move(release)) {}

Storage::~Storage() {
  if (allocator_ != nullptr) allocator_->Free(block_);
  if (release_) release_();
}

std::shared_ptr<void> Storage::Export(const std::shared_ptr<Storage>& storage) {
  ++storage->exports_;
  return {storage->data(), [held = storage](void* /*data*/) {
            held->MarkWritten();
            --held->exports_;
          }};
}

std::shared_ptr<const Storage> Storage::Derived(const std::string& key, size_t bytes,
                                                FunctionRef<void(void*)> fill) {
  const std::scoped_lock lock(derived_mutex_);
  if (const uint64_t version = version_; version != derived_version_ || IsVisibleOutside()) {
    derived_.clear();
    derived_version_ = version;
  }
  for (const auto& [known_key, buffer] : derived_) {
    if (known_key == key) return buffer;
  }
  auto buffer = std::make_shared<Storage>(bytes, device_);
  fill(buffer->data());
  if (derived_.size() == kMostDerived) derived_.erase(derived_.begin());
  derived_.emplace_back(key, buffer);
  return buffer;
}

}  // namespace oarlock
