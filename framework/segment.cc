#include "framework/segment.h"

#include <algorithm>
#include <chrono>

#include "framework/audit.h"
#include "framework/storage.h"
#include "platform/flags.h"
#include "platform/logging.h"
#include "platform/random.h"

namespace oarlock {
namespace {

// The Scope, the frame and each export hold a parameter. Any other holder must not see it change.
bool HeldByScopeAlone(const Variable& variable) {
  if (variable.kind() != VarKind::kTensor) return false;
  const auto& storage = variable.tensor().storage();
  return storage.use_count() == 2 + storage->exports();
}

class SegmentRun {
 public:
  SegmentRun(Segment& segment, std::span<const Variable> frame)
      : segment_(segment), values_(segment.metas.size()), replaceable_(segment.metas.size()) {
    for (const auto& port : segment.inputs) {
      replaceable_[port.value] = HeldByScopeAlone(frame[port.graph_value]);
    }
    for (const auto& port : segment.inputs) values_[port.value] = frame[port.graph_value];
    arena_ = std::make_shared<Storage>(segment.arena_bytes);
    if (segment.device != nullptr)
      device_arena_ = std::make_shared<Storage>(segment.device_arena_bytes, segment.device);
  }

  void RunStep(const Step& step, uint64_t random_key) {
    ForEachValue(step.call.outputs, [&](ValueId id) { Materialize(step, id); });
    if (step.skipped) return;
    const uint64_t key = RandomBits(random_key, step.source->position);
    if (flags::CheckKernels() && !step.transfers) AuditKernel(step, segment_, values_, key);
    std::byte* scratch = ArenaOn(step.place.device)->data() + step.scratch_offset;
    step.kernel(KernelContext(step.call, segment_, values_, scratch, key));
  }

  const Variable& value(ValueId id) const { return values_[id]; }

 private:
  const std::shared_ptr<Storage>& ArenaOn(const Device* device) const {
    return device != nullptr ? device_arena_ : arena_;
  }

  Tensor Allocate(const TensorMeta& meta, const Placement& placement) const {
    using enum Placement::Kind;
    if (placement.kind == kByKernel) return {};
    if (placement.kind == kArena)
      return {meta.dtype, meta.shape, ArenaOn(meta.device), placement.offset};
    if (placement.kind == kShared ||
        (placement.kind == kReplaces && replaceable_[placement.other])) {
      const Tensor& other = values_[placement.other].tensor();
      return {meta.dtype, meta.shape, other.storage(), other.offset()};
    }
    return {meta.dtype, meta.shape, meta.device};
  }

  void Materialize(const Step& step, ValueId id) {
    const TensorMeta& meta = segment_.metas[id];
    Tensor tensor = Allocate(meta, segment_.placements[id]);
    if (!meta.lod.empty() && meta.lod.source != id)
      tensor.ShareLoD(values_[meta.lod.source].tensor(), meta.lod.sequences.size());
    if (!meta.sparse()) {
      values_[id] = std::move(tensor);
      return;
    }
    // SelectedRows have the rows of the first input, until the kernel sets others.
    const Variable& first = values_[step.call.inputs[0][0]];
    const bool inherits = first.kind() == VarKind::kSelectedRows && IsKnown(meta.shape);
    values_[id] = SelectedRows{inherits ? first.selected_rows().rows : Ints{}, meta.height,
                               std::move(tensor)};
  }

  Segment& segment_;
  std::vector<Variable> values_;
  std::vector<bool> replaceable_;
  std::shared_ptr<Storage> arena_;
  std::shared_ptr<Storage> device_arena_;
};

}  // namespace

ValueId Segment::AddValue(TensorMeta meta) {
  metas.push_back(std::move(meta));
  return static_cast<ValueId>(metas.size() - 1);
}

bool Segment::Fits(std::span<const Variable> frame) const {
  const auto fits = [&](const Port& port) {
    return Describes(metas[port.value], frame[port.graph_value]);
  };
  const auto holds = [&](const Guard& guard) {
    return frame[guard.graph_value].tensor().ToInts() == guard.contents;
  };
  return std::all_of(inputs.begin(), inputs.end(), fits) &&
         std::all_of(guards.begin(), guards.end(), holds);
}

void Segment::Run(std::span<Variable> frame, uint64_t random_key) {
  using Clock = std::chrono::steady_clock;
  SegmentRun run(*this, frame);
  const bool timed = LogEnabled(2);
  for (const Step& step : steps) {
    const auto start = timed ? Clock::now() : Clock::time_point{};
    try {
      run.RunStep(step, random_key);
    } catch (Error& error) {
      error.Blame(step.source->desc->type, step.source->desc->origin);
      throw;
    }
    OARLOCK_VLOG(2, step.source->position, " ", step.source->desc->type, " ", step.kernel_name, " ",
                 (Clock::now() - start) / std::chrono::microseconds(1), " us");
  }
  for (const Port& port : outputs) frame[port.graph_value] = run.value(port.value);
}

}  // namespace oarlock
