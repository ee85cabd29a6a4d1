#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "platform/place.h"

namespace oarlock {

// A device's recordings of one run of steps. A recording holds addresses, so each serves one set of
// them. A training step alternates between a few, as its outputs and inputs trade places.
class Recordings {
 public:
  using Addresses = std::vector<const void*>;

  // Queues a recording of `work`, and returns true; or leaves it to the caller. It records only
  // addresses that it has met before, by when libraries have also done their first-call set-up.
  bool Replay(Device& device, Addresses addresses, FunctionRef<void()> work);

 private:
  struct Entry {
    Addresses addresses;
    std::unique_ptr<Recording> recording;
  };

  std::mutex mutex_;
  std::list<Entry> entries_;  // The one used last is in front.
  bool is_refused_ = false;
};

}  // namespace oarlock
