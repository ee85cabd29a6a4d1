// prim.batch_norm on cuDNN. What it declines decomposes into other primitives.
#include "kernels/gpu/launch.cuh"
#include "kernels/gpu/libraries/cudnn.h"
#include "kernels/gpu/numbers.cuh"

namespace oarlock::gpu {
namespace {

struct Norm {
  static bool Suits(const Meta& x) {
    return IsCountable(x.numel()) && x.shape[0] <= kLargestBatch && x.numel() > x.shape[1];
  }

  Norm(Prepare& ctx, const Meta& x)
      : order(x.dtype == OARLOCK_FLOAT32 ? ctx.ImageOrder("X") : x.order),
        channels(x.shape[1]),
        samples(x.numel() / channels),
        epsilon(ctx.Float("epsilon")),
        // The same sums for a matrix, by the faster kernel.
        mode(x.rank() == 2 ? CUDNN_BATCHNORM_PER_ACTIVATION : CUDNN_BATCHNORM_SPATIAL),
        data(DescribeImage(x.dtype, {x.shape[0], channels, Product(x.shape, 2), 1},
                           order != x.order)),
        statistics(Create(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor)) {
    OARLOCK_CUDNN(cudnnDeriveBNTensorDescriptor, statistics.get(), data.get(), mode);
  }

  Ints order;
  int64_t channels;
  int64_t samples;
  double epsilon;
  cudnnBatchNormMode_t mode;
  Owned<cudnnTensorDescriptor_t> data;
  Owned<cudnnTensorDescriptor_t> statistics;
};

// cuDNN writes all its results, so one that nothing reads goes to scratch.
template <class T>
struct Result {
  Result(Prepare& ctx, const char* name, int64_t count)
      : slot(name), spare(ctx.Reserve<T>(ctx.HasOutput(name) ? 0 : count)) {}

  T* In(const Run& run) const { return spare.bytes > 0 ? run.At<T>(spare) : run.Out<T>(slot); }

  const char* slot;
  Scratch spare;
};

template <class T>
Kernel Inference(const Norm& norm) {
  return [norm](const Run& run) {
    OARLOCK_CUDNN(cudnnBatchNormalizationForwardInference, Cudnn(run), norm.mode, One(kDtypeOf<T>),
                  Zero(), norm.data.get(), run.In<T>("X"), norm.data.get(), run.Out<T>("Y"),
                  norm.statistics.get(), run.In<T>("Scale"), run.In<T>("Bias"),
                  run.In<T>("GivenMean"), run.In<T>("GivenVariance"), norm.epsilon);
  };
}

// The variance comes from a running average that forgets all else. Undoing the inverse deviation
// would lose it wherever it is small beside epsilon.
template <class T>
Kernel Training(Prepare& ctx, const Norm& norm) {
  const Result<T> mean(ctx, "Mean", norm.channels);
  const Scratch inverse = ctx.Reserve<T>(norm.channels);
  const Scratch running_mean = ctx.Reserve<T>(norm.channels);
  const Scratch running_variance = ctx.Reserve<T>(norm.channels);
  return [norm, mean, inverse, running_mean, running_variance](const Run& run) {
    // They are neighbours.
    run.Zero(run.At(running_mean),
             running_variance.offset + running_variance.bytes - running_mean.offset);
    T* unbiased = run.At<T>(running_variance);
    OARLOCK_CUDNN(cudnnBatchNormalizationForwardTraining, Cudnn(run), norm.mode, One(kDtypeOf<T>),
                  Zero(), norm.data.get(), run.In<T>("X"), norm.data.get(), run.Out<T>("Y"),
                  norm.statistics.get(), run.In<T>("Scale"), run.In<T>("Bias"), 1.0,
                  run.At(running_mean), unbiased, norm.epsilon, mean.In(run), run.At(inverse));
    T* variance = run.Out<T>("Variance");
    const auto share = static_cast<T>(1 - 1 / static_cast<double>(norm.samples));
    ForEach(run, variance != nullptr ? norm.channels : 0,
            [=] __device__(int64_t i) { variance[i] = unbiased[i] * share; });
  };
}

template <class T>
Kernel PrepareForward(Prepare& ctx) {
  const Meta x = ctx.Input("X");
  if (!Norm::Suits(x)) return {};
  const Norm norm(ctx, x);
  ctx.SetOutputOrder("Y", norm.order);
  return ctx.Has("GivenMean") ? Inference<T>(norm) : Training<T>(ctx, norm);
}

template <class T>
Kernel PrepareBackward(Prepare& ctx) {
  const Meta x = ctx.Input("X");
  if (!Norm::Suits(x) || ctx.Has("GivenMean") || !ctx.Has("Mean") || !ctx.Has("Variance"))
    return {};
  const Norm norm(ctx, x);
  ctx.RequireOrder("Y@GRAD", norm.order);
  ctx.SetOutputOrder("X@GRAD", norm.order);
  const Result<T> x_grad(ctx, "X@GRAD", x.numel());
  const Result<T> scale_grad(ctx, "Scale@GRAD", norm.channels);
  const Result<T> bias_grad(ctx, "Bias@GRAD", norm.channels);
  const Scratch scratch = ctx.Reserve<T>(norm.channels);
  return [norm, x_grad, scale_grad, bias_grad, scratch](const Run& run) {
    const T* variance = run.In<T>("Variance");
    T* inverse = run.At<T>(scratch);
    const auto epsilon = static_cast<T>(norm.epsilon);
    ForEach(run, norm.channels,
            [=] __device__(int64_t i) { inverse[i] = 1 / std::sqrt(variance[i] + epsilon); });
    const void* one = One(kDtypeOf<T>);
    OARLOCK_CUDNN(cudnnBatchNormalizationBackward, Cudnn(run), norm.mode, one, Zero(), one, Zero(),
                  norm.data.get(), run.In<T>("X"), norm.data.get(), run.In<T>("Y@GRAD"),
                  norm.data.get(), x_grad.In(run), norm.statistics.get(), run.In<T>("Scale"),
                  scale_grad.In(run), bias_grad.In(run), norm.epsilon, run.In<T>("Mean"), inverse);
  };
}

template <class T>
void RegisterFor() {
  RegisterLibrary("cudnn", "prim.batch_norm", DtypesOf(kDtypeOf<T>), PrepareForward<T>);
  RegisterLibrary("cudnn", "prim.batch_norm_grad", DtypesOf(kDtypeOf<T>), PrepareBackward<T>);
}

}  // namespace

OARLOCK_GPU_KERNELS() {
  RegisterFor<float>();
  RegisterFor<double>();
}

}  // namespace oarlock::gpu
