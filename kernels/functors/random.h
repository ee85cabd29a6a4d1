#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>

#include "kernels/functors/shared.h"
#include "platform/random.h"

// The elements of prim.random. Each depends on the key and on its index alone.
namespace oarlock::functors {

// In [0, 1).
OARLOCK_SHARED double Uniform(uint64_t key, uint64_t counter) {
  return static_cast<double>(static_cast<int64_t>(RandomBits(key, counter) >> 11)) * 0x1p-53;
}

// By Box and Muller's method.
OARLOCK_SHARED double Normal(uint64_t key, uint64_t counter) {
  const double radius = std::sqrt(-2 * std::log(1 - Uniform(key, 2 * counter)));
  return radius * std::cos(2 * std::numbers::pi * Uniform(key, 2 * counter + 1));
}

OARLOCK_SHARED double TruncatedNormal(uint64_t key, uint64_t counter) {
  for (uint64_t attempt = 0;; ++attempt) {
    const double value = Normal(RandomBits(key, counter), attempt);
    if (std::abs(value) <= 2) return value;
  }
}

struct UniformDraw {
  OARLOCK_SHARED double operator()(uint64_t key, uint64_t i) const {
    const double value = a + (b - a) * Uniform(key, i);
    return most < value ? most : value;
  }

  double a;
  double b;
  double most;
};

struct NormalDraw {
  OARLOCK_SHARED double operator()(uint64_t key, uint64_t i) const {
    return mean + deviation * (is_truncated ? TruncatedNormal(key, i) : Normal(key, i));
  }

  double mean;
  double deviation;
  bool is_truncated;
};

// Two neighbours share one draw of 64 bits.
struct KeepDraw {
  OARLOCK_SHARED bool operator()(uint64_t key, uint64_t i) const {
    return (RandomBits(key, i / 2) >> (i % 2 * 32) & 0xFFFFFFFF) >= least_kept;
  }

  uint64_t least_kept;  // Up to 2^32, which keeps none.
};

// Returns visit(draw) for the op's attributes and the element type T.
template <class T, class Visitor>
auto VisitDraw(std::string_view distribution, double a, double b, const Visitor& visit) {
  if constexpr (std::is_same_v<T, bool>) {
    return visit(
        KeepDraw{static_cast<uint64_t>(std::ceil(std::fmin(std::fmax(a, 0), 1) * 0x1p32))});
  } else {
    if (distribution != "uniform") return visit(NormalDraw{a, b, distribution != "normal"});
    // Rounding must not reach the open end.
    return visit(UniformDraw{a, b, std::nextafter(static_cast<T>(b), static_cast<T>(a))});
  }
}

}  // namespace oarlock::functors
