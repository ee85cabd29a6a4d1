#pragma once

#include <deque>
#include <set>

#include "framework/graph.h"
#include "framework/kernel.h"
#include "framework/recordings.h"

namespace oarlock {

// Which place's kernels are tried before the CPU's.
struct PlaceChoice {
  // Whether an Executor is free to take whatever runs fastest on the host.
  bool takes_tuned() const { return !asked_for && name == kMkldnn; }

  std::string name{kCpu};
  bool asked_for = true;
  Device* device = nullptr;
};

// One op that has a kernel.
struct Step {
  OpCall call;
  const GraphOp* source = nullptr;
  PlaceChoice place;          // Once a kernel is chosen: that kernel's.
  std::vector<OpCall> fused;  // The calls that a pass has merged into it.

  Kernel kernel;
  std::string kernel_name;
  ValueId viewed = kNoValue;  // The input whose memory the first output is.
  bool transfers = false;     // It only copies between devices.
  bool skipped = false;       // It is a view, or all its outputs are empty.
  bool replayable = false;
  InPlacePairs in_place;  // The op's, and the kernel's.
  size_t scratch_bytes = 0;
  size_t scratch_offset = 0;
};

// Where a step's output lives.
struct Placement {
  enum class Kind : uint8_t {
    kArena,     // At `offset` in the run's arena, on the host or on the device.
    kOwn,       // In memory of its own, because it outlives the segment.
    kShared,    // In the memory of `other`: a view, or an in-place result.
    kReplaces,  // In the Scope's memory of the input `other`, if no one else holds that.
    kByKernel,  // Its shape depends on data.
  };
  Kind kind = Kind::kOwn;
  size_t offset = 0;
  ValueId other = kNoValue;
};

// A run of graph ops, bound to one set of shapes. The passes build it; after that it never changes,
// so threads share it.
struct Segment final : ValueTable {
  struct Port {
    ValueId graph_value;
    ValueId value;
  };
  // An input of which more than its shape decided the steps: `read` gave `contents`.
  struct Guard {
    ValueId graph_value;
    Ints (*read)(const Tensor&);
    Ints contents;
  };

  // The steps [begin, end), which the device can queue as one.
  struct Replay {
    size_t begin;
    size_t end;
    std::shared_ptr<Recordings> recordings = std::make_shared<Recordings>();
  };

  const TensorMeta& Meta(ValueId id) const override { return metas[id]; }
  ValueId AddValue(TensorMeta meta);

  // Whether the graph's values are of the shapes that this was bound to.
  bool Fits(std::span<const Variable> frame) const;
  // Reads its inputs from the frame, and writes its outputs there. Returns how many recordings it
  // replayed.
  size_t Run(std::span<Variable> frame, uint64_t random_key);

  size_t end = 0;  // One past its last graph op.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Guard> guards;
  std::map<ValueId, Tensor> constants;  // Computed while binding.
  std::set<ValueId> steady;             // The inputs that are GraphValue::is_steady.
  std::deque<TensorMeta> metas;
  std::vector<Step> steps;
  std::vector<Replay> replays;
  std::vector<Placement> placements;  // By value.
  size_t arena_bytes = 0;
  Device* device = nullptr;  // That of the Plan's place.
  size_t device_arena_bytes = 0;
};

}  // namespace oarlock
