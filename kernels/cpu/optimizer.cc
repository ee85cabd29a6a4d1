// Optimizer steps, each one pass over memory that may be both its input and its output.
#include <cmath>
#include <limits>
#include <unordered_map>

#include "kernels/cpu/indices.h"
#include "kernels/cpu/strided.h"
#include "kernels/cpu/types.h"
#include "kernels/functors/optimizer.h"
#include "platform/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/optimizer.cc"
#include "kernels/cpu/for_each_target.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

template <class Update>
void UpdateAll(const KernelContext& ctx, const Update& update) {
  ParallelFor(ctx.Input("Param").numel(), kGrain, [&](int64_t begin, int64_t end) HWY_ATTR {
    const Update local = update;
    OARLOCK_INDEPENDENT
    for (int64_t i = begin; i < end; ++i) local(i);
  });
}

template <class T>
void Sgd(const KernelContext& ctx) {
  UpdateAll(ctx, [param = ctx.In<T>("Param"), grad = ctx.In<T>("Grad"),
                  rate = *ctx.In<T>("LearningRate"), out = ctx.Out<T>("ParamOut")](int64_t i)
                     HWY_ATTR { out[i] = param[i] - rate * grad[i]; });
}

template <class T>
void Momentum(const KernelContext& ctx) {
  const T* param = ctx.In<T>("Param");
  const T* grad = ctx.In<T>("Grad");
  const T* velocity = ctx.In<T>("Velocity");
  T* param_out = ctx.Out<T>("ParamOut");
  T* velocity_out = ctx.Out<T>("VelocityOut");
  const functors::MomentumStep<T> step{*ctx.In<T>("LearningRate"), static_cast<T>(ctx.Float("mu")),
                                       static_cast<T>(ctx.Float("rescale")),
                                       static_cast<T>(ctx.Float("decay")), ctx.Bool("nesterov")};
  UpdateAll(ctx, [=](int64_t i) HWY_ATTR {
    T v = velocity[i];
    param_out[i] = step(param[i], grad[i], v);
    velocity_out[i] = v;
  });
}

template <class T>
void Adam(const KernelContext& ctx) {
  const T* param = ctx.In<T>("Param");
  const T* grad = ctx.In<T>("Grad");
  const T* first = ctx.In<T>("Moment1");
  const T* second = ctx.In<T>("Moment2");
  T* param_out = ctx.Out<T>("ParamOut");
  T* first_out = ctx.Out<T>("Moment1Out");
  T* second_out = ctx.Out<T>("Moment2Out");
  const functors::AdamStep<T> step(*ctx.In<T>("LearningRate"), *ctx.In<T>("Beta1"),
                                   *ctx.In<T>("Beta2"), *ctx.In<T>("Epsilon"),
                                   *ctx.In<T>("Beta1Pow"), *ctx.In<T>("Beta2Pow"));
  UpdateAll(ctx, [=](int64_t i) HWY_ATTR {
    T m = first[i];
    T v = second[i];
    param_out[i] = step(param[i], grad[i], m, v);
    first_out[i] = m;
    second_out[i] = v;
  });
}

template <class T>
Kernel PrepareDense(PrepareContext& ctx) {
  if (ctx.Input("Grad").sparse()) return {};
  const std::string& type = ctx.def().type;
  return type == "prim.sgd" ? Sgd<T> : type == "prim.momentum" ? Momentum<T> : Adam<T>;
}

Kernel PrepareFloatUpdate(PrepareContext& ctx) { return PrepareDense<float>(ctx); }

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::cpu {
namespace {

HWY_EXPORT(PrepareFloatUpdate);

// Where in Param's memory each row of Grad belongs. All are checked before anything is written.
Ints TargetRows(const KernelContext& ctx) {
  Ints rows = CheckedRows(ctx, "Grad");
  if (!ctx.Input("Param").sparse()) return rows;
  std::unordered_map<int64_t, int64_t> positions;
  int64_t next = 0;
  for (const int64_t row : CheckedRows(ctx, "Param")) positions.emplace(row, next++);
  for (int64_t& row : rows) {
    OARLOCK_CHECK_AS(kIndex, positions.contains(row),
                     "each row of Grad must be among those of Param, but got ", row);
    row = positions[row];
  }
  return rows;
}

template <class T>
void SparseSgd(const KernelContext& ctx) {
  const Ints rows = TargetRows(ctx);
  Tensor& out = ctx.OutputTensor("ParamOut");
  CopyBytes(out.mutable_raw(), ctx.InputTensor("Param").raw(), out.bytes());
  const T rate = *ctx.In<T>("LearningRate");
  const T* grad = ctx.In<T>("Grad");
  const int64_t width = RowSize(ctx.Input("Grad"));
  for (const int64_t row : rows) {
    T* weights = out.mutable_data<T>() + row * width;
    for (int64_t i = 0; i < width; ++i) weights[i] -= rate * grad[i];
    grad += width;
  }
}

}  // namespace

OARLOCK_REGISTER() {
  for (const char* type : {"prim.sgd", "prim.momentum", "prim.adam"}) {
    RegisterKernel(type, kCpu, {DataType::kFloat32}, "vector",
                   OARLOCK_DISPATCH(PrepareFloatUpdate));
    RegisterKernel(type, kCpu, {DataType::kFloat64}, "vector",
                   HWY_STATIC_DISPATCH(PrepareDense) < double >);
  }
  FloatTypes::Register("prim.sgd", "sparse", OARLOCK_FOR_TYPE(SparseSgd));
}

}  // namespace oarlock::cpu
#endif
