#pragma once

#include "framework/kernel.h"

namespace oarlock::cpu {

// The element types that a kernel is compiled for. The Plan widens narrower ones.
template <class... Ts>
struct Types {
  static constexpr DataTypes kSet{kDataTypeOf<Ts>...};

  // Returns visit(T{}) for the T of `dtype`.
  template <class Visitor>
  static auto Visit(DataType dtype, const Visitor& visit) {
    std::common_type_t<decltype(visit(Ts{}))...> result{};
    const bool found = ((dtype == kDataTypeOf<Ts> && (result = visit(Ts{}), true)) || ...);
    OARLOCK_CHECK_AS(kType, found, "expected a dtype among ", kSet, ", but got ", dtype);
    return result;
  }

  // Registers `kernel(T{})`, a plain kernel or a Prepare function, for each type.
  template <class Factory>
  static void Register(std::string_view op_type, std::string_view name, const Factory& kernel) {
    (RegisterKernel(op_type, kCpu, {kDataTypeOf<Ts>}, name, kernel(Ts{})), ...);
  }
};

// A function template's instance for each type, for Types::Register and Types::Visit.
// NOLINTNEXTLINE(bugprone-macro-parentheses): a template's name cannot stand in them.
#define OARLOCK_FOR_TYPE(function) []<class Element>(Element) { return &function<Element>; }

using FloatTypes = Types<float, double>;
using IntegerTypes = Types<int32_t, int64_t, uint64_t>;
using RealTypes = Types<float, double, int32_t, int64_t, uint64_t>;

struct SixteenBytes {
  uint64_t low;
  uint64_t high;
};

// Returns visit(T{}) for a T of the dtype's size, for kernels that only move elements.
template <class Visitor>
auto VisitSize(DataType dtype, const Visitor& visit) {
  switch (SizeOf(dtype)) {
    case 1:
      return visit(uint8_t{});
    case 2:
      return visit(uint16_t{});
    case 4:
      return visit(uint32_t{});
    case 8:
      return visit(uint64_t{});
    default:
      return visit(SixteenBytes{});
  }
}

}  // namespace oarlock::cpu
