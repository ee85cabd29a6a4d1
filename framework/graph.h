#pragma once

#include <limits>
#include <span>

#include "framework/program.h"

namespace oarlock {

struct GraphOp {
  OpCall call;
  std::shared_ptr<const OpDesc> desc;
  size_t position = 0;  // In its block. It keys the op's random numbers, whatever else is dropped.
  // From the first optimizer op on, a run is not interrupted, so that no update is left half done.
  bool must_finish = false;
  // Of all that the graph does to shares, in which three parties' graphs must agree.
  uint64_t shares_digest = 0;
};

struct GraphValue {
  std::string name;
  // One past the last op that reads it; kForEver for an output.
  size_t needed_until = 0;
  // Of an input: the output that will replace it in the Scope, and so may take its memory.
  ValueId replaced_by = kNoValue;
  // Of an input: it is persistable and the Program never writes it, so it is worth packing.
  bool is_steady = false;

  static constexpr size_t kForEver = std::numeric_limits<size_t>::max();
};

// A block in single-assignment form, without the ops that no output needs. Writing a variable
// makes a new value, so the order of effects on it is an ordinary dependence.
struct Graph {
  std::vector<GraphOp> ops;
  std::vector<GraphValue> values;
  std::vector<ValueId> inputs;   // Variables that are read before they are written.
  std::vector<ValueId> outputs;  // The last values of `stored`, then of `fetched`.
};

Graph BuildGraph(std::span<const std::shared_ptr<OpDesc>> ops, const Strings& stored,
                 const Strings& fetched);

}  // namespace oarlock
