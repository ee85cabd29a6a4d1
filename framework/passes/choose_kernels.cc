#include <utility>

#include "framework/passes/dataflow.h"
#include "framework/passes/op_names.h"
#include "framework/passes/passes.h"
#include "framework/storage.h"

namespace oarlock {
namespace {

// For each value, the layout from which its only reader would pass it on plain without a copy.
std::vector<Layout> WantedLayouts(Segment& segment) {
  const Dataflow flow(segment);
  std::vector<Layout> wanted(segment.metas.size());
  for (auto step = segment.steps.rbegin(); step != segment.steps.rend(); ++step) {
    const bool transposes = Is(&*step, op_names::kTranspose);
    if (!transposes && !Is(&*step, op_names::kCast) && !Is(&*step, op_names::kMul) &&
        !Is(&*step, op_names::kReshape)) {
      continue;
    }
    const ValueId input = InputOf(*step);
    const Layout& after = wanted[ResultOf(*step)];
    if (flow.OnlyReader(input) == nullptr) continue;
    if (transposes) {
      const Ints& axes = std::get<Ints>(step->call.attrs.at("axes").variant());
      wanted[input] = axes;
      for (size_t i = 0; i < after.size(); ++i) wanted[input][i] = axes[after[i]];
    } else if (segment.Meta(input).shape == segment.Meta(ResultOf(*step)).shape) {
      wanted[input] = after;
    }
  }
  return wanted;
}

class KernelChooser {
 public:
  explicit KernelChooser(Segment& segment) : segment_(segment), wanted_(WantedLayouts(segment)) {}

  void Run() {
    for (Step& step : std::exchange(segment_.steps, {})) {
      const OpDesc& source = *step.source->desc;
      try {
        Add(std::move(step));
      } catch (Error& error) {
        error.Blame(source.type, source.origin);
        throw;
      }
    }
    for (auto& port : segment_.outputs) {
      if (producers_.contains(port.value))
        port.value = InLayout(port.value, {}, producers_[port.value]);
    }
  }

 private:
  // For whom a conversion is made, and where it may run.
  struct Origin {
    const GraphOp* source;
    PlaceChoice place;
  };

  // The value itself, or a copy on that device, which later readers share.
  ValueId OnDevice(ValueId id, Device* device, const Origin& origin) {
    TensorMeta meta = segment_.Meta(id);
    if (meta.device == device) return id;
    const auto [entry, added] = transfers_.try_emplace({id, device});
    if (!added) return entry->second;
    meta.device = device;
    entry->second = segment_.AddValue(meta);
    Step step{{&GetOp(op_names::kCopy), {{"layout", meta.layout}}, {{id}}, {{entry->second}}},
              origin.source,
              origin.place};
    step.kernel_name = Join({"transfer/", device != nullptr ? "to_device" : "to_host"});
    step.transfers = true;
    step.kernel = [](const KernelContext& ctx) {
      const Tensor& from = ctx.InputTensor("X");
      const Tensor& to = ctx.OutputTensor("Out");
      to.storage()->MarkWritten();
      CopyMemory(to.device(), to.address(), from.device(), from.address(), from.bytes());
    };
    producers_[entry->second] = origin;
    segment_.steps.push_back(std::move(step));
    return entry->second;
  }

  // Likewise, in that layout.
  ValueId InLayout(ValueId id, const Layout& layout, const Origin& origin) {
    TensorMeta meta = segment_.Meta(id);
    if (SameMemoryOrder(meta.shape, meta.layout, layout)) return id;
    const auto [entry, added] = copies_.try_emplace({id, Strides(meta.shape, layout)});
    if (added) {
      const Device* device = origin.place.device;
      const bool is_for_device = (meta.device != nullptr && layout.empty()) ||
                                 (device != nullptr && device->traits().copies_to_any_layout);
      const PlaceChoice place = is_for_device ? origin.place : PlaceChoice{};
      entry->second = segment_.AddValue(std::move(meta));
      Add({{&GetOp(op_names::kCopy), {{"layout", layout}}, {{id}}, {{entry->second}}},
           origin.source,
           place});
    }
    return entry->second;
  }

