#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "platform/allocator.h"
#include "platform/function_ref.h"

namespace oarlock {

inline constexpr std::string_view kCpu = "cpu";
inline constexpr std::string_view kMkldnn = "mkldnn";
inline constexpr std::string_view kGpu = "gpu";

// Where ops run. Any name makes a Place; only an available one can hold tensors and run kernels.
struct Place {
  std::string name{kCpu};
  int device = 0;

  bool operator==(const Place&) const = default;
};

std::string ToString(const Place& place);

// Work that a device can queue again at one stroke, such as a CUDA graph.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual void Replay() const = 0;
};

// Memory that the host cannot read, and one stream on which all its work is done in order. The
// host may add offsets to its addresses. Wherever a Device* is null, it means the host.
class Device : public Allocator {
 public:
  enum class Direction : uint8_t { kToDevice, kToHost, kWithin };

  struct Traits {
    bool copies_to_any_layout = false;
    bool is_sketch = false;
    int dlpack_type = 0;  // 0 if no other library can use its memory.
  };

  const Place& place() const { return place_; }
  const Traits& traits() const { return traits_; }

  // The host's side of a copy is free for other use when this returns.
  virtual void Copy(void* to, const void* from, size_t bytes, Direction direction) = 0;
  // Waits for the stream, and throws if any of its work failed.
  virtual void Synchronize() = 0;
  // The stream as its plug-in knows it.
  virtual void* stream() { return nullptr; }
  // Keeps what `work` queues, instead of doing it. Null if the device cannot.
  virtual std::unique_ptr<Recording> Record(FunctionRef<void()> /*work*/) { return nullptr; }

 protected:
  Place place_;
  Traits traits_;
};

// Copies between any two of the host and the devices.
void CopyMemory(Device* to_device, void* to, Device* from_device, const void* from, size_t bytes);

// The devices must live for ever.
void RegisterPlace(const std::string& name, std::vector<Device*> devices);

// For a place that is known, but has no device here. Using it throws with this reason.
void RegisterAbsentPlace(const std::string& name, const std::string& reason);
// Those that are available.
std::vector<std::string> PlaceNames();
bool IsAvailable(const Place& place);

// Throws if the place is not available.
Device* DeviceOf(const Place& place);
// Stands in for a device while a Plan is only inspected: it holds zeros, and runs no kernel.
Device* SketchOf(const Place& place);
// Null if there is no such device.
Device* FindDLPackDevice(int type, int index);

}  // namespace oarlock
