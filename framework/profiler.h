#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace oarlock::profiler {

using Clock = std::chrono::steady_clock;

// One kernel's run.
struct Event {
  std::string op_type;
  std::string kernel;
  std::string origin;
  Clock::time_point start;
  Clock::time_point end;
  const void* step;  // As in KernelUse.
  int64_t thread;
};

// While it is on, a device finishes each kernel before the next is queued, and replays nothing.
void Enable(bool on);
bool IsEnabled();

void Record(Event event);
// Those since the last call.
std::vector<Event> TakeEvents();

}  // namespace oarlock::profiler
