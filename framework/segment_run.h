#pragma once

#include "framework/segment.h"

namespace oarlock {

// The values and arenas of one run of a segment.
class SegmentRun {
 public:
  SegmentRun(Segment& segment, std::span<const Variable> frame, uint64_t random_key);

  void RunStep(const Step& step);
  // Returns whether a recording did the work.
  bool RunAsOne(std::span<const Step> steps, Recordings& recordings);

  // Gives all steps' outputs their memory at once, for RunAgain to use each time.
  void MaterializeAll();
  void RunAgain(uint64_t random_key);

  Variable& value(ValueId id) { return values_[id]; }

 private:
  void MaterializeOutputs(const Step& step);
  void Queue(const Step& step);
  const std::shared_ptr<Storage>& ArenaOn(const Device* device) const;
  Tensor Allocate(const TensorMeta& meta, const Placement& placement) const;
  void Materialize(const Step& step, ValueId id);

  Segment& segment_;
  uint64_t random_key_;
  std::vector<Variable> values_;
  std::vector<bool> replaceable_;
  std::shared_ptr<Storage> arena_;
  std::shared_ptr<Storage> device_arena_;
};

}  // namespace oarlock
