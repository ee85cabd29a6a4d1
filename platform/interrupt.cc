#include "platform/interrupt.h"

#include <atomic>
#include <chrono>

namespace oarlock {
namespace {

// Python's check needs its lock, which a busy thread gives up only every few milliseconds.
constexpr std::chrono::milliseconds kInterval(100);

std::atomic<InterruptCheck> interrupt_check = nullptr;
thread_local std::chrono::steady_clock::time_point due;

}  // namespace

void SetInterruptCheck(InterruptCheck check) { interrupt_check = check; }

void DelayInterruptCheck() { due = std::chrono::steady_clock::now() + kInterval; }

void PollForInterrupt() {
  const auto now = std::chrono::steady_clock::now();
  if (now < due) return;
  due = now + kInterval;
  if (const InterruptCheck check = interrupt_check) check();
}

}  // namespace oarlock
