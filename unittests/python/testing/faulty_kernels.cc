// test.cube, whose kernels commit the fault that an attribute names.
#include <atomic>
#include <cmath>

#include "kernels/cpu/types.h"
#include "operators/declare.h"

namespace oarlock::cpu {
namespace {

template <class T>
void Compute(const KernelContext& ctx, const std::string& fault, const T* x, const T* grad,
             T* out) {
  static std::atomic<int> runs = 0;
  const int64_t count = ctx.Input("X").numel();
  T* squares = ctx.Scratch<T>();
  if (fault == "zeroes its output first") std::fill_n(out, count, T{});
  for (int64_t i = 0; i < count; ++i) squares[i] = x[i] * x[i];
  for (int64_t i = 0; i < count - (fault == "skips the last element" ? 1 : 0); ++i) {
    const T value = grad != nullptr ? 3 * squares[i] * grad[i] : squares[i] * x[i];
    out[i] = fault == "adds to its output" ? out[i] + value : value;
  }
  if (fault == "writes past its output") out[count] = 0;
  if (fault == "writes before its output") out[-1] = 0;
  if (fault == "writes past its scratch") squares[count] = 0;
  if (fault == "reads past its input") out[0] += 0 * x[count];
  if (fault == "changes its input") const_cast<T*>(x)[3] = 0;
  if (fault == "varies in its last bit" && runs++ % 2 == 0) out[0] = std::nextafter(out[0], T{9});
}

template <class T>
Kernel Prepare(PrepareContext& ctx) {
  ctx.RequireScratch(ctx.Input("X").numel() * sizeof(T));
  return [](const KernelContext& run) {
    const T* grad = run.In<T>("Out@GRAD");
    Compute(run, run.String(grad != nullptr ? "backward" : "forward"), run.In<T>("X"), grad,
            run.Out<T>(grad != nullptr ? "X@GRAD" : "Out"));
  };
}

void InferCube(ShapeContext& ctx) {
  TensorMeta out = ctx.Input("X");
  if (ctx.String("forward") == "guesses an unknown batch" && out.shape[0] == kUnknown)
    out.shape[0] = 1;
  OARLOCK_CHECK(ctx.String("forward") != "refuses an unknown batch" || out.shape[0] >= 0,
                "X must have rows");
  ctx.Set("Out", out);
}

}  // namespace

OARLOCK_REGISTER() {
  Op("test.cube")
      .Input("X", kFloats)
      .Output("Out")
      .Attr("forward", "")
      .Attr("backward", "")
      .InferShape(InferCube)
      .InPlace("X", "Out")
      .GradientReads({"X"});
  FloatTypes::Register("test.cube", "faulty", OARLOCK_FOR_TYPE(Prepare));
  FloatTypes::Register("test.cube_grad", "faulty", OARLOCK_FOR_TYPE(Prepare));

  // x * x * x, with a gradient that is right but hides one factor from the second derivative.
  Op("test.frozen")
      .Input("X", kFloats, kNoGrad)
      .Output("Out")
      .InferShape(SameAs("X"))
      .Decompose({"prim.reshape"}, [](Builder& b) { b.Set("Out", b.In("X")); });
  Op("test.flat_cube")
      .Input("X", kFloats)
      .Output("Out")
      .InferShape(SameAs("X"))
      .Decompose({"prim.mul"}, [](Builder& b) { b.Set("Out", b.In("X") * b.In("X") * b.In("X")); })
      .Gradient([](Builder& b) {
        b.SetGrad("X", b.Grad("Out") * b.In("X") * Call("test.frozen", {b.In("X")}) * 3);
      });
}

}  // namespace oarlock::cpu
