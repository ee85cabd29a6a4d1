#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

#include "platform/plugin.h"

// A pretend accelerator that is as strict as a real one. The host faults if it reads an address,
// and queued work is not done until someone waits for it.
namespace example {

extern const OarlockHost* host;

struct Failure : std::runtime_error {
  Failure(OarlockStatus code, const std::string& message)
      : std::runtime_error(message), status(code) {}
  OarlockStatus status;
};

// Turns an exception into a status and the text of last_error, since none may cross the table.
OarlockStatus Attempt(const std::function<void()>& work);

// An address is a host pointer with a bit set that no valid pointer has.
inline constexpr uintptr_t kDeviceBit = uintptr_t{1} << 55;

// Takes that bit off or puts it on. Only queued work may use the result.
template <class T>
T* Flip(const void* address) {
  return reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(address) ^
                              kDeviceBit);  // NOLINT(performance-no-int-to-ptr)
}

class Stream {
 public:
  static Stream& From(void* stream) { return *static_cast<Stream*>(stream); }

  void Queue(std::function<void()> work);
  // Does all the work, and then throws its first failure.
  void Wait();

 private:
  std::mutex mutex_;
  std::vector<std::function<void()>> queue_;
};

const std::vector<const OarlockKernel*>& Kernels();

}  // namespace example
