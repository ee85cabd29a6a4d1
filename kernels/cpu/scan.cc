// prim.scan. Totals are kept in double precision, since their rounding errors add up.
#include <algorithm>
#include <array>

#include "framework/complex.h"
#include "kernels/cpu/types.h"
#include "kernels/functors/scan.h"
#include "platform/parallel.h"

namespace oarlock::cpu {
namespace {

// Neighbouring lines advance together, so that memory is read in order.
constexpr int64_t kStrip = 256;

template <class T>
using Total =
    std::conditional_t<std::is_integral_v<T>, uint64_t,
                       std::conditional_t<std::is_floating_point_v<T>, double, Complex128>>;

template <class T, class Combine>
void ScanWith(const KernelContext& ctx, const Combine& combine) {
  const AxisSplit split(ctx.Input("X").shape, ctx.Int("axis"));
  const bool reverse = ctx.Bool("reverse");
  const int64_t strips = (split.inner + kStrip - 1) / kStrip;
  const int64_t grain = GrainFor(split.size * std::min(split.inner, kStrip));
  const T* x = ctx.In<T>("X");
  T* out = ctx.Out<T>("Out");
  ParallelFor(split.outer * strips, grain, [&](int64_t begin, int64_t end) {
    std::array<Total<T>, kStrip> totals{};
    for (int64_t item = begin; item < end; ++item) {
      const int64_t column = item % strips * kStrip;
      const int64_t width = std::min(kStrip, split.inner - column);
      const int64_t first = item / strips * split.size * split.inner + column;
      for (int64_t i = 0; i < split.size; ++i) {
        const int64_t at = first + (reverse ? split.size - 1 - i : i) * split.inner;
        for (int64_t k = 0; k < width; ++k) {
          const auto next = static_cast<Total<T>>(x[at + k]);
          totals[k] = i == 0 ? next : combine(totals[k], next);
          out[at + k] = static_cast<T>(totals[k]);
        }
      }
    }
  });
}

template <class T>
void Scan(const KernelContext& ctx) {
  const std::string& mode = ctx.String("mode");
  if (mode == "sum") return ScanWith<T>(ctx, std::plus{});
  if (mode == "product") return ScanWith<T>(ctx, std::multiplies{});
  if constexpr (std::is_floating_point_v<T>) ScanWith<T>(ctx, functors::LogAddExp{});
}

}  // namespace

OARLOCK_REGISTER() {
  Types<float, double, int32_t, int64_t, uint64_t, Complex64, Complex128>::Register(
      "prim.scan", "loop", OARLOCK_FOR_TYPE(Scan));
}

}  // namespace oarlock::cpu
