#pragma once

#include <optional>

#include "framework/passes/dataflow.h"

namespace oarlock {

// Reads formulas off a segment's steps, after FoldConstants. It looks only into values that have
// one reader, since any other would have to be computed all the same.
class Arithmetic {
 public:
  explicit Arithmetic(Segment& segment) : segment_(segment), flow_(segment) {}

  struct Product {
    bool Is(double wanted, const std::vector<ValueId>& others) const;

    double coefficient = 1;
    std::vector<ValueId> factors;
  };

  const Dataflow& flow() const { return flow_; }

  // Of a float32 constant with one element.
  std::optional<double> Number(ValueId id) const;
  // The step of this type that gives the value. Null if there is none.
  Step* Inner(ValueId id, std::string_view type) const;

  // Multiplications, and divisions by numbers, in any grouping.
  Product ProductAt(const Step& root) const;
  Product ProductOf(ValueId id) const;
  // The value as a number times one other of the same shape.
  std::pair<double, ValueId> Scaled(ValueId id) const;
  // The value as a number plus another. That is kNoValue if it is no such sum.
  std::pair<double, ValueId> Shifted(ValueId id) const;

 private:
  bool Expand(const Step& step, Product& product, int depth) const;
  void Collect(ValueId id, Product& product, int depth) const;

  const Segment& segment_;
  Dataflow flow_;
};

}  // namespace oarlock
