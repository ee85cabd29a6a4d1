#pragma once

#include <exception>
#include <string>

#include "platform/text.h"

namespace oarlock {

// Each kind reaches Python as a subclass of the built-in exception named beside it.
enum class ErrorKind : uint8_t {
  kValue,          // ValueError
  kType,           // TypeError
  kIndex,          // IndexError
  kState,          // RuntimeError
  kUnimplemented,  // NotImplementedError
  kMemory,         // MemoryError
  kKernelFault,    // AssertionError
};

class Error : public std::exception {
 public:
  Error(ErrorKind kind, std::string message) : kind_(kind), message_(std::move(message)) {}

  ErrorKind kind() const { return kind_; }
  const char* what() const noexcept override;

  // Names the op at fault and the user's line that made it. The innermost op to do so wins.
  void Blame(std::string_view op_type, std::string_view origin);

 private:
  ErrorKind kind_;
  std::string message_;
  bool blamed_ = false;
};

[[noreturn]] void Fail(ErrorKind kind, std::initializer_list<Piece> message);

#define OARLOCK_CHECK_AS(kind, condition, ...) \
  (static_cast<bool>(condition) ? void()       \
                                : ::oarlock::Fail(::oarlock::ErrorKind::kind, {__VA_ARGS__}))

// The message says what was expected and what came. The runtime adds the op's name.
#define OARLOCK_CHECK(condition, ...) OARLOCK_CHECK_AS(kValue, condition, __VA_ARGS__)

}  // namespace oarlock
