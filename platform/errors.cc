#include "platform/errors.h"

namespace oarlock {

const char* Error::what() const noexcept { return message_.c_str(); }

void Error::Blame(std::string_view op_type, std::string_view origin) {
  if (blamed_) return;
  blamed_ = true;
  message_ = Join({"op '", op_type, "': ", message_});
  if (!origin.empty()) message_ += Join({"\n  The op was made at ", origin});
}

void Fail(ErrorKind kind, std::initializer_list<Piece> message) {
  throw Error(kind, Join(message));
}

}  // namespace oarlock
