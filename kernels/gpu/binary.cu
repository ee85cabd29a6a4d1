// The binary primitives, and prim.where.
#include "kernels/functors/binary.h"
#include "kernels/gpu/faults.cuh"
#include "kernels/gpu/launch.cuh"
#include "kernels/gpu/numbers.cuh"
#include "kernels/gpu/walk.h"

namespace oarlock::gpu {
namespace {

// Takes the inputs as they lie, and gives Out the order of one that has its shape.
template <class... Slots>
Walk<1 + sizeof...(Slots)> Broadcast(Prepare& ctx, Slots... slots) {
  const Meta out = ctx.Output("Out");
  Ints order = out.order;
  for (const Meta& input : {ctx.KeepOrder(slots)...}) {
    if (order == out.order && input.shape == out.shape) order = input.order;
  }
  ctx.SetOutputOrder("Out", order);
  return {out.shape, {Strides(out.shape, order), ctx.Input(slots).BroadcastStrides(out.shape)...}};
}

template <class T, class Functor>
__device__ auto Apply(FaultSite faults, T x, T y) -> decltype(Functor{}(x, y)) {
  if constexpr (std::is_integral_v<T>) {
    if (functors::DividesByZero(Functor{}, x, y)) {
      Report(faults, std::is_signed_v<T> ? Fault::kDivision : Fault::kUnsignedDivision,
             functors::Dividend(Functor{}, x));
      return 0;
    }
  }
  return Functor{}(x, y);
}

template <class T, class Functor>
Kernel PrepareBinary(Prepare& ctx) {
  const Walk<3> walk = Broadcast(ctx, "X", "Y");
  const FaultSite faults = ctx.Faults();
  return [walk, faults](const Run& run) {
    const Numbers<T> x{run.In("X")};
    const Numbers<T> y{run.In("Y")};
    const Numbers<decltype(Functor{}(T{}, T{}))> out{run.Out("Out")};
    const bool in_place = out.array.data == x.array.data || out.array.data == y.array.data;
    ForEach(run, walk.count(), [=] __device__(int64_t i) {
      if (in_place && HasFailed(faults)) return;
      const auto at = walk(i);
      out.Set(i, Apply<T, Functor>(faults, x[at[1]], y[at[2]]));
    });
  };
}

template <class T>
Kernel PrepareWhere(Prepare& ctx) {
  const Walk<4> walk = Broadcast(ctx, "X", "Y", "Condition");
  return [walk](const Run& run) {
    const T* x = run.In<T>("X");
    const T* y = run.In<T>("Y");
    const auto* condition = run.In<uint8_t>("Condition");
    T* out = run.Out<T>("Out");
    ForEach(run, walk.count(), [=] __device__(int64_t i) {
      const auto at = walk(i);
      out[i] = condition[at[3]] != 0 ? x[at[1]] : y[at[2]];
    });
  };
}

template <class Functor, class Set>
void RegisterBinary(const char* type) {
  Set::Register(type, OARLOCK_FOR_TYPE(PrepareBinary, Functor));
}

}  // namespace

OARLOCK_GPU_KERNELS() {
  RegisterBinary<functors::Add, AllTypes>("prim.add");
  RegisterBinary<functors::Sub, AllTypes>("prim.sub");
  RegisterBinary<functors::Mul, AllTypes>("prim.mul");
  RegisterBinary<functors::Div, AllTypes>("prim.div");
  RegisterBinary<functors::Equal, AllTypes>("prim.equal");
  RegisterBinary<functors::Max, RealTypes>("prim.max");
  RegisterBinary<functors::Min, RealTypes>("prim.min");
  RegisterBinary<functors::Less, RealTypes>("prim.less");
  RegisterBinary<functors::LessEqual, RealTypes>("prim.less_equal");
  RegisterBinary<functors::FloorDiv, RealTypes>("prim.floordiv");
  RegisterBinary<functors::Mod, RealTypes>("prim.mod");
  RegisterBinary<functors::Pow, RealTypes>("prim.pow");
  RegisterBinary<functors::Atan2, FloatTypes>("prim.atan2");
  RegisterBinary<functors::BitwiseAnd, IntegerTypes>("prim.bitwise_and");
  RegisterBinary<functors::BitwiseOr, IntegerTypes>("prim.bitwise_or");
  RegisterBinary<functors::BitwiseXor, IntegerTypes>("prim.bitwise_xor");
  RegisterBySize("prim.where", OARLOCK_FOR_TYPE(PrepareWhere));
}

}  // namespace oarlock::gpu
