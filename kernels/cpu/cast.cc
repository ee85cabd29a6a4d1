// Conversions between dtypes, and constants, which are converted from their attributes.
#include "kernels/cpu/cast.h"

#include <Eigen/Core>
#include <limits>

#include "framework/complex.h"
#include "kernels/cpu/strided.h"
#include "kernels/cpu/types.h"
#include "kernels/functors/convert.h"
#include "platform/parallel.h"

namespace oarlock {

using Float16 = Eigen::half;
using BFloat16 = Eigen::bfloat16;
OARLOCK_DATA_TYPE_OF(Float16, kFloat16);
OARLOCK_DATA_TYPE_OF(BFloat16, kBFloat16);

namespace cpu {
namespace {

using AllTypes = Types<bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t,
                       uint64_t, Float16, BFloat16, float, double, Complex64, Complex128>;

template <class To, class From>
void Convert(const Parameters& /*parameters*/, const std::byte* from, const std::byte* /*grad*/,
             std::byte* to, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) {
    reinterpret_cast<To*>(to)[i] = functors::Converted<To>(reinterpret_cast<const From*>(from)[i]);
  }
}

Kernel PrepareCast(PrepareContext& ctx) {
  ctx.SetOutputLayout("Out", ctx.KeepLayout("X"));
  const MapLoop convert = ConversionLoop(ctx.Output("Out").dtype, ctx.Input("X").dtype);
  return [convert](const KernelContext& run) {
    const Tensor& x = run.InputTensor("X");
    std::byte* to = run.OutputTensor("Out").mutable_raw();
    ParallelFor(x.numel(), kGrain,
                [&](int64_t begin, int64_t end) { convert({}, x.raw(), nullptr, to, begin, end); });
  };
}

Kernel PrepareConstant(PrepareContext& ctx) {
  const TensorMeta& out = ctx.Output("Out");
  const Ints& ints = ctx.IntList("ints");
  const void* given = ints.data();
  if (ints.empty()) given = ctx.FloatList("floats").data();
  Tensor values(out.dtype, out.shape);
  ConversionLoop(out.dtype, ints.empty() ? DataType::kFloat64 : DataType::kInt64)(
      {}, static_cast<const std::byte*>(given), nullptr, values.mutable_raw(), 0, out.numel());
  return [values](const KernelContext& run) {
    CopyBytes(run.OutputTensor("Out").mutable_raw(), values.raw(), values.bytes());
  };
}

}  // namespace

MapLoop ConversionLoop(DataType to, DataType from) {
  if (const MapLoop loop = VectorConversionLoop(to, from)) return loop;
  return AllTypes::Visit(to, [from]<class To>(To) {
    return AllTypes::Visit(from, []<class From>(From) { return &Convert<To, From>; });
  });
}

OARLOCK_REGISTER() {
  RegisterKernel("prim.cast", kCpu, kAnyType, "loop", PrepareCast);
  RegisterKernel("prim.constant", kCpu, kAnyType, "copy", PrepareConstant);
}

}  // namespace cpu
}  // namespace oarlock
