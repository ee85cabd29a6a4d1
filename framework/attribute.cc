#include "framework/attribute.h"

#include <algorithm>
#include <array>
#include <bit>

#include "platform/text.h"

namespace oarlock {
namespace {

bool SameBits(double a, double b) {
  return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b);
}

struct Printer {
  std::string operator()(bool value) const { return value ? "True" : "False"; }
  std::string operator()(const std::string& value) const { return "'" + value + "'"; }
  std::string operator()(BlockIndex block) const { return Join({"block ", block.index}); }
  std::string operator()(const Floats& values) const {
    Strings texts;
    for (const double value : values) texts.push_back(ToString(value));
    return ToString(texts);
  }
  template <class T>
  std::string operator()(const T& value) const {
    return Join({value});
  }
};

}  // namespace

std::string ToString(AttrType type) {
  constexpr std::array kNames{"bool",  "int",     "float",    "string",
                              "int[]", "float[]", "string[]", "block"};
  return kNames.at(static_cast<size_t>(type));
}

Attribute::Attribute(bool value) : value_(value) {}
Attribute::Attribute(int value) : value_(int64_t{value}) {}
Attribute::Attribute(int64_t value) : value_(value) {}
Attribute::Attribute(double value) : value_(value) {}
Attribute::Attribute(DataType value) : value_(static_cast<int64_t>(value)) {}
Attribute::Attribute(const char* value) : value_(std::string(value)) {}
Attribute::Attribute(std::string value) : value_(std::move(value)) {}
Attribute::Attribute(Ints value) : value_(std::move(value)) {}
Attribute::Attribute(Floats value) : value_(std::move(value)) {}
Attribute::Attribute(Strings value) : value_(std::move(value)) {}
Attribute::Attribute(BlockIndex value) : value_(value) {}
Attribute::Attribute(const Attribute& other) = default;
Attribute::Attribute(Attribute&& other) noexcept = default;
Attribute& Attribute::operator=(const Attribute& other) = default;
Attribute& Attribute::operator=(Attribute&& other) noexcept = default;
Attribute::~Attribute() = default;

std::optional<Attribute> Attribute::As(AttrType wanted) const {
  if (wanted == type()) return *this;
  if (const auto* flag = std::get_if<bool>(&value_); flag && wanted == AttrType::kFloat) {
    return Attribute(*flag ? 1.0 : 0.0);
  }
  if (const auto* number = std::get_if<int64_t>(&value_)) {
    if (wanted == AttrType::kFloat) return Attribute(static_cast<double>(*number));
    if (wanted == AttrType::kBool && (*number == 0 || *number == 1)) return Attribute(*number == 1);
  }
  if (const auto* numbers = std::get_if<Ints>(&value_)) {
    if (wanted == AttrType::kFloats) return Attribute(Floats(numbers->begin(), numbers->end()));
    if (wanted == AttrType::kStrings && numbers->empty()) return Attribute(Strings{});
  }
  return std::nullopt;
}

bool Attribute::operator==(const Attribute& other) const {
  if (type() != other.type()) return false;
  if (const auto* number = std::get_if<double>(&value_)) {
    return SameBits(*number, std::get<double>(other.value_));
  }
  if (const auto* numbers = std::get_if<Floats>(&value_)) {
    const auto& others = std::get<Floats>(other.value_);
    return std::equal(numbers->begin(), numbers->end(), others.begin(), others.end(), SameBits);
  }
  return value_ == other.value_;
}

std::string ToString(const Attribute& attribute) {
  return std::visit(Printer{}, attribute.variant());
}

}  // namespace oarlock
