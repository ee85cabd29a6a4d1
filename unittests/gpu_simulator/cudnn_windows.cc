// cuDNN's handle, convolutions and mean pooling.
#include <algorithm>

#include "unittests/gpu_simulator/images.h"

using namespace simulator;

namespace {

struct Sliding {
  Triple PixelAt(const Triple& position, const Triple& cell) const {
    Triple pixel{};
    for (int i = 0; i < 3; ++i)
      pixel[i] = position[i] * strides[i] + cell[i] * dilations[i] - pads[i];
    return pixel;
  }

  void Lift(int rank) {
    pads = Lifted(pads, rank, 0);
    strides = Lifted(strides, rank, 1);
    dilations = Lifted(dilations, rank, 1);
  }

  Triple pads{};
  Triple strides{};
  Triple dilations{1, 1, 1};
};

void RequireSizes(cudnnTensorDescriptor_t tensor, const std::array<int, 5>& expected) {
  cudnnDataType_t type{};
  int rank = 0;
  std::array<int, 5> sizes{};
  std::array<int, 5> strides{};
  RequireSuccess(cudnnGetTensorNdDescriptor(tensor, 5, &type, &rank, sizes.data(), strides.data()));
  Require(sizes == expected, "a result has the sizes that cuDNN expects");
}

enum Role { kImage, kFilter, kResult };

// Each of the three is the sum of products of the other two.
cudnnStatus_t Convolve(cudnnHandle_t handle, Role written, cudnnConvolutionDescriptor_t window,
                       cudnnTensorDescriptor_t image_is, cudnnFilterDescriptor_t filter_is,
                       cudnnTensorDescriptor_t result_is, const std::array<const void*, 3>& data,
                       const void* alpha, const void* beta, void* workspace, size_t bytes) {
  const Image image(image_is, data[kImage]);
  const Image filter(filter_is, data[kFilter]);
  const Image result(result_is, data[kResult]);
  std::array<int, 5> expected{};
  RequireSuccess(cudnnGetConvolutionNdForwardOutputDim(window, image_is, filter_is, image.rank,
                                                       expected.data()));
  RequireSizes(result_is, expected);
  RequirePlainFactors(image.elements.type, alpha, beta);

  Sliding sliding;
  int rank = 0;
  int groups = 0;
  cudnnConvolutionMode_t mode{};
  cudnnDataType_t compute{};
  RequireSuccess(cudnnGetConvolutionNdDescriptor(window, 3, &rank, sliding.pads.data(),
                                                 sliding.strides.data(), sliding.dilations.data(),
                                                 &mode, &compute));
  RequireSuccess(cudnnGetConvolutionGroupCount(window, &groups));
  Require(mode == CUDNN_CROSS_CORRELATION && compute != CUDNN_DATA_HALF,
          "it correlates in float32 or more");
  sliding.Lift(rank);

  UseWorkspace(handle->stream, workspace, bytes);
  Queue(handle->stream, [=] {
    std::array values{image.Read(), filter.Read(), result.Read()};
    std::ranges::fill(values[written], 0);
    for (int n = 0; n < result.sizes[0]; ++n) {
      ForEachIn(result.extent(), [&](const Triple& position) {
        ForEachIn(filter.extent(), [&](const Triple& cell) {
          const Triple pixel = sliding.PixelAt(position, cell);
          for (int k = 0; k < result.sizes[1]; ++k) {
            const int first = k / (result.sizes[1] / groups) * filter.sizes[1];
            for (int c = 0; c < filter.sizes[1]; ++c) {
              double padding = 0;
              const std::array terms{
                  image.Holds(pixel) ? &values[kImage][image.At(n, first + c, pixel)] : &padding,
                  &values[kFilter][filter.At(k, c, cell)],
                  &values[kResult][result.At(n, k, position)]};
              *terms[written] += *terms[(written + 1) % 3] * *terms[(written + 2) % 3];
            }
          }
        });
      });
    }
    std::array{image, filter, result}[written].Write(values[written]);
  });
  return CUDNN_STATUS_SUCCESS;
}

// The first is one that the plug-in must pass over, and that computes nothing here.
template <class Candidate, class Algorithm>
cudnnStatus_t Rank(Algorithm unwanted, Algorithm wanted, int* found, Candidate* ranked) {
  ranked[0] = {.algo = unwanted, .status = CUDNN_STATUS_SUCCESS};
  ranked[1] = {.algo = wanted,
               .status = Declines() ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS};
  *found = 2;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t Workspace(size_t* bytes) {
  *bytes = kWorkspaceBytes;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t Pool(cudnnHandle_t handle, bool is_gradient, cudnnPoolingDescriptor_t window,
                   cudnnTensorDescriptor_t image_is, const void* image_data,
                   cudnnTensorDescriptor_t result_is, const void* result_data, const void* alpha,
                   const void* beta) {
  const Image image(image_is, image_data);
  const Image result(result_is, result_data);
  std::array<int, 5> expected{};
  RequireSuccess(cudnnGetPoolingNdForwardOutputDim(window, image_is, image.rank, expected.data()));
  RequireSizes(result_is, expected);
  RequirePlainFactors(image.elements.type, alpha, beta);

  Sliding sliding;
  Triple kernel{};
  int rank = 0;
  cudnnPoolingMode_t mode{};
  cudnnNanPropagation_t nan{};
  RequireSuccess(cudnnGetPoolingNdDescriptor(window, 3, &mode, &nan, &rank, kernel.data(),
                                             sliding.pads.data(), sliding.strides.data()));
  const bool counts_pads = mode == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
  if (!counts_pads && mode != CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING)
    return CUDNN_STATUS_NOT_SUPPORTED;
  sliding.Lift(rank);
  kernel = Lifted(kernel, rank, 1);

  Queue(handle->stream, [=] {
    std::vector<double> sums((is_gradient ? image : result).numel());
    for (int plane = 0; plane < image.sizes[0] * image.sizes[1]; ++plane) {
      const int n = plane / image.sizes[1];
      const int c = plane % image.sizes[1];
      ForEachIn(result.extent(), [&](const Triple& position) {
        std::vector<int64_t> pixels;
        ForEachIn(kernel, [&](const Triple& cell) {
          const Triple pixel = sliding.PixelAt(position, cell);
          if (image.Holds(pixel)) pixels.push_back(image.At(n, c, pixel));
        });
        const auto count = static_cast<double>(
            counts_pads ? int64_t{kernel[0]} * kernel[1] * kernel[2] : std::ssize(pixels));
        const int64_t at = result.At(n, c, position);
        for (const int64_t pixel : pixels)
          sums[is_gradient ? pixel : at] +=
              (is_gradient ? result.elements[at] : image.elements[pixel]) / count;
      });
    }
    (is_gradient ? image : result).Write(sums);
  });
  return CUDNN_STATUS_SUCCESS;
}

using Handle = cudnnHandle_t;
using Tensor = cudnnTensorDescriptor_t;
using Filter = cudnnFilterDescriptor_t;
using Window = cudnnConvolutionDescriptor_t;

}  // namespace

cudnnStatus_t cudnnCreate(Handle* handle) {
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(Handle handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(Handle, Tensor, Filter, Window, Tensor, int,
                                                     int* found,
                                                     cudnnConvolutionFwdAlgoPerf_t* ranked) {
  return Rank(CUDNN_CONVOLUTION_FWD_ALGO_FFT, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
              found, ranked);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    Handle, Filter, Tensor, Window, Tensor, int, int* found,
    cudnnConvolutionBwdDataAlgoPerf_t* ranked) {
  return Rank(CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, found, ranked);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    Handle, Tensor, Tensor, Window, Filter, int, int* found,
    cudnnConvolutionBwdFilterAlgoPerf_t* ranked) {
  return Rank(CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, found,
              ranked);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(Handle, Tensor, Filter, Window, Tensor,
                                                      cudnnConvolutionFwdAlgo_t, size_t* bytes) {
  return Workspace(bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(Handle, Filter, Tensor, Window, Tensor,
                                                           cudnnConvolutionBwdDataAlgo_t,
                                                           size_t* bytes) {
  return Workspace(bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(Handle, Tensor, Tensor, Window, Filter,
                                                             cudnnConvolutionBwdFilterAlgo_t,
                                                             size_t* bytes) {
  return Workspace(bytes);
}

cudnnStatus_t cudnnConvolutionForward(Handle handle, const void* alpha, Tensor x_is, const void* x,
                                      Filter w_is, const void* w, Window window,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                      size_t bytes, const void* beta, Tensor y_is, void* y) {
  if (algorithm == CUDNN_CONVOLUTION_FWD_ALGO_FFT) return CUDNN_STATUS_NOT_SUPPORTED;
  return Convolve(handle, kResult, window, x_is, w_is, y_is, {x, w, y}, alpha, beta, workspace,
                  bytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(Handle handle, const void* alpha, Filter w_is,
                                           const void* w, Tensor dy_is, const void* dy,
                                           Window window, cudnnConvolutionBwdDataAlgo_t algorithm,
                                           void* workspace, size_t bytes, const void* beta,
                                           Tensor dx_is, void* dx) {
  if (algorithm == CUDNN_CONVOLUTION_BWD_DATA_ALGO_0) return CUDNN_STATUS_NOT_SUPPORTED;
  return Convolve(handle, kImage, window, dx_is, w_is, dy_is, {dx, w, dy}, alpha, beta, workspace,
                  bytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(Handle handle, const void* alpha, Tensor x_is,
                                             const void* x, Tensor dy_is, const void* dy,
                                             Window window,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm,
                                             void* workspace, size_t bytes, const void* beta,
                                             Filter dw_is, void* dw) {
  if (algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0) return CUDNN_STATUS_NOT_SUPPORTED;
  return Convolve(handle, kFilter, window, x_is, dw_is, dy_is, {x, dw, dy}, alpha, beta, workspace,
                  bytes);
}

cudnnStatus_t cudnnPoolingForward(Handle handle, cudnnPoolingDescriptor_t window, const void* alpha,
                                  Tensor x_is, const void* x, const void* beta, Tensor y_is,
                                  void* y) {
  return Pool(handle, false, window, x_is, x, y_is, y, alpha, beta);
}

cudnnStatus_t cudnnPoolingBackward(Handle handle, cudnnPoolingDescriptor_t window,
                                   const void* alpha, Tensor, const void*, Tensor dy_is,
                                   const void* dy, Tensor, const void*, const void* beta,
                                   Tensor dx_is, void* dx) {
  return Pool(handle, true, window, dx_is, dx, dy_is, dy, alpha, beta);
}
