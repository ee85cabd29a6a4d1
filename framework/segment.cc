#include "framework/segment.h"

#include <algorithm>
#include <chrono>

#include "framework/profiler.h"
#include "framework/segment_run.h"
#include "platform/flags.h"
#include "platform/interrupt.h"
#include "platform/logging.h"

namespace oarlock {

ValueId Segment::AddValue(TensorMeta meta) {
  metas.push_back(std::move(meta));
  return static_cast<ValueId>(metas.size() - 1);
}

bool Segment::Fits(std::span<const Variable> frame) const {
  const auto fits = [&](const Port& port) {
    return Describes(metas[port.value], frame[port.graph_value]);
  };
  const auto holds = [&](const Guard& guard) {
    return guard.read(frame[guard.graph_value].tensor()) == guard.contents;
  };
  return std::all_of(inputs.begin(), inputs.end(), fits) &&
         std::all_of(guards.begin(), guards.end(), holds);
}

size_t Segment::Run(std::span<Variable> frame, uint64_t random_key) {
  using profiler::Clock;
  SegmentRun run(*this, frame, random_key);
  const bool profiled = profiler::IsEnabled();
  const bool timed = profiled || LogEnabled(2);
  auto replay =
      timed || flags::CheckKernels() || !flags::Replay() ? replays.end() : replays.begin();
  size_t replayed = 0;
  for (size_t next = 0; next < steps.size();) {
    if (replay != replays.end() && replay->begin == next) {
      if (run.RunAsOne({&steps[next], replay->end - next}, *replay->recordings)) ++replayed;
      next = replay++->end;
      continue;
    }
    const Step& step = steps[next++];
    if (!step.source->must_finish) PollForInterrupt();
    const auto start = timed ? Clock::now() : Clock::time_point{};
    run.RunStep(step);
    if (timed && device != nullptr) device->Synchronize();
    if (profiled && !step.skipped) {
      const OpDesc& op = *step.source->desc;
      profiler::Record({op.type, step.kernel_name, op.origin, start, Clock::now(), &step});
    }
    OARLOCK_VLOG(2, step.source->position, " ", step.source->desc->type, " ", step.kernel_name, " ",
                 (Clock::now() - start) / std::chrono::microseconds(1), " us");
  }
  for (const Port& port : outputs) frame[port.graph_value] = run.value(port.value);
  return replayed;
}

}  // namespace oarlock
