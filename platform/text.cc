#include "platform/text.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <numeric>
#include <utility>

namespace oarlock {
namespace {

size_t EditDistance(std::string_view a, std::string_view b) {
  const auto lower = [](char c) { return std::tolower(static_cast<unsigned char>(c)); };
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 0; i < a.size(); ++i) {
    size_t diagonal = std::exchange(row[0], i + 1);
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replace = diagonal + (lower(a[i]) == lower(b[j]) ? 0 : 1);
      diagonal = std::exchange(row[j + 1], std::min({replace, row[j] + 1, row[j + 1] + 1}));
    }
  }
  return row.back();
}

template <class T>
std::string Bracketed(const std::vector<T>& values) {
  std::string out = "[";
  for (size_t i = 0; i < values.size(); ++i) out += Join({i == 0 ? "" : ", ", values[i]});
  return out + "]";
}

}  // namespace

std::string ToString(double value) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

std::string ToString(const std::vector<int64_t>& values) { return Bracketed(values); }
std::string ToString(const std::vector<std::string>& values) { return Bracketed(values); }

void Piece::AppendLiteral(std::string& out, const void* text) {
  out += static_cast<const char*>(text);
}

std::string Join(std::initializer_list<Piece> pieces) {
  std::string out;
  for (const Piece& piece : pieces) piece.AppendTo(out);
  return out;
}

std::string SuggestNearest(std::string_view name, const std::vector<std::string>& candidates) {
  // A damaged file may have a name of megabytes, and each letter costs a pass over all others.
  name = name.substr(0, 64);
  const auto nearest = std::min_element(
      candidates.begin(), candidates.end(),
      [&](const auto& a, const auto& b) { return EditDistance(name, a) < EditDistance(name, b); });
  return nearest == candidates.end() ? "" : Join({" Did you mean '", *nearest, "'?"});
}

}  // namespace oarlock
