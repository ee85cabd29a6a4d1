// Conversions between dtypes, and constants, which are converted from their attributes.
#include "kernels/gpu/launch.cuh"
#include "kernels/gpu/numbers.cuh"

namespace oarlock::gpu {
namespace {

// A float is clamped to the range of the stored integer, so it must not pass through a wider one.
template <class To, class From>
__device__ void StoreConverted(Array to, int64_t i, From value) {
  VisitStored<To>(to, [i, value](auto* data) {
    data[i] = functors::Converted<std::remove_pointer_t<decltype(data)>>(value);
  });
}

template <class To, class From>
void Convert(const Run& run, Array to, Array from, int64_t count) {
  const Numbers<From> source{from};
  ForEach(run, count, [=] __device__(int64_t i) { StoreConverted<To>(to, i, source[i]); });
}

auto FindConversion(OarlockDtype to, OarlockDtype from) {
  return AllTypes::Visit(to, [from]<class To>(To) {
    return AllTypes::Visit(from, []<class From>(From) { return &Convert<To, From>; });
  });
}

Kernel PrepareCast(Prepare& ctx) {
  const Meta x = ctx.KeepOrder("X");
  ctx.SetOutputOrder("Out", x.order);
  return [convert = FindConversion(ctx.Output("Out").dtype, x.dtype),
          count = x.numel()](const Run& run) { convert(run, run.Out("Out"), run.In("X"), count); };
}

Kernel PrepareConstant(Prepare& ctx) {
  const Meta out = ctx.Output("Out");
  const Ints ints = ctx.IntList("ints");
  const std::vector<double> floats = ctx.FloatList("floats");
  const OarlockDtype given = ints.empty() ? OARLOCK_FLOAT64 : OARLOCK_INT64;
  const std::shared_ptr<const void> values =
      ctx.gpu().Keep(ints.empty() ? static_cast<const void*>(floats.data()) : ints.data(),
                     out.numel() * SizeOf(given));
  return [=, convert = FindConversion(out.dtype, given), count = out.numel()](const Run& run) {
    convert(run, run.Out("Out"), {const_cast<void*>(values.get()), given}, count);
  };
}

Kernel PrepareIota(Prepare& ctx) {
  return [count = ctx.Int("size")](const Run& run) {
    auto* out = run.Out<int64_t>("Out");
    ForEach(run, count, [=] __device__(int64_t i) { out[i] = i; });
  };
}

}  // namespace

OARLOCK_GPU_KERNELS() {
  Register("prim.cast", kAnyType, PrepareCast, OARLOCK_TAKES_ROWS);
  Register("prim.constant", kAnyType, PrepareConstant);
  Register("prim.iota", kAnyType, PrepareIota);
}

}  // namespace oarlock::gpu
