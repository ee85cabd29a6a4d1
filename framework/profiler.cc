#include "framework/profiler.h"

#include <unistd.h>

#include <atomic>
#include <mutex>
#include <utility>

namespace oarlock::profiler {
namespace {

std::atomic<bool> enabled = false;

struct Log {
  std::mutex mutex;
  std::vector<Event> events;
};

Log& TheLog() {
  static auto* log = new Log;
  return *log;
}

}  // namespace

void Enable(bool on) { enabled = on; }
bool IsEnabled() { return enabled; }

void Record(Event event) {
  event.thread = gettid();
  const std::scoped_lock lock(TheLog().mutex);
  TheLog().events.push_back(std::move(event));
}

std::vector<Event> TakeEvents() {
  const std::scoped_lock lock(TheLog().mutex);
  return std::exchange(TheLog().events, {});
}

}  // namespace oarlock::profiler
