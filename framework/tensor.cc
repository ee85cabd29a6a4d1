#include "framework/tensor.h"

#include "framework/storage.h"
#include "platform/errors.h"

namespace oarlock {
namespace {

template <class T>
Ints Widen(const Tensor& tensor) {
  return Ints(tensor.data<T>(), tensor.data<T>() + tensor.numel());
}

}  // namespace

Tensor::Tensor(DataType dtype, Shape shape, Device* device)
    : dtype_(dtype),
      shape_(std::move(shape)),
      storage_(std::make_shared<Storage>(bytes(), device)) {}

Tensor::Tensor(DataType dtype, Shape shape, std::shared_ptr<Storage> storage, size_t offset)
    : dtype_(dtype), shape_(std::move(shape)), storage_(std::move(storage)), offset_(offset) {}

Device* Tensor::device() const { return initialized() ? storage_->device() : nullptr; }

std::byte* Tensor::address() const {
  OARLOCK_CHECK_AS(kState, initialized(), "the tensor is not initialized");
  return storage_->data() + offset_;
}

const std::byte* Tensor::raw() const {
  OARLOCK_CHECK_AS(kState, device() == nullptr,
                   "the tensor is in a device's memory, which the host cannot read");
  return address();
}

std::byte* Tensor::mutable_raw() {
  raw();
  storage_->MarkWritten();
  return address();
}

const LoD& Tensor::lod() const {
  static const LoD none;
  return lod_ ? *lod_ : none;
}

void Tensor::set_lod(LoD lod) {
  CheckLoD(lod);
  lod_ = lod.empty() ? nullptr : std::make_shared<const LoD>(std::move(lod));
}

void Tensor::ShareLoD(const Tensor& source, size_t levels) {
  const LoD& all = source.lod();
  if (levels >= all.size()) {
    lod_ = source.lod_;
  } else {
    set_lod({all.begin(), all.begin() + static_cast<ptrdiff_t>(levels)});
  }
}

Tensor Tensor::CloneTo(Device* target) const {
  if (!initialized()) return *this;
  Tensor copy(dtype_, shape_, target);
  CopyMemory(target, copy.address(), device(), address(), bytes());
  copy.lod_ = lod_;
  return copy;
}

void Tensor::Assign(Tensor source) {
  const bool in_place = initialized() && source.initialized() && storage_->IsVisibleOutside() &&
                        dtype_ == source.dtype_ && shape_ == source.shape_;
  if (in_place) {
    if (storage_ != source.storage_ || offset_ != source.offset_) {
      storage_->MarkWritten();
      CopyMemory(device(), address(), source.device(), source.address(), bytes());
      // The other side may look at once.
      if (device() != nullptr) device()->Synchronize();
    }
    lod_ = source.lod_;
  } else {
    *this = std::move(source);
  }
}

Ints Tensor::ToInts() const {
  if (device() != nullptr) return On(nullptr).ToInts();
  switch (dtype_) {
    case DataType::kInt8:
      return Widen<int8_t>(*this);
    case DataType::kInt16:
      return Widen<int16_t>(*this);
    case DataType::kInt32:
      return Widen<int32_t>(*this);
    case DataType::kUInt8:
      return Widen<uint8_t>(*this);
    case DataType::kUInt16:
      return Widen<uint16_t>(*this);
    case DataType::kUInt32:
      return Widen<uint32_t>(*this);
    case DataType::kUInt64:
      return Widen<uint64_t>(*this);
    default:
      return Widen<int64_t>(*this);
  }
}

void Tensor::CheckType(DataType expected) const {
  OARLOCK_CHECK_AS(kType, dtype_ == expected, "expected a tensor of ", expected, ", but got ",
                   dtype_);
}

}  // namespace oarlock
