#include <cmath>

#include "unittests/gpu_simulator/images.h"

using namespace simulator;

namespace {

using Tensor = cudnnTensorDescriptor_t;

std::vector<int64_t> OffsetsOf(const Image& image, int channel) {
  std::vector<int64_t> offsets;
  for (int n = 0; n < image.sizes[0]; ++n)
    ForEachIn(image.extent(),
              [&](const Triple& pixel) { offsets.push_back(image.At(n, channel, pixel)); });
  return offsets;
}

// Both modes mean the same where there is one value for each channel.
Elements PerChannel(Tensor statistics, const Image& data, const void* values) {
  const Image image(statistics, values);
  Require(image.numel() == data.sizes[1], "there is one statistic for each channel");
  return image.elements;
}

}  // namespace

cudnnStatus_t cudnnBatchNormalizationForwardInference(
    cudnnHandle_t handle, cudnnBatchNormMode_t, const void* alpha, const void* beta, Tensor x_is,
    const void* x_data, Tensor y_is, void* y_data, Tensor statistics, const void* scale_data,
    const void* bias_data, const void* mean_data, const void* variance_data, double epsilon) {
  const Image x(x_is, x_data);
  const Image y(y_is, y_data);
  RequirePlainFactors(x.elements.type, alpha, beta);
  Queue(handle->stream, [=, scale = PerChannel(statistics, x, scale_data),
                         bias = PerChannel(statistics, x, bias_data),
                         mean = PerChannel(statistics, x, mean_data),
                         variance = PerChannel(statistics, x, variance_data)] {
    for (int c = 0; c < x.sizes[1]; ++c) {
      for (const int64_t at : OffsetsOf(x, c))
        y.elements.Set(
            at, bias[c] + scale[c] * (x.elements[at] - mean[c]) / std::sqrt(epsilon + variance[c]));
    }
  });
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBatchNormalizationForwardTraining(
    cudnnHandle_t handle, cudnnBatchNormMode_t, const void* alpha, const void* beta, Tensor x_is,
    const void* x_data, Tensor y_is, void* y_data, Tensor statistics, const void* scale_data,
    const void* bias_data, double factor, void* running_mean_data, void* running_variance_data,
    double epsilon, void* mean_data, void* inverse_data) {
  const Image x(x_is, x_data);
  const Image y(y_is, y_data);
  RequirePlainFactors(x.elements.type, alpha, beta);
  const auto of = [&](const void* values) { return PerChannel(statistics, x, values); };
  Queue(handle->stream, [=, scale = of(scale_data), bias = of(bias_data), means = of(mean_data),
                         inverses = of(inverse_data), running_mean = of(running_mean_data),
                         running_variance = of(running_variance_data)] {
    for (int c = 0; c < x.sizes[1]; ++c) {
      const std::vector<int64_t> offsets = OffsetsOf(x, c);
      const auto count = static_cast<double>(offsets.size());
      double sum = 0;
      for (const int64_t at : offsets) sum += x.elements[at];
      const double mean = sum / count;
      double squares = 0;
      for (const int64_t at : offsets) squares += std::pow(x.elements[at] - mean, 2);
      const double inverse = 1 / std::sqrt(squares / count + epsilon);
      for (const int64_t at : offsets)
        y.elements.Set(at, bias[c] + scale[c] * (x.elements[at] - mean) * inverse);
      means.Set(c, mean);
      inverses.Set(c, inverse);
      running_mean.Set(c, running_mean[c] * (1 - factor) + mean * factor);
      running_variance.Set(c, running_variance[c] * (1 - factor) + squares / (count - 1) * factor);
    }
  });
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBatchNormalizationBackward(
    cudnnHandle_t handle, cudnnBatchNormMode_t, const void* alpha, const void* beta,
    const void* parameter_alpha, const void* parameter_beta, Tensor x_is, const void* x_data,
    Tensor dy_is, const void* dy_data, Tensor dx_is, void* dx_data, Tensor statistics,
    const void* scale_data, void* scale_grad_data, void* bias_grad_data, double,
    const void* mean_data, const void* inverse_data) {
  const Image x(x_is, x_data);
  const Image dy(dy_is, dy_data);
  const Image dx(dx_is, dx_data);
  RequirePlainFactors(x.elements.type, alpha, beta);
  RequirePlainFactors(x.elements.type, parameter_alpha, parameter_beta);
  const auto of = [&](const void* values) { return PerChannel(statistics, x, values); };
  Queue(handle->stream, [=, scale = of(scale_data), scale_grad = of(scale_grad_data),
                         bias_grad = of(bias_grad_data), mean = of(mean_data),
                         inverse = of(inverse_data)] {
    for (int c = 0; c < x.sizes[1]; ++c) {
      const std::vector<int64_t> offsets = OffsetsOf(x, c);
      const auto count = static_cast<double>(offsets.size());
      const auto normal = [&](int64_t at) { return (x.elements[at] - mean[c]) * inverse[c]; };
      double sum = 0;
      double tilt = 0;
      for (const int64_t at : offsets) {
        sum += dy.elements[at];
        tilt += dy.elements[at] * normal(at);
      }
      for (const int64_t at : offsets)
        dx.elements.Set(
            at, scale[c] * inverse[c] * (dy.elements[at] - (sum + normal(at) * tilt) / count));
      scale_grad.Set(c, tilt);
      bias_grad.Set(c, sum);
    }
  });
  return CUDNN_STATUS_SUCCESS;
}
