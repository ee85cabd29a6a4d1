// Runs the functors of functors/activation.inc: on vectors for float32, and on libm for float64.
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

#include "framework/complex.h"
#include "kernels/cpu/types.h"
#include "kernels/cpu/unary.h"
#include "kernels/functors/shared.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/activation.cc"
#include "kernels/cpu/for_each_target.h"
// Once for each target.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

#include "kernels/cpu/lanes.inc"
// These need Lanes.
#include "kernels/cpu/lane_functions.inc"
#include "kernels/functors/activation.inc"
// And this needs those.
#include "kernels/cpu/exact_gelu.inc"

template <class Functor, class T, bool kBackward>
void Activate(const Parameters& parameters, const std::byte* input, const std::byte* grad,
              std::byte* output, int64_t begin, int64_t end) {
  Functor functor{};
  static_assert(sizeof(Functor) <= sizeof(Parameters));
  if constexpr (!std::is_empty_v<Functor>)
    std::memcpy(&functor, parameters.data(), sizeof(Functor));
  for (int64_t i = begin; i < end; i += kWidth<T>) {
    const int64_t count = std::min(kWidth<T>, end - i);
    const Pack<T> value = Load(reinterpret_cast<const T*>(input) + i, count);
    T* to = reinterpret_cast<T*>(output) + i;
    if constexpr (kBackward) {
      Store(functor.Backward(Load(reinterpret_cast<const T*>(grad) + i, count), value), to, count);
    } else {
      Store(functor.Forward(value), to, count);
    }
  }
}

template <bool kBackward>
void ActivateGelu(const Parameters& parameters, const std::byte* input, const std::byte* grad,
                  std::byte* output, int64_t begin, int64_t end) {
  const bool is_approximate = parameters[0] != 0;
  (is_approximate
       ? Activate<GeluFunctor, float, kBackward>
       : Activate<ExactGelu, float, kBackward>)(parameters, input, grad, output, begin, end);
}

template <class T>
MapLoop LoopOf(std::string_view wanted, bool backward) {
  MapLoop loop = nullptr;
  ForEachActivation([&]<class Functor>(std::string_view type, Functor) {
    if (type == wanted)
      loop = backward ? &Activate<Functor, T, true> : &Activate<Functor, T, false>;
  });
  return loop;
}

MapLoop FloatLoopOf(std::string_view type, bool backward) {
  if (type == "gelu") return backward ? ActivateGelu<true> : ActivateGelu<false>;
  return LoopOf<float>(type, backward);
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::cpu {
namespace {

HWY_EXPORT(FloatLoopOf);

Kernel PrepareActivation(PrepareContext& ctx) {
  const UnarySlots slots(ctx.def());
  return PrepareMap(
      ctx, ActivationLoop(slots.forward_type, ctx.Input(slots.input).dtype, slots.is_gradient()));
}

constexpr auto kSame = [](auto x) { return x; };
constexpr auto kRelu = []<class T>(T x) { return std::max(x, T{}); };
constexpr auto kAbs = []<class T>(T x) {
  if constexpr (std::is_integral_v<T>) {
    return x > 0 ? x : T{} - x;
  } else {
    return std::abs(x);
  }
};

template <const auto& kFunction, class T>
void MapScalars(const Parameters& /*parameters*/, const std::byte* input, const std::byte* /*grad*/,
                std::byte* output, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) {
    reinterpret_cast<decltype(kFunction(T{}))*>(output)[i] =
        kFunction(reinterpret_cast<const T*>(input)[i]);
  }
}

template <const auto& kFunction, class Set>
void RegisterScalar(std::string_view type) {
  RegisterKernel(type, kCpu, Set::kSet, "loop", [](PrepareContext& ctx) {
    return PrepareMap(ctx, Set::Visit(ctx.Input("X").dtype,
                                      []<class T>(T) { return &MapScalars<kFunction, T>; }));
  });
}

}  // namespace

MapLoop ActivationLoop(std::string_view type, DataType dtype, bool backward) {
  return dtype == DataType::kFloat32 ? HWY_DYNAMIC_DISPATCH(FloatLoopOf)(type, backward)
                                     : HWY_STATIC_DISPATCH(LoopOf)<double>(type, backward);
}

OARLOCK_REGISTER() {
  Strings types;
  HWY_STATIC_DISPATCH(ForEachActivation)
  ([&](const char* type, auto /*functor*/) { types.emplace_back(type); });
  for (const std::string& forward : types) {
    for (const std::string& type : {forward, forward + "_grad"}) {
      RegisterKernel(type, kCpu, {DataType::kFloat32}, "vector", PrepareActivation);
      RegisterKernel(type, kCpu, {DataType::kFloat64}, "loop", PrepareActivation);
    }
  }
  for (const char* type : {"floor", "ceil", "trunc", "round", "prim.rint"})
    RegisterScalar<kSame, IntegerTypes>(type);
  RegisterScalar<kRelu, IntegerTypes>("relu");
  RegisterScalar<kAbs, Types<int32_t, int64_t, uint64_t, Complex64, Complex128>>("abs");
}

}  // namespace oarlock::cpu
#endif
