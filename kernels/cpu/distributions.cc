// Draws that reject, or that must check their parameters. Each element or row has its own stream.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "kernels/cpu/types.h"
#include "platform/parallel.h"
#include "platform/random.h"

namespace oarlock::cpu {
namespace {

// A generator for the standard library's distributions.
struct Stream {
  using result_type = uint64_t;
  static constexpr uint64_t min() { return 0; }
  static constexpr uint64_t max() { return UINT64_MAX; }
  uint64_t operator()() { return RandomBits(key, counter++); }
  // In (0, 1).
  double Uniform() { return (static_cast<double>((*this)() >> 12) + 0.5) * 0x1p-52; }

  uint64_t key;
  uint64_t counter = 0;
};

void ForEachStream(const KernelContext& ctx, int64_t count, int64_t draws,
                   FunctionRef<void(int64_t, Stream&)> body) {
  const uint64_t key = ctx.Int("seed") != 0 ? RandomBits(ctx.Int("seed"), 0) : ctx.random_key();
  ParallelFor(count, GrainFor(32 * draws), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      Stream stream{RandomBits(key, i)};
      body(i, stream);
    }
  });
}

double DrawPoisson(double rate, Stream& stream) {
  OARLOCK_CHECK(!(rate < 0), "input X must not be negative, but holds ", rate);
  if (rate == 0 || !std::isfinite(rate)) return rate;
  // The library's sampler loses precision here, where the normal limit is as good.
  if (rate > 1e9) return std::round(std::normal_distribution(rate, std::sqrt(rate))(stream));
  return static_cast<double>(std::poisson_distribution<int64_t>(rate)(stream));
}

template <class T>
void Poisson(const KernelContext& ctx) {
  const T* x = ctx.In<T>("X");
  T* out = ctx.Out<T>("Out");
  ForEachStream(ctx, ctx.Input("X").numel(), 1, [=](int64_t i, Stream& stream) {
    out[i] = static_cast<T>(DrawPoisson(x[i], stream));
  });
}

// Gamma draws are kept as logarithms, since those of a small concentration underflow.
template <class T>
void Dirichlet(const KernelContext& ctx) {
  const AxisSplit split(ctx.Input("Alpha").shape, -1);
  ForEachStream(ctx, split.outer, split.size, [&](int64_t row, Stream& stream) {
    Floats shares;
    for (const double alpha : std::span(ctx.In<T>("Alpha") + row * split.size, split.size)) {
      OARLOCK_CHECK(alpha > 0 && std::isfinite(alpha),
                    "input Alpha must be positive and finite, but holds ", alpha);
      const double boosted = std::gamma_distribution(alpha + 1)(stream);
      shares.push_back(std::log(boosted) + std::log(stream.Uniform()) / alpha);
    }
    const double most = *std::max_element(shares.begin(), shares.end());
    for (double& share : shares) share = std::exp(share - most);
    const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
    std::transform(shares.begin(), shares.end(), ctx.Out<T>("Out") + row * split.size,
                   [=](double share) { return static_cast<T>(share / total); });
  });
}

template <class T>
void Multinomial(const KernelContext& ctx) {
  const AxisSplit split(ctx.Input("X").shape, -1);
  const int64_t count = ctx.Int("num_samples");
  const bool replaces = ctx.Bool("replacement");
  ForEachStream(ctx, split.outer, split.size + count, [&](int64_t row, Stream& stream) {
    const std::span weights(ctx.In<T>("X") + row * split.size, split.size);
    int64_t* out = ctx.Out<int64_t>("Out") + row * count;
    Ints possible;
    Floats keys(split.size);
    for (int64_t i = 0; i < split.size; ++i) {
      OARLOCK_CHECK(weights[i] >= 0 && std::isfinite(weights[i]),
                    "input X must be finite and not negative, but holds ", weights[i]);
      if (weights[i] > 0) possible.push_back(i);
    }
    OARLOCK_CHECK(std::ssize(possible) >= (replaces ? 1 : count), "each row of X must have ",
                  replaces ? 1 : count, " or more positive weights, but one has ", possible.size());
    if (replaces) {
      std::discrete_distribution<int64_t> draw(weights.begin(), weights.end());
      std::generate_n(out, count, [&] { return draw(stream); });
      return;
    }
    // Categories arrive after exponential times, at the rates of their weights.
    for (const int64_t i : possible)
      keys[i] = std::log(-std::log(stream.Uniform())) - std::log(weights[i]);
    std::partial_sort_copy(possible.begin(), possible.end(), out, out + count,
                           [&](int64_t a, int64_t b) { return keys[a] < keys[b]; });
  });
}

}  // namespace

OARLOCK_REGISTER() {
  FloatTypes::Register("poisson", "loop", OARLOCK_FOR_TYPE(Poisson));
  FloatTypes::Register("dirichlet", "loop", OARLOCK_FOR_TYPE(Dirichlet));
  FloatTypes::Register("multinomial", "loop", OARLOCK_FOR_TYPE(Multinomial));
}

}  // namespace oarlock::cpu
