#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "platform/allocator.h"

namespace oarlock {

inline constexpr std::string_view kCpu = "cpu";
inline constexpr std::string_view kMkldnn = "mkldnn";

// Where ops run. Any name makes a Place; only an available one can hold tensors and run kernels.
struct Place {
  std::string name{kCpu};
  int device = 0;

  bool operator==(const Place&) const = default;
};

std::string ToString(const Place& place);

// Memory that the host cannot read, and one stream on which all its work is done in order. The
// host may add offsets to its addresses. Wherever a Device* is null, it means the host.
class Device : public Allocator {
 public:
  enum class Direction : uint8_t { kToDevice, kToHost, kWithin };

  // A copy to or from the host has ended when this returns.
  virtual void Copy(void* to, const void* from, size_t bytes, Direction direction) = 0;
  // Waits for the stream, and throws if any of its work failed.
  virtual void Synchronize() = 0;
};

// Copies between any two of the host and the devices.
void CopyMemory(Device* to_device, void* to, Device* from_device, const void* from, size_t bytes);

// The devices must live for ever.
void RegisterPlace(const std::string& name, std::vector<Device*> devices);

std::vector<std::string> PlaceNames();
bool IsAvailable(const Place& place);

// Throws if the place is not available.
Device* DeviceOf(const Place& place);

}  // namespace oarlock
