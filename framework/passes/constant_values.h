#pragma once

#include "framework/segment.h"

namespace oarlock {

// Computes, on the CPU and on demand, the small values of a segment that depend on none of its
// inputs. The segment may gain steps meanwhile.
class ConstantValues {
 public:
  explicit ConstantValues(const Segment& segment) : segment_(segment) {}

  bool IsConstant(ValueId id);
  const Tensor& ValueOf(ValueId id);

 private:
  bool IsConstant(const Step& step) const;
  void Compute(const Step& step);

  const Segment& segment_;
  size_t steps_seen_ = 0;
  std::map<ValueId, size_t> producers_;  // Of the constants.
  std::map<ValueId, Tensor> values_;
};

}  // namespace oarlock
