#pragma once

#include "framework/scope.h"
#include "framework/segment_run.h"

namespace oarlock {

// A run of a graph over a few elements, kept ready to be repeated. Copying them in and out costs
// far less than making tensors, so all its values have memory of their own and never move.
class StandingRun {
 public:
  // Whether the segment is the whole graph, and has only small dense values on the host.
  static bool Suits(const Segment& segment, const Graph& graph);

  // The graph's outputs go into the scope under the names `stored`. All three must outlive this.
  StandingRun(Segment& segment, const Graph& graph, const Strings& stored);

  // False, having done nothing, unless the scope's inputs are like those that it was bound to.
  bool CopyIn(const Scope& scope);
  void RunAndStore(Scope& scope, uint64_t random_key);

 private:
  using NamedTensors = std::vector<std::pair<const std::string*, Tensor*>>;

  SegmentRun run_;
  NamedTensors inputs_;
  NamedTensors outputs_;
};

}  // namespace oarlock
