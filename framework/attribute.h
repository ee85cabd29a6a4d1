#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "framework/shape.h"

namespace oarlock {

using Floats = std::vector<double>;
using Strings = std::vector<std::string>;

struct BlockIndex {
  int64_t index = 0;
  bool operator==(const BlockIndex&) const = default;
};

// In the order of Attribute::Variant.
enum class AttrType : uint8_t { kBool, kInt, kFloat, kString, kInts, kFloats, kStrings, kBlock };

std::string ToString(AttrType type);

class Attribute {
 public:
  using Variant =
      std::variant<bool, int64_t, double, std::string, Ints, Floats, Strings, BlockIndex>;

  // Out of line, as are the copies: inlined, the variant's code dominates an op file's build time.
  Attribute(bool value);
  Attribute(int value);
  Attribute(int64_t value);
  Attribute(double value);
  Attribute(DataType value);
  Attribute(const char* value);
  Attribute(std::string value);
  Attribute(Ints value);
  Attribute(Floats value);
  Attribute(Strings value);
  Attribute(BlockIndex value);
  Attribute(const Attribute& other);
  Attribute(Attribute&& other) noexcept;
  Attribute& operator=(const Attribute& other);
  Attribute& operator=(Attribute&& other) noexcept;
  ~Attribute();

  AttrType type() const { return static_cast<AttrType>(value_.index()); }
  const Variant& variant() const { return value_; }

  // The same value as another type, where nothing is lost: an int as a float, say.
  std::optional<Attribute> As(AttrType wanted) const;

  // Floats are compared by their bits, so that -0.0 is not 0.0.
  bool operator==(const Attribute& other) const;

 private:
  Variant value_;
};

std::string ToString(const Attribute& attribute);

using Attributes = std::map<std::string, Attribute, std::less<>>;

}  // namespace oarlock
