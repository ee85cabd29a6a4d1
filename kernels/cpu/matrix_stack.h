#pragma once

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/strided.h"

namespace oarlock::cpu {

// The matrices along a tensor's last two axes, in whatever layout they lie. They are numbered as
// those of `result`, to whose other axes the tensor's broadcast.
class MatrixStack {
 public:
  MatrixStack(const TensorMeta& meta, const Shape& result)
      : batch_(Dims(result, 0, std::ssize(result) - 2)),
        strides_(BroadcastStrides(meta, result)),
        matrix_{nullptr, meta.shape[meta.rank() - 2], meta.shape.back(),
                meta.strides()[meta.rank() - 2], meta.strides().back()} {}

  int64_t size() const { return Numel(batch_); }
  // Without data.
  const MatrixView<void>& matrix() const { return matrix_; }
  void Transpose() { matrix_ = matrix_.Transposed(); }

  int64_t OffsetOf(int64_t index) const {
    int64_t offset = 0;
    for (size_t axis = batch_.size(); axis-- > 0; index /= batch_[axis])
      offset += index % batch_[axis] * strides_[axis];
    return offset;
  }

  template <class T>
  MatrixView<T> At(const T* data, int64_t index) const {
    return {data + OffsetOf(index), matrix_.rows, matrix_.columns, matrix_.row_step,
            matrix_.column_step};
  }

 private:
  Shape batch_;
  Ints strides_;
  MatrixView<void> matrix_;
};

}  // namespace oarlock::cpu