  // Tuned kernels come first, then the place's, then the CPU's. The turn -1 never comes.
  static int TurnOf(const KernelDef& kernel, const PlaceChoice& place) {
    if (kernel.is_tuned) return place.takes_tuned() ? 0 : -1;
    return kernel.place == place.name ? 1 : kernel.place == kCpu ? 2 : -1;
  }

  PrepareContext::Choices Prepare(Step& step) {
    const DataType dtype = KernelTypeOf(step.call, segment_);
    const std::vector<KernelDef> kernels = KernelsOf(step.call.def->type);
    PrepareContext::Surroundings surroundings{step.fused, {}, step.source->shares_digest};
    if (const auto& first = step.call.outputs[0]; !first.empty() && first[0] < std::ssize(wanted_))
      surroundings.wanted_layout = wanted_[first[0]];
    for (const int turn : {0, 1, 2}) {
      for (const KernelDef& kernel : kernels) {
        if (TurnOf(kernel, step.place) != turn || !kernel.dtypes.Has(dtype)) continue;
        PrepareContext context(step.call, segment_, step.place.asked_for,
                               kernel.place == kCpu ? nullptr : step.place.device,
                               step.source->desc.get());
        context.surroundings = surroundings;
        step.kernel = kernel.prepare(context);
        if (!step.kernel) continue;
        const std::string& detail = context.choices().detail;
        step.kernel_name =
            Join({step.call.def->type, "/", kernel.name, detail.empty() ? "" : ":", detail});
        step.place = {kernel.place, step.place.asked_for, context.device()};
        return std::move(context.choices());
      }
    }
    Fail(ErrorKind::kType, {"there is no kernel of ", step.call.def->type, " for ", dtype, " on ",
                            step.place.name, " or the CPU"});
  }

  void Add(Step step) {
    // InferShape copies metas whole, but only a kernel may choose a layout.
    ForEachValue(step.call.outputs, [&](ValueId id) { segment_.metas[id].layout.clear(); });
    const Origin origin{step.source, step.place};
    PrepareContext::Choices choices = Prepare(step);
    const bool is_view = choices.viewed_input >= 0;
    for (size_t slot = 0; slot < step.call.inputs.size(); ++slot) {
      for (ValueId& id : step.call.inputs[slot]) {
        if (id == kNoValue) continue;
        const auto& layout = choices.input_layouts.try_emplace(slot, Layout{}).first->second;
        if (layout) id = InLayout(id, *layout, origin);
        if (!is_view) id = OnDevice(id, step.place.device, origin);
      }
    }
    if (is_view) step.viewed = step.call.inputs[choices.viewed_input][0];
    bool all_empty = true;
    for (size_t slot = 0; slot < step.call.outputs.size(); ++slot) {
      for (const ValueId id : step.call.outputs[slot]) {
        TensorMeta& meta = segment_.metas[id];
        const Layout& layout = choices.output_layouts[slot];
        if (!SameMemoryOrder(meta.shape, layout, {})) meta.layout = layout;
        all_empty = all_empty && IsKnown(meta.shape) && meta.numel() == 0 && !meta.sparse() &&
                    meta.lod.source != id;
        meta.device = is_view ? segment_.Meta(step.viewed).device : step.place.device;
        producers_[id] = origin;
      }
    }

    step.skipped = (all_empty && !step.call.def->has_effects) || is_view;
    step.replayable = choices.replayable;
    step.in_place = step.call.def->in_place;
    for (auto& pair : choices.in_place) step.in_place.push_back(std::move(pair));
    step.scratch_bytes = step.skipped ? 0 : choices.scratch_bytes;
    segment_.steps.push_back(std::move(step));
  }

  Segment& segment_;
  std::vector<Layout> wanted_;
  std::map<std::pair<ValueId, Ints>, ValueId> copies_;
  std::map<std::pair<ValueId, Device*>, ValueId> transfers_;
  std::map<ValueId, Origin> producers_;
};

}  // namespace

void ChooseKernels(Segment& segment) { KernelChooser(segment).Run(); }

}  // namespace oarlock
