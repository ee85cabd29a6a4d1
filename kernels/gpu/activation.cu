// The functors of functors/activation.inc, and the few that also take integers or complex numbers.
#include <array>
#include <cstring>

#include "kernels/gpu/faults.cuh"
#include "kernels/gpu/launch.cuh"
#include "kernels/gpu/numbers.cuh"
#include "kernels/gpu/real.cuh"

namespace oarlock::gpu {
namespace {

#include "kernels/functors/activation.inc"

template <class Functor>
Functor FunctorFrom(const Prepare& ctx) {
  std::array<double, 4> attrs{};
  for (int64_t i = 0; const char* name = ctx.AttrName(i); ++i) attrs.at(i) = ctx.Float(name);
  Functor functor{};
  static_assert(sizeof functor <= sizeof attrs);
  if constexpr (!std::is_empty_v<Functor>) std::memcpy(&functor, attrs.data(), sizeof functor);
  return functor;
}

// Out[i] = map(X[i]), with X in any order.
template <class T, class Result, class Map>
Kernel Mapping(Prepare& ctx, Map map) {
  const Meta input = ctx.KeepOrder("X");
  ctx.SetOutputOrder("Out", input.order);
  const FaultSite faults = ctx.Faults();
  return [map, faults, count = input.numel()](const Run& run) {
    const Numbers<T> x{run.In("X")};
    const Numbers<Result> out{run.Out("Out")};
    ForEach(run, count, [=] __device__(int64_t i) {
      if (out.array.data != x.array.data || !HasFailed(faults)) out.Set(i, map(x[i]));
    });
  };
}

template <class T, class Functor>
struct ForwardOf {
  __device__ T operator()(T x) const { return functor.Forward(Real<T>::Of(x)).value; }

  Functor functor;
};

template <class T, class Functor>
Kernel PrepareForward(Prepare& ctx) {
  return Mapping<T, T>(ctx, ForwardOf<T, Functor>{FunctorFrom<Functor>(ctx)});
}

template <class T, class Functor>
Kernel PrepareBackward(Prepare& ctx) {
  const std::string slot = ctx.InputSlot(0);
  const Meta input = ctx.KeepOrder(slot.c_str());
  ctx.RequireOrder("Out@GRAD", input.order);
  ctx.SetOutputOrder("X@GRAD", input.order);
  const auto functor = FunctorFrom<Functor>(ctx);
  return [slot, functor, count = input.numel()](const Run& run) {
    const Numbers<T> read{run.In(slot.c_str())};
    const Numbers<T> grad{run.In("Out@GRAD")};
    const Numbers<T> result{run.Out("X@GRAD")};
    ForEach(run, count, [=] __device__(int64_t i) {
      result.Set(i, functor.Backward(Real<T>::Of(grad[i]), Real<T>::Of(read[i])).value);
    });
  };
}

struct Same {
  template <class T>
  __device__ T operator()(T x) const {
    return x;
  }
};

struct IntegerRelu {
  template <class T>
  __device__ T operator()(T x) const {
    return x > 0 ? x : 0;
  }
};

struct Magnitude {
  template <class T>
  __device__ auto operator()(T x) const {
    if constexpr (std::is_integral_v<T>) {
      return x > 0 ? x : static_cast<T>(0 - static_cast<uint64_t>(x));
    } else {
      return std::hypot(x.real(), x.imag());
    }
  }
};

template <class T, class Map>
Kernel PrepareMap(Prepare& ctx) {
  return Mapping<T, T>(ctx, Map{});
}

template <class T>
Kernel PrepareModulus(Prepare& ctx) {
  return Mapping<T, typename T::value_type>(ctx, Magnitude{});
}

}  // namespace

OARLOCK_GPU_KERNELS() {
  ForEachActivation([]<class Functor>(const std::string& type, Functor) {
    FloatTypes::Register(type, OARLOCK_FOR_TYPE(PrepareForward, Functor));
    FloatTypes::Register(type + "_grad", OARLOCK_FOR_TYPE(PrepareBackward, Functor));
  });
  IntegerTypes::Register("relu", OARLOCK_FOR_TYPE(PrepareMap, IntegerRelu));
  IntegerTypes::Register("abs", OARLOCK_FOR_TYPE(PrepareMap, Magnitude));
  Types<Complex64, Complex128>::Register("abs", OARLOCK_FOR_TYPE(PrepareModulus));
  for (const char* type : {"floor", "ceil", "trunc", "round", "prim.rint"})
    IntegerTypes::Register(type, OARLOCK_FOR_TYPE(PrepareMap, Same));
}

}  // namespace oarlock::gpu
