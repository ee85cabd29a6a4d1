#pragma once

#include <limits>
#include <type_traits>

#include "kernels/functors/shared.h"

namespace oarlock::functors {

template <class T>
concept Complex = requires(T value) { value.imag(); };

// Each place has 16-bit floats of its own, and none is a built-in type.
template <class T>
concept Half = sizeof(T) == 2 && !std::is_integral_v<T>;

// The meaning of prim.cast.
template <class To, class From>
OARLOCK_SHARED To Converted(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (Half<From>) {
    return Converted<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From{};
  } else if constexpr (Complex<To> && Complex<From>) {
    using Part = typename To::value_type;
    return {static_cast<Part>(value.real()), static_cast<Part>(value.imag())};
  } else if constexpr (Complex<To>) {
    return {static_cast<typename To::value_type>(value), 0};
  } else if constexpr (Complex<From>) {
    return Converted<To>(value.real());
  } else if constexpr (Half<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return value == value ? static_cast<To>(value) : To{};
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace oarlock::functors
