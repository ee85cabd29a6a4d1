#include "platform/place.h"

#include <cstring>
#include <map>
#include <mutex>

#include "platform/errors.h"

namespace oarlock {
namespace {

struct PlaceTable {
  std::recursive_mutex mutex;
  std::map<std::string, std::vector<Device*>> devices{{std::string(kCpu), {nullptr}},
                                                      {std::string(kMkldnn), {nullptr}}};
  std::map<std::string, std::string> absent;
  std::map<std::string, Device*> sketches;
};

class Sketch final : public Device {
 public:
  explicit Sketch(const Place& place) {
    place_ = place;
    traits_ = {.copies_to_any_layout = true, .is_sketch = true};
  }

  MemoryBlock Allocate(size_t bytes) override { return HostAllocator().Allocate(bytes); }
  void Free(MemoryBlock block) override { HostAllocator().Free(block); }
  void Copy(void* to, const void* /*from*/, size_t bytes, Direction direction) override {
    if (direction == Direction::kToHost) std::memset(to, 0, bytes);
  }
  void Synchronize() override {}
};

PlaceTable& Places() {
  static auto* table = new PlaceTable;
  return *table;
}

}  // namespace

std::string ToString(const Place& place) { return Join({place.name, ":", place.device}); }

void CopyMemory(Device* to_device, void* to, Device* from_device, const void* from, size_t bytes) {
  using enum Device::Direction;
  if (bytes == 0) return;
  if (to_device == nullptr && from_device == nullptr) {
    std::memmove(to, from, bytes);
  } else if (to_device == nullptr) {
    from_device->Copy(to, from, bytes, kToHost);
  } else if (from_device == nullptr || from_device == to_device) {
    to_device->Copy(to, from, bytes, from_device == nullptr ? kToDevice : kWithin);
  } else {
    std::vector<std::byte> staging(bytes);
    from_device->Copy(staging.data(), from, bytes, kToHost);
    to_device->Copy(to, staging.data(), bytes, kToDevice);
  }
}

void RegisterPlace(const std::string& name, std::vector<Device*> devices) {
  const std::scoped_lock lock(Places().mutex);
  OARLOCK_CHECK(Places().devices.emplace(name, std::move(devices)).second, "the place '", name,
                "' is already registered");
}

void RegisterAbsentPlace(const std::string& name, const std::string& reason) {
  const std::scoped_lock lock(Places().mutex);
  Places().absent[name] = reason;
}

std::vector<std::string> PlaceNames() {
  const std::scoped_lock lock(Places().mutex);
  std::vector<std::string> names;
  for (const auto& entry : Places().devices) names.push_back(entry.first);
  return names;
}

bool IsAvailable(const Place& place) {
  const std::scoped_lock lock(Places().mutex);
  const auto found = Places().devices.find(place.name);
  return found != Places().devices.end() && 0 <= place.device &&
         place.device < std::ssize(found->second);
}

Device* DeviceOf(const Place& place) {
  const std::scoped_lock lock(Places().mutex);
  const auto found = Places().devices.find(place.name);
  if (found == Places().devices.end() && Places().absent.contains(place.name)) {
    Fail(ErrorKind::kState,
         {"the place ", place, " is not available: ", Places().absent[place.name]});
  }
  OARLOCK_CHECK_AS(kState, found != Places().devices.end(), "the place ", place,
                   " is not available; there are ", PlaceNames(),
                   ". Load a plug-in for it with oarlock.load_plugin(path, name='", place.name,
                   "'), or by setting OARLOCK_PLUGINS=", place.name, "=path");
  OARLOCK_CHECK_AS(kState, IsAvailable(place), "the place ", place,
                   " is not available: its plug-in has ", found->second.size(), " devices");
  return found->second[place.device];
}

Device* SketchOf(const Place& place) {
  const std::scoped_lock lock(Places().mutex);
  if (!Places().absent.contains(place.name) && DeviceOf(place) == nullptr) return nullptr;
  Device*& sketch = Places().sketches[ToString(place)];
  if (sketch == nullptr) sketch = new Sketch(place);
  return sketch;
}

Device* FindDLPackDevice(int type, int index) {
  const std::scoped_lock lock(Places().mutex);
  for (const auto& [name, devices] : Places().devices) {
    if (type == 0 || index < 0 || index >= std::ssize(devices)) continue;
    if (devices[index] != nullptr && devices[index]->traits().dlpack_type == type)
      return devices[index];
  }
  return nullptr;
}

}  // namespace oarlock
