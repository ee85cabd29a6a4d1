#pragma once

#include "framework/segment.h"

namespace oarlock {

inline bool Is(const Step* step, std::string_view type) {
  return step != nullptr && step->call.def != nullptr && step->call.def->type == type;
}

// The first tensor of a slot, by the slot's position.
inline ValueId InputOf(const Step& step, size_t slot = 0) { return step.call.inputs[slot][0]; }
inline ValueId ResultOf(const Step& step) { return step.call.outputs[0][0]; }

inline ValueId OtherInput(const Step& step, ValueId one) {
  return InputOf(step, InputOf(step) == one ? 1 : 0);
}

// Whether a tuned kernel of float32 may take the step's place.
bool IsTunedFloat(const Step& step, const Segment& segment);

// Who writes and reads each value, as the steps stood when this was made. Steps compare by address
// as they do by turn.
class Dataflow {
 public:
  explicit Dataflow(Segment& segment);

  // Null for an input of the segment.
  Step* Producer(ValueId id) const { return producers_[id]; }
  // In order, once for each time that it is an input. Null stands for a reader after the segment.
  const std::vector<Step*>& Readers(ValueId id) const { return readers_[id]; }
  Step* OnlyReader(ValueId id) const {
    return readers_[id].size() == 1 ? readers_[id][0] : nullptr;
  }

 private:
  std::vector<Step*> producers_;
  std::vector<std::vector<Step*>> readers_;
};

// The declaration of an op that only a pass makes.
OpDef FusedOp(std::string_view type, const Strings& inputs, const Strings& outputs);

// Whether a kernel of a pass's own op takes this call, into which `fused` would be merged.
bool HasKernelFor(const OpCall& call, std::span<const OpCall> fused, Segment& segment);

// The steps' calls, for Step::fused.
std::vector<OpCall> CallsOf(std::initializer_list<const Step*> steps);

// Removes the steps whose call a pass has emptied.
void EraseEmptied(Segment& segment);

}  // namespace oarlock
