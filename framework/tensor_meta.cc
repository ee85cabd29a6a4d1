#include "framework/tensor_meta.h"

#include <algorithm>

#include "platform/errors.h"

namespace oarlock {
namespace {

bool HasTensor(VarKind kind) { return kind == VarKind::kTensor || kind == VarKind::kSelectedRows; }

// SelectedRows that names no rows has none, whatever its tensor holds.
Shape ShapeWithoutRows(const Tensor& tensor) {
  Shape shape = tensor.shape();
  if (!shape.empty()) shape[0] = 0;
  return shape;
}

bool NamesNoRows(const Variable& variable) {
  return variable.kind() == VarKind::kSelectedRows && variable.selected_rows().rows.empty();
}

}  // namespace

Shape TensorMeta::dense_shape() const {
  Shape dense = shape;
  if (sparse() && !dense.empty()) dense[0] = height;
  return dense;
}

TensorMeta TensorMeta::WithShape(Shape new_shape) const {
  return {dtype, std::move(new_shape), lod};
}

TensorMeta TensorMeta::WithType(DataType new_dtype) const {
  TensorMeta meta = *this;
  meta.dtype = new_dtype;
  return meta;
}

std::string ToString(const TensorMeta& meta) {
  if (!HasTensor(meta.kind)) return ToString(meta.kind);
  return Join({meta.sparse() ? "SelectedRows of " : "", meta.dtype, meta.dense_shape()});
}

bool OccupyAlike(const TensorMeta& a, const TensorMeta& b) {
  return a.dtype == b.dtype && a.shape == b.shape && a.device == b.device &&
         SameMemoryOrder(a.shape, a.layout, b.layout);
}

TensorMeta MetaOf(const Variable& variable) {
  if (!HasTensor(variable.kind())) return {.kind = variable.kind()};
  const Tensor& tensor = variable.tensor();
  TensorMeta meta{.dtype = tensor.dtype(),
                  .shape = tensor.shape(),
                  .kind = variable.kind(),
                  .device = tensor.device()};
  for (const Ints& offsets : tensor.lod()) meta.lod.sequences.push_back(std::ssize(offsets) - 1);
  if (meta.sparse()) meta.height = variable.selected_rows().height;
  if (NamesNoRows(variable)) meta.shape = ShapeWithoutRows(tensor);
  return meta;
}

bool Describes(const TensorMeta& meta, const Variable& variable) {
  if (meta.kind != variable.kind() || !variable.initialized()) return false;
  if (!HasTensor(meta.kind)) return true;
  const Tensor& tensor = variable.tensor();
  const Ints& sequences = meta.lod.sequences;
  const bool same_shape =
      NamesNoRows(variable) ? meta.shape == ShapeWithoutRows(tensor) : meta.shape == tensor.shape();
  return meta.dtype == tensor.dtype() && same_shape && meta.device == tensor.device() &&
         (!meta.sparse() || meta.height == variable.selected_rows().height) &&
         std::equal(
             sequences.begin(), sequences.end(), tensor.lod().begin(), tensor.lod().end(),
             [](int64_t count, const Ints& offsets) { return count + 1 == std::ssize(offsets); });
}

}  // namespace oarlock
