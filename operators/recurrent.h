#pragma once

#include "operators/expr.h"
#include "platform/function_ref.h"

namespace oarlock {

// Where the sigmoid of Paddle's layers over a LoD stops rising.
inline constexpr double kLargestLogit = 13;

struct GruStep {
  Value gates;  // Update and reset.
  Value reset_state;
  Value candidate;
  Value hidden;
};

// `activate` applies the function that the attribute of the given name selects.
GruStep StepGru(const Builder& b, Value input, Value state, Value weight,
                FunctionRef<Value(std::string_view, Value)> activate);

}  // namespace oarlock
