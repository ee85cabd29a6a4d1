#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string_view>

#include "kernels/functors/shared.h"

namespace oarlock::functors {

// Every pool type is `weight` times the sum of some rows of a sequence.
struct Selection {
  int64_t begin;
  int64_t end;
  double weight = 1;
};

enum class PoolType : uint8_t { kAverage, kSum, kSqrt, kMax, kFirst, kLast };

inline PoolType PoolTypeNamed(std::string_view name) {
  constexpr std::string_view kNames[] = {"AVERAGE", "SUM", "SQRT", "MAX", "FIRST", "LAST"};
  return static_cast<PoolType>(std::find(std::begin(kNames), std::end(kNames), name) - kNames);
}

// Of the rows [begin, end) of one column, whose elements are `width` apart.
template <class T>
OARLOCK_SHARED Selection Select(PoolType type, const T* column, int64_t width, int64_t begin,
                                int64_t end) {
  const auto length = static_cast<double>(end - begin);
  if (begin == end || type == PoolType::kSum) return {begin, end};
  if (type == PoolType::kAverage) return {begin, end, 1 / length};
  if (type == PoolType::kSqrt) return {begin, end, 1 / std::sqrt(length)};
  int64_t chosen = type == PoolType::kLast ? end - 1 : begin;
  for (int64_t row = begin; type == PoolType::kMax && row < end; ++row) {
    const T most = column[chosen * width];
    if (most == most && !(column[row * width] <= most)) chosen = row;
  }
  return {chosen, chosen + 1};
}

// The steps to a radian in column k of a position encoding's `half` sines.
OARLOCK_SHARED double EncodingPeriod(int64_t k, int64_t half) {
  return std::pow(10000.0, half == 1 ? 1 : static_cast<double>(k) / static_cast<double>(half - 1));
}

}  // namespace oarlock::functors
