#pragma once

#include <array>
#include <vector>

#include "unittests/gpu_simulator/elements.h"

namespace simulator {

using Triple = std::array<int, 3>;

inline void RequireSuccess(cudnnStatus_t status) {
  Require(status == CUDNN_STATUS_SUCCESS, "cuDNN accepts the descriptors");
}

// Settings of two spatial axes, as those of three.
inline Triple Lifted(const Triple& values, int rank, int first) {
  return rank == 3 ? values : Triple{first, values[0], values[1]};
}

// Calls visit(index) for each index of a box.
template <class Visit>
void ForEachIn(const Triple& sizes, const Visit& visit) {
  for (int z = 0; z < sizes[0]; ++z) {
    for (int y = 0; y < sizes[1]; ++y) {
      for (int x = 0; x < sizes[2]; ++x) visit(Triple{z, y, x});
    }
  }
}

// A dense tensor or filter of cuDNN, as [n, c, depth, height, width].
struct Image {
  Image(cudnnTensorDescriptor_t descriptor, const void* data) {
    cudnnDataType_t type{};
    RequireSuccess(
        cudnnGetTensorNdDescriptor(descriptor, 5, &type, &rank, sizes.data(), strides.data()));
    Finish(type, data);
  }

  Image(cudnnFilterDescriptor_t descriptor, const void* data) {
    cudnnDataType_t type{};
    cudnnTensorFormat_t format{};
    RequireSuccess(cudnnGetFilterNdDescriptor(descriptor, 5, &type, &format, &rank, sizes.data()));
    int stride = format == CUDNN_TENSOR_NHWC ? sizes[1] : 1;
    for (int axis = rank - 1; axis >= 0; --axis) {
      const bool is_last = axis == 1 && format == CUDNN_TENSOR_NHWC;
      strides[axis] = is_last ? 1 : stride;
      if (!is_last) stride *= sizes[axis];
    }
    Finish(type, data);
  }

  Triple extent() const { return {sizes[2], sizes[3], sizes[4]}; }
  int64_t numel() const { return int64_t{sizes[0]} * sizes[1] * sizes[2] * sizes[3] * sizes[4]; }

  int64_t At(int64_t n, int64_t c, const Triple& pixel = {}) const {
    return n * strides[0] + c * strides[1] + int64_t{pixel[0]} * strides[2] +
           int64_t{pixel[1]} * strides[3] + int64_t{pixel[2]} * strides[4];
  }

  bool Holds(const Triple& pixel) const {
    for (int i = 0; i < 3; ++i) {
      if (pixel[i] < 0 || pixel[i] >= sizes[2 + i]) return false;
    }
    return true;
  }

  std::vector<double> Read() const {
    std::vector<double> values(numel());
    for (int64_t i = 0; i < numel(); ++i) values[i] = elements[i];
    return values;
  }

  void Write(const std::vector<double>& values) const {
    for (int64_t i = 0; i < numel(); ++i) elements.Set(i, values[i]);
  }

  Elements elements{};
  int rank = 0;
  std::array<int, 5> sizes{};
  std::array<int, 5> strides{};

 private:
  void Finish(cudnnDataType_t type, const void* data) {
    Require(rank == 4 || rank == 5, "an image has two or three spatial axes");
    if (rank == 4) {
      sizes = {sizes[0], sizes[1], 1, sizes[2], sizes[3]};
      strides = {strides[0], strides[1], 0, strides[2], strides[3]};
    }
    elements = {data, TypeOf(type)};
    elements.RequireOnDevice(numel());
  }
};

}  // namespace simulator
