#include <algorithm>
#include <bit>
#include <set>

#include "framework/passes/passes.h"
#include "platform/allocator.h"
#include "platform/flags.h"

namespace oarlock {
namespace {

using enum Placement::Kind;

struct ArenaBuffer {
  size_t bytes;
  size_t first_step;
  size_t last_step;
  size_t* offset;
};

// The buffers that have their offsets, in a tree over the steps at which they are born. Each node
// knows the last step that a buffer below it reaches, so a search passes over those that are dead.
class PlacedBuffers {
 public:
  explicit PlacedBuffers(size_t steps) : born_(std::bit_ceil(steps)), reach_(2 * born_.size()) {}

  void Add(const ArenaBuffer& buffer) {
    born_[buffer.first_step].push_back(&buffer);
    for (size_t node = born_.size() + buffer.first_step; node > 0; node /= 2)
      reach_[node] = std::max(reach_[node], buffer.last_step + 1);
  }

  // The starts and ends of those that live at some time with `buffer`, in order.
  std::vector<std::pair<size_t, size_t>> Beside(const ArenaBuffer& buffer) const {
    std::vector<std::pair<size_t, size_t>> taken;
    Search(1, 0, born_.size(), buffer, taken);
    std::ranges::sort(taken);
    return taken;
  }

 private:
  void Search(size_t node, size_t first, size_t count, const ArenaBuffer& buffer,
              std::vector<std::pair<size_t, size_t>>& taken) const {
    if (first > buffer.last_step || reach_[node] <= buffer.first_step) return;
    if (count > 1) {
      Search(2 * node, first, count / 2, buffer, taken);
      return Search(2 * node + 1, first + count / 2, count / 2, buffer, taken);
    }
    for (const ArenaBuffer* other : born_[first]) {
      if (other->last_step >= buffer.first_step)
        taken.emplace_back(*other->offset, AlignUp(*other->offset + other->bytes));
    }
  }

  std::vector<std::vector<const ArenaBuffer*>> born_;
  std::vector<size_t> reach_;
};

// Largest first, each at the lowest offset that is free for its whole life. Returns the total.
size_t PackArena(std::vector<ArenaBuffer> buffers, size_t steps) {
  std::stable_sort(buffers.begin(), buffers.end(),
                   [](const auto& a, const auto& b) { return a.bytes > b.bytes; });
  PlacedBuffers placed(steps);
  size_t total = 0;
  for (const ArenaBuffer& buffer : buffers) {
    size_t offset = flags::Optimizes(Optimization::kReuseMemory) ? 0 : AlignUp(total);
    for (const auto& [start, end] : placed.Beside(buffer)) {
      if (offset + buffer.bytes <= start) break;
      offset = std::max(offset, end);
    }
    *buffer.offset = offset;
    placed.Add(buffer);
    total = std::max(total, offset + buffer.bytes);
    OARLOCK_CHECK_AS(kMemory, total < (size_t{1} << 62), "cannot allocate ", total, " bytes");
  }
  return total;
}

class MemoryPlanner {
 public:
  MemoryPlanner(Segment& segment, const Graph& graph)
      : segment_(segment), graph_(graph), values_(segment.metas.size()) {
    for (size_t id = 0; id < values_.size(); ++id) values_[id].owner = static_cast<ValueId>(id);
    segment.placements.resize(values_.size());
  }

  void Run() {
    FindLifetimes();
    std::map<const Device*, std::vector<ArenaBuffer>> buffers;
    std::vector<std::pair<ValueId, size_t>> born;
    for (size_t index = 0; index < segment_.steps.size(); ++index) {
      Step& step = segment_.steps[index];
      if (step.scratch_bytes > 0)
        buffers[step.place.device].push_back(
            {step.scratch_bytes, index, index, &step.scratch_offset});
      ForEachValue(step.call.outputs, [&](ValueId id) {
        segment_.placements[id] = Place(step, index, id);
        if (segment_.placements[id].kind == kArena) born.emplace_back(id, index);
      });
    }
    for (const auto& [id, index] : born) {
      const TensorMeta& meta = segment_.Meta(id);
      buffers[meta.device].push_back({ByteSize(meta.dtype, meta.shape), index,
                                      values_[id].last_step, &segment_.placements[id].offset});
    }
    for (auto& [device, all] : buffers) {
      (device != nullptr ? segment_.device_arena_bytes : segment_.arena_bytes) =
          PackArena(std::move(all), segment_.steps.size());
    }
  }

