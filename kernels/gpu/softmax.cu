// softmax, log_softmax and their gradients.
#include "kernels/functors/binary.h"
#include "kernels/gpu/launch.cuh"
#include "kernels/gpu/numbers.cuh"

namespace oarlock::gpu {
namespace {

using functors::Add;
using functors::Max;

template <class T, bool kIsLog>
Kernel PrepareForward(Prepare& ctx) {
  const Lines lines = Lines::Along(ctx.Input("X").shape, ctx.Int("axis"));
  return [lines](const Run& run) {
    const Numbers<T> x{run.In("X")};
    const Numbers<T> out{run.Out("Out")};
    ForEachLine(run, lines, [=] __device__(const Team& team, int64_t line) {
      const int64_t first = lines.At(line, 0);
      const auto read = [&](int64_t k) { return x[first + k * lines.inner]; };
      const T most = team.Reduce(lines.size, functors::Identity<T>(Max{}), Max{}, read);
      const T sum =
          team.Reduce(lines.size, T{}, Add{}, [&](int64_t k) { return std::exp(read(k) - most); });
      const T norm = kIsLog ? std::log(sum) : 1 / sum;
      team.Each(lines.size, [&](int64_t k) {
        const T shifted = read(k) - most;
        out.Set(first + k * lines.inner, kIsLog ? shifted - norm : std::exp(shifted) * norm);
      });
    });
  };
}

template <class T, bool kIsLog>
Kernel PrepareBackward(Prepare& ctx) {
  const Lines lines = Lines::Along(ctx.Input("Out").shape, ctx.Int("axis"));
  return [lines](const Run& run) {
    const Numbers<T> out{run.In("Out")};
    const Numbers<T> grad{run.In("Out@GRAD")};
    const Numbers<T> result{run.Out("X@GRAD")};
    ForEachLine(run, lines, [=] __device__(const Team& team, int64_t line) {
      const int64_t first = lines.At(line, 0);
      const T sum = team.Reduce(lines.size, T{}, Add{}, [&](int64_t k) {
        const int64_t at = first + k * lines.inner;
        return kIsLog ? grad[at] : grad[at] * out[at];
      });
      team.Each(lines.size, [&](int64_t k) {
        const int64_t at = first + k * lines.inner;
        result.Set(at, kIsLog ? grad[at] - std::exp(out[at]) * sum : (grad[at] - sum) * out[at]);
      });
    });
  };
}

}  // namespace

OARLOCK_GPU_KERNELS() {
  FloatTypes::Register("softmax", OARLOCK_FOR_TYPE(PrepareForward, false));
  FloatTypes::Register("log_softmax", OARLOCK_FOR_TYPE(PrepareForward, true));
  FloatTypes::Register("softmax_grad", OARLOCK_FOR_TYPE(PrepareBackward, false));
  FloatTypes::Register("log_softmax_grad", OARLOCK_FOR_TYPE(PrepareBackward, true));
}

}  // namespace oarlock::gpu
