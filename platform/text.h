#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace oarlock {

std::string ToString(double value);
std::string ToString(const std::vector<int64_t>& values);
std::string ToString(const std::vector<std::string>& values);

// A borrowed piece of a message: text, a number, or anything with a ToString. It is formatted only
// when joined, which keeps the many checks in ops cheap to compile and to pass.
class Piece {
 public:
  template <class T>
  Piece(const T& value) : value_(&value), append_(&Append<T>) {}
  Piece(const char* text) : value_(text), append_(&AppendLiteral) {}

  void AppendTo(std::string& out) const { append_(out, value_); }

 private:
  static void AppendLiteral(std::string& out, const void* text);

  template <class T>
  static void Append(std::string& out, const void* erased) {
    const T& value = *static_cast<const T*>(erased);
    if constexpr (std::is_convertible_v<T, std::string_view>) {
      out += value;
    } else if constexpr (std::is_integral_v<T>) {
      out += std::to_string(value);
    } else {
      out += ToString(value);
    }
  }

  const void* value_;
  void (*append_)(std::string&, const void*);
};

std::string Join(std::initializer_list<Piece> pieces);

// " Did you mean 'x'?" for the candidate with the least edit distance, or "" if there are none.
std::string SuggestNearest(std::string_view name, const std::vector<std::string>& candidates);

}  // namespace oarlock