 private:
  // But for `owner`, the fields are those of the memory, and are kept at its owner.
  struct Life {
    ValueId owner = kNoValue;
    size_t last_step = 0;
    bool escapes = false;
    ValueId graph_input = kNoValue;
  };

  ValueId OwnerOf(ValueId id) const {
    return values_[id].owner == id ? id : OwnerOf(values_[id].owner);
  }
  Life& MemoryOf(ValueId id) { return values_[OwnerOf(id)]; }

  void FindLifetimes() {
    for (const auto& port : segment_.inputs) values_[port.value].graph_input = port.graph_value;
    for (size_t index = 0; index < segment_.steps.size(); ++index) {
      const Step& step = segment_.steps[index];
      if (step.viewed != kNoValue) values_[step.call.outputs[0][0]].owner = OwnerOf(step.viewed);
      ForEachValue(step.call, [&](ValueId id) { MemoryOf(id).last_step = index; });
    }
    for (const auto& port : segment_.outputs) {
      MemoryOf(port.value).escapes = true;
      ports_.emplace(port.value, port.graph_value);
    }
  }

  // The input that the op may overwrite with `output`, if nothing reads its memory afterwards.
  ValueId Overwritable(const Step& step, size_t index, ValueId output) {
    const OpDef& def = *step.call.def;
    const TensorMeta& result = segment_.Meta(output);
    for (const auto& [input_slot, output_slot] : step.in_place) {
      const auto& inputs = step.call.inputs[def.InputIndex(input_slot)];
      const auto& outputs = step.call.outputs[def.OutputIndex(output_slot)];
      if (inputs.empty() || outputs.empty() || outputs[0] != output) continue;
      const ValueId input = inputs[0];
      const TensorMeta& source = segment_.Meta(input);
      int readers = 0;
      ForEachValue(step.call.inputs,
                   [&](ValueId id) { readers += OwnerOf(id) == OwnerOf(input) ? 1 : 0; });
      if (readers == 1 && MemoryOf(input).last_step == index && !MemoryOf(input).escapes &&
          OccupyAlike(source, result)) {
        return input;
      }
    }
    return kNoValue;
  }

  bool ReplacesInScope(ValueId input, ValueId output) const {
    if (values_[input].graph_input == kNoValue) return false;
    const GraphValue& old = graph_.values[values_[input].graph_input];
    return old.needed_until <= segment_.end && ports_.contains({output, old.replaced_by});
  }

  Placement Place(const Step& step, size_t index, ValueId id) {
    if (OwnerOf(id) != id) return {.kind = kShared, .other = step.viewed};
    if (!IsKnown(segment_.Meta(id).shape)) return {.kind = kByKernel};
    const ValueId input = Overwritable(step, index, id);
    if (input != kNoValue && ReplacesInScope(input, id)) return {.kind = kReplaces, .other = input};
    if (values_[id].escapes) return {.kind = kOwn};
    if (input == kNoValue || segment_.placements[OwnerOf(input)].kind != kArena ||
        !flags::Optimizes(Optimization::kReuseMemory)) {
      return {.kind = kArena};
    }
    MemoryOf(input).last_step = values_[id].last_step;
    values_[id].owner = OwnerOf(input);
    return {.kind = kShared, .other = input};
  }

  Segment& segment_;
  const Graph& graph_;
  std::vector<Life> values_;
  std::set<std::pair<ValueId, ValueId>> ports_;  // Each output, and its value in the graph.
};

}  // namespace

void PlanMemory(Segment& segment, const Graph& graph) { MemoryPlanner(segment, graph).Run(); }

}  // namespace oarlock
