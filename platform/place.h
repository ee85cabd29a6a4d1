#pragma once

#include <string>
#include <string_view>

namespace oarlock {

class Allocator;

inline constexpr std::string_view kCpu = "cpu";
inline constexpr std::string_view kMkldnn = "mkldnn";

// Where ops run. Any name makes a Place; only a registered one can hold tensors and run kernels.
struct Place {
  std::string name{kCpu};
  int device = 0;

  bool operator==(const Place&) const = default;
};

std::string ToString(const Place& place);

// Adds a place whose memory the host can read, so that any op it lacks can fall back to the CPU.
void RegisterPlace(const std::string& name, Allocator& allocator);

bool IsAvailable(const Place& place);

// Throws if the place is not available.
Allocator& AllocatorFor(const Place& place);

}  // namespace oarlock
