// Conversions between dtypes, and constants, which are converted from their attributes.
#include <Eigen/Core>
#include <limits>

#include "framework/complex.h"
#include "kernels/cpu/strided.h"
#include "kernels/cpu/types.h"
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
To Converted(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (kHalves.Has(kDataTypeOf<From>)) {
    return Converted<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From{};
  } else if constexpr (kComplexes.Has(kDataTypeOf<To>)) {
    using Part = typename To::value_type;
    return {static_cast<Part>(std::real(value)), static_cast<Part>(std::imag(value))};
  } else if constexpr (kComplexes.Has(kDataTypeOf<From>)) {
    return Converted<To>(value.real());
  } else if constexpr (kHalves.Has(kDataTypeOf<To>)) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return value == value ? static_cast<To>(value) : To{};
  } else {
    return static_cast<To>(value);
  }
}

using Conversion = void (*)(std::byte* to, const std::byte* from, int64_t begin, int64_t end);

template <class To, class From>
void Convert(std::byte* to, const std::byte* from, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) {
    reinterpret_cast<To*>(to)[i] = Converted<To>(reinterpret_cast<const From*>(from)[i]);
  }
}

Conversion FindConversion(DataType to, DataType from) {
  return AllTypes::Visit(to, [from]<class To>(To) {
    return AllTypes::Visit(from, []<class From>(From) { return &Convert<To, From>; });
  });
}

Kernel PrepareCast(PrepareContext& ctx) {
  ctx.SetOutputLayout("Out", ctx.KeepLayout("X"));
  const Conversion convert = FindConversion(ctx.Output("Out").dtype, ctx.Input("X").dtype);
  return [convert](const KernelContext& run) {
    const Tensor& x = run.InputTensor("X");
    std::byte* to = run.OutputTensor("Out").mutable_raw();
    ParallelFor(x.numel(), kGrain,
                [&](int64_t begin, int64_t end) { convert(to, x.raw(), begin, end); });
  };
}

Kernel PrepareConstant(PrepareContext& ctx) {
  const TensorMeta& out = ctx.Output("Out");
  const Ints& ints = ctx.IntList("ints");
  const void* given = ints.data();
  if (ints.empty()) given = ctx.FloatList("floats").data();
  Tensor values(out.dtype, out.shape);
  FindConversion(out.dtype, ints.empty() ? DataType::kFloat64 : DataType::kInt64)(
      values.mutable_raw(), static_cast<const std::byte*>(given), 0, out.numel());
  return [values](const KernelContext& run) {
    CopyBytes(run.OutputTensor("Out").mutable_raw(), values.raw(), values.bytes());
  };
}

}  // namespace

OARLOCK_REGISTER() {
  RegisterKernel("prim.cast", kCpu, kAnyType, "loop", PrepareCast);
  RegisterKernel("prim.constant", kCpu, kAnyType, "copy", PrepareConstant);
}

}  // namespace cpu
}  // namespace oarlock
