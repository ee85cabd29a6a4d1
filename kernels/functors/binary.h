#pragma once

#include <cmath>
#include <type_traits>

#include "platform/errors.h"

// The scalar meaning of the binary primitives.
namespace oarlock::functors {

// Whether an integer division is a negation, which the processor traps on for the least value.
template <class T>
bool DividesByMinusOne(T x, T y) {
  OARLOCK_CHECK(y != 0, "cannot divide the integer ", x, " by 0");
  return std::is_signed_v<T> && y == static_cast<T>(-1);
}

inline constexpr auto kAdd = [](auto x, auto y) { return x + y; };
inline constexpr auto kSub = [](auto x, auto y) { return x - y; };
inline constexpr auto kMul = [](auto x, auto y) { return x * y; };

inline constexpr auto kDiv = []<class T>(T x, T y) {
  if constexpr (std::is_integral_v<T>) {
    if (DividesByMinusOne(x, y)) return T{} - x;
  }
  return x / y;
};

// The remainder of the division that rounds towards zero.
template <class T>
T Remainder(T x, T y) {
  if constexpr (std::is_integral_v<T>) {
    return DividesByMinusOne(x, y) ? T{} : x % y;
  } else {
    return std::fmod(x, y);
  }
}

template <class T>
bool RoundedUp(T remainder, T y) {
  return remainder != 0 && (remainder > 0) != (y > 0);
}

inline constexpr auto kMod = []<class T>(T x, T y) {
  const T remainder = Remainder(x, y);
  return RoundedUp(remainder, y) ? remainder + y : remainder;
};

inline constexpr auto kFloorDiv = []<class T>(T x, T y) {
  const T remainder = Remainder(x, y);
  const T excess = RoundedUp(remainder, y) ? 1 : 0;
  if constexpr (std::is_integral_v<T>) {
    return kDiv(x, y) - excess;
  } else {
    // floor(x / y) would disagree with the remainder wherever the quotient rounds up to a whole.
    return y == 0 ? x / y : std::round((x - remainder) / y) - excess;
  }
};

inline constexpr auto kPow = []<class T>(T x, T y) {
  if constexpr (std::is_integral_v<T>) {
    if constexpr (std::is_signed_v<T>) {
      if (y < 0) {
        x = kDiv(T{1}, x);
        y = 2 + (y & 1);
      }
    }
    T power = 1;
    for (; y != 0; y /= 2, x *= x) {
      if (y % 2 != 0) power *= x;
    }
    return power;
  } else {
    return std::pow(x, y);
  }
};

// x != x holds for NaN alone, and unlike std::isnan it serves integers too.
inline constexpr auto kMax = [](auto x, auto y) { return (x > y) | (x != x) ? x : y; };
inline constexpr auto kMin = [](auto x, auto y) { return (x < y) | (x != x) ? x : y; };

inline constexpr auto kAtan2 = [](auto x, auto y) { return std::atan2(x, y); };

inline constexpr auto kBitwiseAnd = []<class T>(T x, T y) -> T { return x & y; };
inline constexpr auto kBitwiseOr = []<class T>(T x, T y) -> T { return x | y; };
inline constexpr auto kBitwiseXor = []<class T>(T x, T y) -> T { return x ^ y; };

inline constexpr auto kEqual = [](auto x, auto y) { return x == y; };
inline constexpr auto kLess = [](auto x, auto y) { return x < y; };
inline constexpr auto kLessEqual = [](auto x, auto y) { return x <= y; };

}  // namespace oarlock::functors
