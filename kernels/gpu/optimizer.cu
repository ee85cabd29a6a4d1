// Optimizer steps, on memory that may be both input and output.
#include "kernels/functors/optimizer.h"
#include "kernels/gpu/faults.cuh"
#include "kernels/gpu/launch.cuh"
#include "kernels/gpu/numbers.cuh"

namespace oarlock::gpu {
namespace {

template <class T>
Kernel PrepareSgd(Prepare& ctx) {
  const FaultSite faults = ctx.Faults();
  return [faults, count = ctx.Input("Param").numel()](const Run& run) {
    const T* param = run.In<T>("Param");
    const T* grad = run.In<T>("Grad");
    const T* rate = run.In<T>("LearningRate");
    T* out = run.Out<T>("ParamOut");
    ForEach(run, count, [=] __device__(int64_t i) {
      if (!HasFailed(faults)) out[i] = param[i] - *rate * grad[i];
    });
  };
}

template <class T>
Kernel PrepareMomentum(Prepare& ctx) {
  const FaultSite faults = ctx.Faults();
  const functors::MomentumStep<T> settings{
      0, static_cast<T>(ctx.Float("mu")), static_cast<T>(ctx.Float("rescale")),
      static_cast<T>(ctx.Float("decay")), ctx.Bool("nesterov")};
  return [faults, settings, count = ctx.Input("Param").numel()](const Run& run) {
    const T* param = run.In<T>("Param");
    const T* grad = run.In<T>("Grad");
    const T* velocity = run.In<T>("Velocity");
    const T* rate = run.In<T>("LearningRate");
    T* param_out = run.Out<T>("ParamOut");
    T* velocity_out = run.Out<T>("VelocityOut");
    ForEach(run, count, [=] __device__(int64_t i) {
      if (HasFailed(faults)) return;
      functors::MomentumStep<T> step = settings;
      step.rate = *rate;
      T v = velocity[i];
      param_out[i] = step(param[i], grad[i], v);
      velocity_out[i] = v;
    });
  };
}

template <class T>
Kernel PrepareAdam(Prepare& ctx) {
  const FaultSite faults = ctx.Faults();
  return [faults, count = ctx.Input("Param").numel()](const Run& run) {
    const T* param = run.In<T>("Param");
    const T* grad = run.In<T>("Grad");
    const T* first = run.In<T>("Moment1");
    const T* second = run.In<T>("Moment2");
    const T* rate = run.In<T>("LearningRate");
    const T* beta1 = run.In<T>("Beta1");
    const T* beta2 = run.In<T>("Beta2");
    const T* epsilon = run.In<T>("Epsilon");
    const T* beta1_power = run.In<T>("Beta1Pow");
    const T* beta2_power = run.In<T>("Beta2Pow");
    T* param_out = run.Out<T>("ParamOut");
    T* first_out = run.Out<T>("Moment1Out");
    T* second_out = run.Out<T>("Moment2Out");
    ForEach(run, count, [=] __device__(int64_t i) {
      if (HasFailed(faults)) return;
      const functors::AdamStep<T> step(*rate, *beta1, *beta2, *epsilon, *beta1_power, *beta2_power);
      T m = first[i];
      T v = second[i];
      param_out[i] = step(param[i], grad[i], m, v);
      first_out[i] = m;
      second_out[i] = v;
    });
  };
}

}  // namespace

OARLOCK_GPU_KERNELS() {
  FloatTypes::RegisterExact("prim.sgd", OARLOCK_FOR_TYPE(PrepareSgd));
  FloatTypes::RegisterExact("prim.momentum", OARLOCK_FOR_TYPE(PrepareMomentum));
  FloatTypes::RegisterExact("prim.adam", OARLOCK_FOR_TYPE(PrepareAdam));
}

}  // namespace oarlock::gpu
