#pragma once

#include <list>
#include <mutex>
#include <set>

#include "framework/segment.h"

namespace oarlock {

struct KernelUse {
  std::string op_type;  // As the program has it.
  std::string place;
  DataType dtype;
  std::string name;
  Strings fused;
  std::vector<std::pair<TensorMeta, Placement::Kind>> results;
  size_t scratch_bytes = 0;
  const void* step = nullptr;  // Tells it from the others.
};

// What a run leaves to tell. It holds on to the segments, so that recording costs a run nothing.
class RunReport {
 public:
  void Add(const std::shared_ptr<Segment>& segment, bool newly_bound);

  // In the order of their first run, without the steps that had nothing to do.
  std::vector<KernelUse> Kernels() const;
  size_t segments() const { return segments_.size(); }
  const std::shared_ptr<Segment>& segment(size_t index) const { return segments_[index]; }
  size_t newly_bound() const { return newly_bound_; }
  size_t arena_bytes() const;

  size_t replayed = 0;  // Recordings, such as CUDA graphs.
  // Steps point into their Plan.
  std::shared_ptr<const void> plan;

 private:
  std::vector<std::shared_ptr<Segment>> segments_;
  std::set<const Segment*> seen_;
  size_t newly_bound_ = 0;
};

// A block made ready to run. It splits into segments as it first runs, and keeps each segment's
// bindings for the shapes that it has met lately. Threads may share it.
class Plan {
 public:
  // `program` holds the blocks of control ops and must not change any more. It may be null.
  Plan(Graph graph, std::shared_ptr<const Program> program, PlaceChoice place, int depth = 0);

  const Graph& graph() const { return graph_; }
  Device* device() const { return place_.device; }
  bool uses_random() const { return uses_random_; }

  // Takes a value for each of the graph's inputs, and gives one for each of its outputs.
  std::vector<Variable> Run(std::vector<Variable> inputs, uint64_t random_key,
                            RunReport& report) const;

  // An array that nothing has written is empty. Any other such variable holds nothing.
  Variable ValueOfUnwritten(const std::string& name) const;

  // Why a variable may hold nothing, as the end of a sentence.
  std::string ExplainMissing(const std::string& name) const;

 private:
  class Control;

  std::shared_ptr<Segment> SegmentAt(size_t begin, std::span<const Variable> frame,
                                     RunReport& report) const;
  const Plan& BodyOf(size_t index, const Strings& outputs) const;

  Graph graph_;
  std::shared_ptr<const Program> program_;
  PlaceChoice place_;
  int depth_;
  bool checks_finite_;  // Each op is then a segment of its own, so that its results can be seen.
  bool uses_random_ = false;

  mutable std::mutex mutex_;
  // By first op; the one used last is in front.
  mutable std::map<size_t, std::list<std::shared_ptr<Segment>>> bindings_;
  mutable std::map<size_t, std::unique_ptr<Plan>> bodies_;
};

}  // namespace oarlock
