#pragma once

#include "framework/passes/dataflow.h"

namespace oarlock {

// A convolution or a matrix product, and the steps after it that nothing else needs the input of.
// A kernel that takes them in stands in the turn of the last.
class ProductTail {
 public:
  ProductTail(Step& product, const Segment& segment, const Dataflow& flow)
      : segment_(segment), flow_(flow), steps_{&product} {}

  ValueId result() const { return ResultOf(*steps_.back()); }
  // The only reader of the result, or null. After a matrix product it may come behind reshapes.
  Step* Next() const;
  // The other operand, if the next step adds one of the same shape. Else kNoValue.
  ValueId NextResidual() const;
  void TakeNext();

  // The call's output is set here.
  void ReplaceBy(OpCall call) const;

 private:
  std::vector<Step*> WayToNext() const;
  // Without the reshapes.
  std::vector<OpCall> Calls() const;

  const Segment& segment_;
  const Dataflow& flow_;
  std::vector<Step*> steps_;
};

// Offers `replace` each convolution and matrix product that a tuned kernel may take. It says
// whether it has replaced that one.
void ReplaceProducts(Segment& segment, FunctionRef<bool(Step&)> replace);

// The input that the weights of a matrix product are, or are the transpose of.
std::pair<ValueId, bool> Untransposed(ValueId weights, const Segment& segment,
                                      const Dataflow& flow);

}  // namespace oarlock
