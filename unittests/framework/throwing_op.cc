// An op as a user would build it. unittests/python/package compiles this file again, against the
// system's own C++ library.
#include <stdexcept>

#include "framework/kernel.h"
#include "platform/parallel.h"

namespace oarlock {

OARLOCK_REGISTER() {
  Op("test.throw")
      .Input("X")
      .Output("Out")
      .Attr("standard", false)
      .InferShape([](ShapeContext& ctx) { ctx.Set("Out", ctx.Input("X")); });
  RegisterKernel(
      "test.throw", kCpu, kAnyType, "throws", +[](const KernelContext& ctx) {
        ParallelFor(2, 1, [&](int64_t /*begin*/, int64_t end) {
          if (end < 2) return;
          if (ctx.Bool("standard")) throw std::out_of_range("a standard exception");
          Fail(ErrorKind::kIndex, {"cannot take ", ctx.Input("X")});
        });
      });
}

}  // namespace oarlock
