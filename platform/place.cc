#include "platform/place.h"

#include <map>
#include <mutex>

#include "platform/allocator.h"
#include "platform/errors.h"

namespace oarlock {
namespace {

struct PlaceTable {
  std::mutex mutex;
  std::map<std::string, Allocator*> allocators{{std::string(kCpu), &HostAllocator()},
                                               {std::string(kMkldnn), &HostAllocator()}};
};

PlaceTable& Places() {
  static auto* table = new PlaceTable;
  return *table;
}

}  // namespace

std::string ToString(const Place& place) { return Join({place.name, ":", place.device}); }

void RegisterPlace(const std::string& name, Allocator& allocator) {
  const std::scoped_lock lock(Places().mutex);
  OARLOCK_CHECK(Places().allocators.emplace(name, &allocator).second, "the place '", name,
                "' is already registered");
}

bool IsAvailable(const Place& place) {
  const std::scoped_lock lock(Places().mutex);
  return Places().allocators.contains(place.name);
}

Allocator& AllocatorFor(const Place& place) {
  const std::scoped_lock lock(Places().mutex);
  const auto found = Places().allocators.find(place.name);
  if (found != Places().allocators.end()) return *found->second;
  std::vector<std::string> names;
  for (const auto& entry : Places().allocators) names.push_back(entry.first);
  Fail(ErrorKind::kState, {"the place ", place, " is not available; this build has ", names});
}

}  // namespace oarlock
