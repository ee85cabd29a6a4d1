#include <algorithm>

#include "framework/passes/passes.h"
#include "platform/allocator.h"

namespace oarlock {
namespace {

using enum Placement::Kind;

struct ArenaBuffer {
  size_t bytes;
  size_t first_step;
  size_t last_step;
  size_t* offset;
};

// Largest first, each at the lowest offset that is free for its whole life. Returns the total.
size_t PackArena(std::vector<ArenaBuffer> buffers) {
  std::stable_sort(buffers.begin(), buffers.end(),
                   [](const auto& a, const auto& b) { return a.bytes > b.bytes; });
  std::multimap<size_t, const ArenaBuffer*> placed;
  size_t total = 0;
  for (const ArenaBuffer& buffer : buffers) {
    size_t offset = 0;
    for (const auto& [start, other] : placed) {
      if (other->last_step < buffer.first_step || buffer.last_step < other->first_step) continue;
      if (offset + buffer.bytes <= start) break;
      offset = std::max(offset, AlignUp(start + other->bytes));
    }
    *buffer.offset = offset;
    placed.emplace(offset, &buffer);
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
          PackArena(std::move(all));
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
    for (const auto& port : segment_.outputs) MemoryOf(port.value).escapes = true;
  }

  // The input that the op may overwrite with `output`, if nothing reads its memory afterwards.
  ValueId Overwritable(const Step& step, size_t index, ValueId output) {
    const OpDef& def = *step.call.def;
    const TensorMeta& result = segment_.Meta(output);
    for (const auto& [input_slot, output_slot] : def.in_place) {
      const auto& inputs = step.call.inputs[def.InputIndex(input_slot)];
      if (inputs.empty() || step.call.outputs[def.OutputIndex(output_slot)] != std::vector{output})
        continue;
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
    return old.needed_until <= segment_.end &&
           std::any_of(segment_.outputs.begin(), segment_.outputs.end(), [&](const auto& port) {
             return port.value == output && port.graph_value == old.replaced_by;
           });
  }

  Placement Place(const Step& step, size_t index, ValueId id) {
    if (OwnerOf(id) != id) return {.kind = kShared, .other = step.viewed};
    if (!IsKnown(segment_.Meta(id).shape)) return {.kind = kByKernel};
    const ValueId input = Overwritable(step, index, id);
    if (input != kNoValue && ReplacesInScope(input, id)) return {.kind = kReplaces, .other = input};
    if (values_[id].escapes) return {.kind = kOwn};
    if (input == kNoValue || segment_.placements[OwnerOf(input)].kind != kArena)
      return {.kind = kArena};
    MemoryOf(input).last_step = values_[id].last_step;
    values_[id].owner = OwnerOf(input);
    return {.kind = kShared, .other = input};
  }

  Segment& segment_;
  const Graph& graph_;
  std::vector<Life> values_;
};

}  // namespace

void PlanMemory(Segment& segment, const Graph& graph) { MemoryPlanner(segment, graph).Run(); }

}  // namespace oarlock
