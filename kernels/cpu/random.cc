// prim.random. Element i depends on the key and on i alone.
#include "platform/random.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "kernels/cpu/types.h"
#include "platform/parallel.h"

namespace oarlock::cpu {
namespace {

// In [0, 1).
double Uniform(uint64_t key, uint64_t counter) {
  return static_cast<double>(static_cast<int64_t>(RandomBits(key, counter) >> 11)) * 0x1p-53;
}

// By Box and Muller's method.
double Normal(uint64_t key, uint64_t counter) {
  const double radius = std::sqrt(-2 * std::log(1 - Uniform(key, 2 * counter)));
  return radius * std::cos(2 * std::numbers::pi * Uniform(key, 2 * counter + 1));
}

double TruncatedNormal(uint64_t key, uint64_t counter) {
  for (uint64_t attempt = 0;; ++attempt) {
    const double value = Normal(RandomBits(key, counter), attempt);
    if (std::abs(value) <= 2) return value;
  }
}

template <class T, class Draw>
void Fill(const KernelContext& ctx, const Draw& draw) {
  uint64_t key = ctx.Bool("seeded") ? RandomBits(ctx.Int("seed"), 0) : ctx.random_key();
  if (ctx.Has("Seed")) key = RandomBits(ctx.InputTensor("Seed").ToInts()[0], 0);
  T* out = ctx.Out<T>("Out");
  ParallelFor(ctx.Output("Out").numel(), kGrain / 4, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) out[i] = static_cast<T>(draw(key, i));
  });
}

template <class T>
void DrawNumbers(const KernelContext& ctx) {
  const std::string& distribution = ctx.String("distribution");
  const double a = ctx.Float("a");
  const double b = ctx.Float("b");
  if (distribution == "uniform") {
    // Rounding must not reach the open end.
    const double most = std::nextafter(static_cast<T>(b), static_cast<T>(a));
    return Fill<T>(ctx, [=](uint64_t key, uint64_t i) {
      return std::min(a + (b - a) * Uniform(key, i), most);
    });
  }
  const auto standard = distribution == "normal" ? Normal : TruncatedNormal;
  Fill<T>(ctx, [=](uint64_t key, uint64_t i) { return a + b * standard(key, i); });
}

void Draw(const KernelContext& ctx) {
  const DataType dtype = ctx.Output("Out").dtype;
  if (dtype != DataType::kBool) return FloatTypes::Visit(dtype, OARLOCK_FOR_TYPE(DrawNumbers))(ctx);
  Fill<bool>(ctx, [chance = ctx.Float("a")](uint64_t key, uint64_t i) {
    return Uniform(key, i) >= chance;
  });
}

}  // namespace

OARLOCK_REGISTER() { RegisterKernel("prim.random", kCpu, kReals | kBools, "splitmix", Draw); }

}  // namespace oarlock::cpu
