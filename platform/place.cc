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
  OARLOCK_CHECK_AS(kState, found != Places().devices.end(), "the place ", place,
                   " is not available; there are ", PlaceNames(),
                   ". Load a plug-in for it with oarlock.load_plugin(path, name='", place.name,
                   "'), or by setting OARLOCK_PLUGINS=", place.name, "=path");
  OARLOCK_CHECK_AS(kState, IsAvailable(place), "the place ", place,
                   " is not available: its plug-in has ", found->second.size(), " devices");
  return found->second[place.device];
}

}  // namespace oarlock
