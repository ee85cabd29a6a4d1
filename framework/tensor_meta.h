#pragma once

#include "framework/variable.h"

namespace oarlock {

// What InferShape knows of a LoD: its size, never its contents. Copying it to an output, whole or
// with inner levels dropped, makes the runtime hand the offsets on. One that is made afresh, from
// `sequences` alone, says that the kernel sets the offsets.
struct LoDMeta {
  Ints sequences;   // Per level, outermost first.
  int source = -1;  // The runtime's note of where the offsets are.

  bool empty() const { return sequences.empty(); }
  bool operator==(const LoDMeta&) const = default;
};

// All that is known of a value before it is computed.
struct TensorMeta {
  DataType dtype = DataType::kFloat32;
  Shape shape;  // Of SelectedRows: that of its value.
  LoDMeta lod;
  VarKind kind = VarKind::kTensor;
  int64_t height = 0;  // Of SelectedRows.
  Layout layout;
  Device* device = nullptr;

  int64_t rank() const { return std::ssize(shape); }
  int64_t numel() const { return Numel(shape); }
  Ints strides() const { return Strides(shape, layout); }
  bool sparse() const { return kind == VarKind::kSelectedRows; }
  // The shape of the tensor that this is, or that SelectedRows stands for.
  Shape dense_shape() const;

  // A dense tensor with the same dtype and LoD.
  TensorMeta WithShape(Shape new_shape) const;
  TensorMeta WithType(DataType new_dtype) const;
};

// As "float32[2, 3]".
std::string ToString(const TensorMeta& meta);

// Whether one can take the other's memory, element for element.
bool OccupyAlike(const TensorMeta& a, const TensorMeta& b);

TensorMeta MetaOf(const Variable& variable);
// MetaOf(variable) equals `meta` but for the LoD's source; without allocating.
bool Describes(const TensorMeta& meta, const Variable& variable);

}  // namespace oarlock
