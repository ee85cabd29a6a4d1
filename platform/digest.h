#pragma once

#include <string_view>

#include "platform/random.h"

namespace oarlock {

// A running hash that is the same on every machine. It finds accidents, not forgeries.
class Digest {
 public:
  void Add(uint64_t word) { value_ = RandomBits(value_, word); }
  void Add(std::string_view text) {
    Add(text.size());
    for (const char letter : text) Add(static_cast<uint8_t>(letter));
  }

  uint64_t value() const { return value_; }

 private:
  uint64_t value_ = 0;
};

}  // namespace oarlock
