#include "framework/storage.h"

#include <utility>

namespace oarlock {
namespace {

// Forward and backward may each want their own packing, and a few batch sizes yet others.
constexpr size_t kMostDerived = 4;
// A smaller block that is packed away soon serves the next layer's weights.
constexpr size_t kLargeBlock = size_t{32} << 20;

}  // namespace

Storage::Storage(size_t bytes, Device* device)
    : device_(device),
      allocator_(device != nullptr ? static_cast<Allocator*>(device) : &HostAllocator()),
      block_(allocator_->Allocate(bytes)) {}

Storage::Storage(void* data, size_t bytes, std::function<void()> release, Device* device)
    : device_(device), block_{data, bytes}, release_(std::move(release)) {}

Storage::~Storage() {
  if (allocator_ != nullptr && state_ != State::kPackedAway) allocator_->Free(block_);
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
  return Cached(key, bytes, [&](const auto& buffer) { fill(buffer->data()); });
}

std::shared_ptr<const Storage> Storage::Cached(
    const std::string& key, size_t bytes,
    FunctionRef<void(const std::shared_ptr<const Storage>&)> fill) {
  const std::scoped_lock lock(derived_mutex_);
  if (const uint64_t version = version_; version != derived_version_ || IsVisibleOutside()) {
    derived_.clear();
    derived_version_ = version;
  }
  for (const auto& [known_key, buffer] : derived_) {
    if (known_key == key) return buffer;
  }
  auto buffer = std::make_shared<const Storage>(bytes, device_);
  fill(buffer);
  if (derived_.size() == kMostDerived) derived_.erase(derived_.begin());
  derived_.emplace_back(key, buffer);
  return buffer;
}

void Storage::Seal() {
  const std::scoped_lock lock(state_mutex_);
  if (state_ == State::kOpen && device_ == nullptr && !IsVisibleOutside()) state_ = State::kSealed;
}

void Storage::Open() const {
  const std::scoped_lock lock(state_mutex_);
  if (state_ == State::kPackedAway) {
    block_ = allocator_->Allocate(block_.bytes);
    std::exchange(restore_, {})(block_.data);
  }
  state_ = State::kOpen;
}

std::shared_ptr<const Storage> Storage::Rearranged(const std::string& key, size_t bytes,
                                                   const Pack& pack, const Unpack& unpack) {
  // Under the lock, so that no reader meets discarded pages.
  const auto pack_away = [&](const std::shared_ptr<const Storage>& packed, bool is_filled) {
    const bool is_large = block_.bytes >= kLargeBlock;
    std::function<void(void*)> restore = [=](void* to) { unpack(packed->block_.data, to); };
    if (!is_filled) pack(block_.data, packed->data(), is_large);
    restore_ = std::move(restore);
    state_ = State::kPackedAway;
    allocator_->Free(block_);
    if (is_large) HostAllocator().ReleaseCache();
  };
  auto packed = Cached(key, bytes, [&](const auto& buffer) {
    const std::scoped_lock lock(state_mutex_);
    if (state_ == State::kSealed) return pack_away(buffer, false);
    if (state_ == State::kOpen) return pack(block_.data, buffer->data(), false);
    const Storage plain(block_.bytes);
    restore_(plain.block_.data);
    pack(plain.block_.data, buffer->data(), false);
  });
  if (state_ != State::kSealed) return packed;
  const std::scoped_lock lock(state_mutex_);
  if (state_ == State::kSealed) pack_away(packed, true);
  return packed;
}

}  // namespace oarlock
