#include "framework/recordings.h"

#include <algorithm>

#include "platform/logging.h"

namespace oarlock {
namespace {

constexpr size_t kMostEntries = 8;

}  // namespace

bool Recordings::Replay(Device& device, Addresses addresses, FunctionRef<void()> work) {
  const std::scoped_lock lock(mutex_);
  if (is_refused_) return false;
  const auto found = std::find_if(entries_.begin(), entries_.end(),
                                  [&](const Entry& entry) { return entry.addresses == addresses; });
  if (found == entries_.end()) {
    entries_.push_front({std::move(addresses), nullptr});
    if (entries_.size() > kMostEntries) entries_.pop_back();
    return false;
  }
  entries_.splice(entries_.begin(), entries_, found);
  if (!found->recording) found->recording = device.Record(work);
  if (!found->recording) {
    OARLOCK_VLOG(1, device.place(), " cannot record a run of steps, so they are queued one by one");
    is_refused_ = true;
    return false;
  }
  found->recording->Replay();
  return true;
}

}  // namespace oarlock
