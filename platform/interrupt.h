#pragma once

namespace oarlock {

// Work of no known length, such as a loop, polls as it goes. The check ends it by throwing.
using InterruptCheck = void (*)();
void SetInterruptCheck(InterruptCheck check);
void PollForInterrupt();

}  // namespace oarlock
