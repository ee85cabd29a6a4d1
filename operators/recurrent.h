#pragma once

#include "operators/expr.h"
#include "platform/function_ref.h"

namespace oarlock {

// Where the sigmoid of Paddle's layers over a LoD stops rising.
inline constexpr double kLargestLogit = 13;

// Gives the next states from a step's input and the states before. The first is the output.
using Cell = std::function<Values(Value, const Values&)>;

// Returns each state at every step, and leaves the last ones in `states`. Where `is_live`, of
// [steps, count], is false, a sequence keeps its states.
Values Unroll(Value is_live, Value inputs, Values& states, bool reverse, const Cell& cell);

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
