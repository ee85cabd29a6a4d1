#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cuda/std/complex>

#include "kernels/functors/convert.h"
#include "kernels/gpu/kernel.h"

// Kernels are compiled for the six types in which they compute. Narrower dtypes are converted as
// they are read and written, by a branch on which all threads agree.
namespace oarlock::gpu {

using Complex64 = cuda::std::complex<float>;
using Complex128 = cuda::std::complex<double>;

template <class T>
inline constexpr OarlockDtype kDtypeOf = std::is_same_v<T, bool>        ? OARLOCK_BOOL
                                         : std::is_same_v<T, float>     ? OARLOCK_FLOAT32
                                         : std::is_same_v<T, double>    ? OARLOCK_FLOAT64
                                         : std::is_same_v<T, int64_t>   ? OARLOCK_INT64
                                         : std::is_same_v<T, uint64_t>  ? OARLOCK_UINT64
                                         : std::is_same_v<T, Complex64> ? OARLOCK_COMPLEX64
                                                                        : OARLOCK_COMPLEX128;

// The dtypes that are computed as T.
template <class T>
inline constexpr Dtypes kComputedAs =
    DtypesOf(kDtypeOf<T>) | (std::is_same_v<T, float> ? kHalves : 0) |
    (std::is_same_v<T, int64_t> ? DtypesOf(OARLOCK_BOOL, OARLOCK_INT8, OARLOCK_INT16, OARLOCK_INT32,
                                           OARLOCK_UINT8, OARLOCK_UINT16, OARLOCK_UINT32)
                                : 0);

// Returns visit(pointer), with the pointer typed as the array is, for a dtype that is computed as
// T.
template <class T, class Visit>
__device__ __forceinline__ auto VisitStored(Array array, const Visit& visit) {
  if constexpr (std::is_same_v<T, float>) {
    if (array.dtype == OARLOCK_FLOAT16) return visit(static_cast<__half*>(array.data));
    if (array.dtype == OARLOCK_BFLOAT16) return visit(static_cast<__nv_bfloat16*>(array.data));
  } else if constexpr (std::is_same_v<T, int64_t>) {
    if (array.dtype == OARLOCK_INT32) return visit(static_cast<int32_t*>(array.data));
    if (array.dtype == OARLOCK_BOOL) return visit(static_cast<bool*>(array.data));
    if (array.dtype == OARLOCK_INT8) return visit(static_cast<int8_t*>(array.data));
    if (array.dtype == OARLOCK_INT16) return visit(static_cast<int16_t*>(array.data));
    if (array.dtype == OARLOCK_UINT8) return visit(static_cast<uint8_t*>(array.data));
    if (array.dtype == OARLOCK_UINT16) return visit(static_cast<uint16_t*>(array.data));
    if (array.dtype == OARLOCK_UINT32) return visit(static_cast<uint32_t*>(array.data));
  }
  return visit(static_cast<T*>(array.data));
}

// An Array, read and written as T.
template <class T>
struct Numbers {
  __device__ __forceinline__ T operator[](int64_t i) const {
    return VisitStored<T>(array, [i](auto* data) { return functors::Converted<T>(data[i]); });
  }

  __device__ __forceinline__ void Set(int64_t i, T value) const {
    VisitStored<T>(array, [i, value](auto* data) {
      data[i] = functors::Converted<std::remove_pointer_t<decltype(data)>>(value);
    });
  }

  constexpr explicit operator bool() const { return array.data != nullptr; }

  Array array;
};

template <class... Ts>
struct Types {
  // Returns visit(T{}) for the T in which `dtype` is computed.
  template <class Visitor>
  static auto Visit(OarlockDtype dtype, const Visitor& visit) {
    std::common_type_t<decltype(visit(Ts{}))...> result{};
    const bool visited =
        (((kComputedAs<Ts> & DtypesOf(dtype)) != 0 && (result = visit(Ts{}), true)) || ...);
    if (!visited)
      throw Failure(OARLOCK_FAILED, "a kernel meets a dtype that it was not compiled for");
    return result;
  }

  // Registers prepare(T{}) for all the dtypes that are computed as T. It must use Numbers.
  template <class Factory>
  static void Register(const std::string& op_type, const Factory& prepare, uint64_t abilities = 0) {
    (gpu::Register(op_type, kComputedAs<Ts>, prepare(Ts{}), abilities), ...);
  }

  // For T itself alone. The Plan widens narrower dtypes around it.
  template <class Factory>
  static void RegisterExact(const std::string& op_type, const Factory& prepare,
                            uint64_t abilities = 0) {
    (gpu::Register(op_type, DtypesOf(kDtypeOf<Ts>), prepare(Ts{}), abilities), ...);
  }
};

// A function template's instance for each type, for Types and VisitSize.
// NOLINTNEXTLINE(bugprone-macro-parentheses): a template's name cannot stand in them.
#define OARLOCK_FOR_TYPE(function, ...) \
  []<class Element>(Element) { return &function<Element __VA_OPT__(, ) __VA_ARGS__>; }

using FloatTypes = Types<float, double>;
using IntegerTypes = Types<int64_t, uint64_t>;
using RealTypes = Types<float, double, int64_t, uint64_t>;
using AllTypes = Types<float, double, int64_t, uint64_t, Complex64, Complex128>;

// Returns visit(T{}) for a T of the dtype's size, for kernels that only move elements.
template <class Visitor>
auto VisitSize(OarlockDtype dtype, const Visitor& visit) {
  switch (SizeOf(dtype)) {
    case 1:
      return visit(uint8_t{});
    case 2:
      return visit(uint16_t{});
    case 4:
      return visit(uint32_t{});
    case 8:
      return visit(uint64_t{});
    default:
      return visit(Complex128{});
  }
}

// Registers prepare(T{}) for each dtype, with a T of its size.
template <class Factory>
void RegisterBySize(const std::string& op_type, Factory /*prepare*/) {
  Register(op_type, kAnyType,
           [](Prepare& ctx) { return VisitSize(ctx.Input("X").dtype, Factory{})(ctx); });
}

}  // namespace oarlock::gpu
