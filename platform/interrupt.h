#pragma once

namespace oarlock {

// A run polls between its steps. The check ends it by throwing.
using InterruptCheck = void (*)();
void SetInterruptCheck(InterruptCheck check);
void PollForInterrupt();
// Called as a run begins, so that a short one never pays for the check.
void DelayInterruptCheck();

}  // namespace oarlock
