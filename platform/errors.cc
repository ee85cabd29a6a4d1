#include "platform/errors.h"

#include <algorithm>

namespace oarlock {
namespace {

// One from a damaged file would cut `what()` short.
std::string WithoutNul(std::string text) {
  std::ranges::replace(text, '\0', '?');
  return text;
}

}  // namespace

const char* Error::what() const noexcept { return message_.c_str(); }

void Error::Blame(std::string_view op_type, std::string_view origin) {
  if (blamed_) return;
  blamed_ = true;
  message_ = Join({"op '", op_type, "': ", message_});
  if (!origin.empty()) message_ += Join({"\n  The op was made at ", origin});
}

void Fail(ErrorKind kind, std::initializer_list<Piece> message) {
  throw Error(kind, WithoutNul(Join(message)));
}

}  // namespace oarlock
