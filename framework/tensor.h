#pragma once

#include <memory>

#include "framework/data_type.h"
#include "framework/lod.h"
#include "framework/shape.h"
#include "platform/place.h"

namespace oarlock {

class Storage;

// A dense array. Copies share their memory; Clone makes a separate one.
class Tensor {
 public:
  // Holds no memory, and is not initialized.
  Tensor() = default;
  // Fresh memory with unspecified contents.
  Tensor(DataType dtype, Shape shape, Device* device = nullptr);
  Tensor(DataType dtype, Shape shape, std::shared_ptr<Storage> storage, size_t offset);

  bool initialized() const { return storage_ != nullptr; }
  DataType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t rank() const { return std::ssize(shape_); }
  int64_t numel() const { return Numel(shape_); }
  size_t bytes() const { return ByteSize(dtype_, shape_); }

  // Null for the host.
  Device* device() const;
  // Where the elements are, on whichever device. The accessors below it throw unless that is the
  // host.
  std::byte* address() const;

  const std::byte* raw() const;
  std::byte* mutable_raw();

  template <class T>
  const T* data() const {
    CheckType(kDataTypeOf<T>);
    return reinterpret_cast<const T*>(raw());
  }
  template <class T>
  T* mutable_data() {
    CheckType(kDataTypeOf<T>);
    return reinterpret_cast<T*>(mutable_raw());
  }

  const LoD& lod() const;
  void set_lod(LoD lod);
  // Takes the outermost `levels` of another tensor's LoD.
  void ShareLoD(const Tensor& source, size_t levels);

  const std::shared_ptr<Storage>& storage() const { return storage_; }
  size_t offset() const { return offset_; }

  Tensor Clone() const { return CloneTo(device()); }
  // Itself if it is there already, or else a copy.
  Tensor On(Device* target) const { return device() == target ? *this : CloneTo(target); }

  // Takes the value of `source`. Memory that someone else can see (through DLPack) is written in
  // place where the shape and dtype allow, so that the other side stays in step.
  void Assign(Tensor source);

  // The elements of an integer tensor.
  Ints ToInts() const;

 private:
  Tensor CloneTo(Device* target) const;
  void CheckType(DataType expected) const;

  DataType dtype_ = DataType::kFloat32;
  Shape shape_;
  std::shared_ptr<Storage> storage_;
  size_t offset_ = 0;
  std::shared_ptr<const LoD> lod_;
};

}  // namespace oarlock
