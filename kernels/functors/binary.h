#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "kernels/functors/shared.h"

// The scalar meaning of the binary primitives.
namespace oarlock::functors {

// Whether an integer division is a negation, which the processor traps on for the least value.
template <class T>
OARLOCK_SHARED bool IsMinusOne(T y) {
  return std::is_signed_v<T> && y == static_cast<T>(-1);
}

// Declares the functor `name`, whose body follows, and its instance k<name>.
#define OARLOCK_BINARY(name, Result)                  \
  struct name {                                       \
    template <class T>                                \
    OARLOCK_SHARED Result operator()(T x, T y) const; \
  };                                                  \
  inline constexpr name k##name{};                    \
  template <class T>                                  \
  OARLOCK_SHARED Result name::operator()(T x, T y) const

OARLOCK_BINARY(Add, T) { return x + y; }
OARLOCK_BINARY(Sub, T) { return x - y; }
OARLOCK_BINARY(Mul, T) { return x * y; }

OARLOCK_BINARY(Div, T) {
  if constexpr (std::is_integral_v<T>) {
    if (IsMinusOne(y)) return T{} - x;
  }
  return x / y;
}

// The remainder of the division that rounds towards zero.
template <class T>
OARLOCK_SHARED T Remainder(T x, T y) {
  if constexpr (std::is_integral_v<T>) {
    return IsMinusOne(y) ? T{} : x % y;
  } else {
    return std::fmod(x, y);
  }
}

template <class T>
OARLOCK_SHARED bool RoundedUp(T remainder, T y) {
  return remainder != 0 && (remainder > 0) != (y > 0);
}

OARLOCK_BINARY(Mod, T) {
  const T remainder = Remainder(x, y);
  return RoundedUp(remainder, y) ? remainder + y : remainder;
}

OARLOCK_BINARY(FloorDiv, T) {
  const T remainder = Remainder(x, y);
  const T excess = RoundedUp(remainder, y) ? 1 : 0;
  if constexpr (std::is_integral_v<T>) {
    return Div{}(x, y) - excess;
  } else {
    // floor(x / y) would disagree with the remainder wherever the quotient rounds up to a whole.
    return y == 0 ? x / y : std::round((x - remainder) / y) - excess;
  }
}

OARLOCK_BINARY(Pow, T) {
  if constexpr (std::is_integral_v<T>) {
    if constexpr (std::is_signed_v<T>) {
      if (y < 0) {
        x = Div{}(T{1}, x);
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
}

OARLOCK_BINARY(Atan2, T) { return std::atan2(x, y); }

OARLOCK_BINARY(BitwiseAnd, T) { return x & y; }
OARLOCK_BINARY(BitwiseOr, T) { return x | y; }
OARLOCK_BINARY(BitwiseXor, T) { return x ^ y; }

// x != x holds for NaN alone, and unlike std::isnan it serves integers too.
OARLOCK_BINARY(Max, T) { return (x > y) | (x != x) ? x : y; }
OARLOCK_BINARY(Min, T) { return (x < y) | (x != x) ? x : y; }

OARLOCK_BINARY(Equal, bool) { return x == y; }
OARLOCK_BINARY(Less, bool) { return x < y; }
OARLOCK_BINARY(LessEqual, bool) { return x <= y; }

#undef OARLOCK_BINARY

template <class Functor, class... Others>
inline constexpr bool kIsAmong = (std::is_same_v<Functor, Others> || ...);

// Whether the functor would divide an integer by 0, which its caller must report instead.
template <class Functor, class T>
OARLOCK_SHARED bool DividesByZero(Functor /*functor*/, [[maybe_unused]] T x, [[maybe_unused]] T y) {
  if constexpr (std::is_integral_v<T> && kIsAmong<Functor, Div, Mod, FloorDiv>) {
    return y == 0;
  } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T> && kIsAmong<Functor, Pow>) {
    return x == 0 && y < 0;
  } else {
    return false;
  }
}

// The integer that is then divided.
template <class Functor, class T>
OARLOCK_SHARED T Dividend(Functor /*functor*/, T x) {
  return kIsAmong<Functor, Pow> ? T{1} : x;
}

// The result of reducing no elements.
template <class T, class Functor>
OARLOCK_SHARED T Identity(Functor /*functor*/) {
  using Limits = std::numeric_limits<T>;
  if constexpr (kIsAmong<Functor, Max> && Limits::has_infinity) {
    return -Limits::infinity();
  } else if constexpr (kIsAmong<Functor, Max>) {
    return Limits::min();
  } else if constexpr (kIsAmong<Functor, Min>) {
    return Limits::has_infinity ? Limits::infinity() : Limits::max();
  } else {
    return T(kIsAmong<Functor, Mul> ? 1 : 0);
  }
}

}  // namespace oarlock::functors
