#include "framework/segment_run.h"

#include "framework/audit.h"
#include "framework/storage.h"
#include "platform/flags.h"
#include "platform/random.h"

namespace oarlock {
namespace {

// The Scope, the frame and each export hold a parameter. Any other holder must not see it change.
bool HeldByScopeAlone(const Variable& variable) {
  if (variable.kind() != VarKind::kTensor) return false;
  const auto& storage = variable.tensor().storage();
  return storage.use_count() == 2 + storage->exports();
}

template <class Work>
void Blaming(const Step& step, const Work& work) {
  try {
    work();
  } catch (Error& error) {
    error.Blame(step.source->desc->type, step.source->desc->origin);
    throw;
  }
}

}  // namespace

SegmentRun::SegmentRun(Segment& segment, std::span<const Variable> frame, uint64_t random_key)
    : segment_(segment),
      random_key_(random_key),
      values_(segment.metas.size()),
      replaceable_(segment.metas.size()) {
  for (const auto& port : segment.inputs) {
    replaceable_[port.value] = HeldByScopeAlone(frame[port.graph_value]);
  }
  for (const auto& port : segment.inputs) values_[port.value] = frame[port.graph_value];
  for (const auto& [id, tensor] : segment.constants) values_[id] = tensor;
  arena_ = std::make_shared<Storage>(segment.arena_bytes);
  if (segment.device != nullptr)
    device_arena_ = std::make_shared<Storage>(segment.device_arena_bytes, segment.device);
}

void SegmentRun::RunStep(const Step& step) {
  Blaming(step, [&] {
    MaterializeOutputs(step);
    Queue(step);
  });
}

bool SegmentRun::RunAsOne(std::span<const Step> steps, Recordings& recordings) {
  Recordings::Addresses addresses{device_arena_->data()};
  for (const Step& step : steps) {
    Blaming(step, [&] { MaterializeOutputs(step); });
    if (step.skipped) continue;
    ForEachValue(step.call, [&](ValueId id) {
      const Tensor& tensor = values_[id].tensor();
      if (tensor.storage() != device_arena_) addresses.push_back(tensor.address());
    });
  }
  const auto queue_all = [&] {
    for (const Step& step : steps) Blaming(step, [&] { Queue(step); });
  };
  if (recordings.Replay(*segment_.device, std::move(addresses), queue_all)) return true;
  queue_all();
  return false;
}

void SegmentRun::MaterializeAll() {
  for (const Step& step : segment_.steps) MaterializeOutputs(step);
}

void SegmentRun::RunAgain(uint64_t random_key) {
  random_key_ = random_key;
  for (const Step& step : segment_.steps) Blaming(step, [&] { Queue(step); });
}

void SegmentRun::MaterializeOutputs(const Step& step) {
  ForEachValue(step.call.outputs, [&](ValueId id) { Materialize(step, id); });
}

void SegmentRun::Queue(const Step& step) {
  if (step.skipped) return;
  if (step.place.device != nullptr && step.place.device->traits().is_sketch && !step.transfers) {
    return ForEachValue(step.call.outputs, [&](ValueId id) {
      OARLOCK_CHECK_AS(kUnimplemented, IsKnown(segment_.Meta(id).shape),
                       "its shape depends on data, which takes a real device to compute");
    });
  }
  const uint64_t key = RandomBits(random_key_, step.source->position);
  const OpDef& def = *step.call.def;
  if (flags::CheckKernels() && !step.transfers && !def.has_effects && !def.on_shares)
    AuditKernel(step, segment_, values_, key);
  std::byte* scratch = ArenaOn(step.place.device)->data() + step.scratch_offset;
  step.kernel(KernelContext(step.call, segment_, values_, scratch, key));
}

const std::shared_ptr<Storage>& SegmentRun::ArenaOn(const Device* device) const {
  return device != nullptr ? device_arena_ : arena_;
}

Tensor SegmentRun::Allocate(const TensorMeta& meta, const Placement& placement) const {
  using enum Placement::Kind;
  if (placement.kind == kByKernel) return {};
  if (placement.kind == kArena)
    return {meta.dtype, meta.shape, ArenaOn(meta.device), placement.offset};
  if (placement.kind == kShared || (placement.kind == kReplaces && replaceable_[placement.other])) {
    const Tensor& other = values_[placement.other].tensor();
    return {meta.dtype, meta.shape, other.storage(), other.offset()};
  }
  return {meta.dtype, meta.shape, meta.device};
}

void SegmentRun::Materialize(const Step& step, ValueId id) {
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
  values_[id] =
      SelectedRows{inherits ? first.selected_rows().rows : Ints{}, meta.height, std::move(tensor)};
}

}  // namespace oarlock
