#include <utility>

#include "framework/passes/op_names.h"
#include "framework/passes/passes.h"

namespace oarlock {
namespace {

class KernelChooser {
 public:
  explicit KernelChooser(Segment& segment) : segment_(segment) {}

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
    for (auto& port : segment_.outputs)
      port.value = InLayout(port.value, {}, producers_[port.value]);
  }

 private:
  // The value itself, or a copy in that layout, which later readers share.
  ValueId InLayout(ValueId id, const Layout& layout, const GraphOp* source) {
    TensorMeta meta = segment_.Meta(id);
    if (SameMemoryOrder(meta.shape, meta.layout, layout)) return id;
    const auto [entry, added] = copies_.try_emplace({id, Strides(meta.shape, layout)});
    if (added) {
      entry->second = segment_.AddValue(std::move(meta));
      Add({{&GetOp(op_names::kCopy), {{"layout", layout}}, {{id}}, {{entry->second}}}, source});
    }
    return entry->second;
  }

  PrepareContext::Choices Prepare(Step& step) {
    const DataType dtype = KernelTypeOf(step.call, segment_);
    const std::vector<KernelDef> kernels = KernelsOf(step.call.def->type);
    for (const std::string& place : {step.place.name, std::string(kCpu)}) {
      for (const KernelDef& kernel : kernels) {
        if (kernel.place != place || !kernel.dtypes.Has(dtype)) continue;
        PrepareContext context(step.call, segment_, step.place.asked_for);
        step.kernel = kernel.prepare(context);
        if (!step.kernel) continue;
        const std::string& detail = context.choices().detail;
        step.kernel_name =
            Join({step.call.def->type, "/", kernel.name, detail.empty() ? "" : ":", detail});
        step.place.name = place;
        return std::move(context.choices());
      }
    }
    Fail(ErrorKind::kType, {"there is no kernel of ", step.call.def->type, " for ", dtype, " on ",
                            step.place.name, " or the CPU"});
  }

  void Add(Step step) {
    // InferShape copies metas whole, but only a kernel may choose a layout.
    ForEachValue(step.call.outputs, [&](ValueId id) { segment_.metas[id].layout.clear(); });
    PrepareContext::Choices choices = Prepare(step);
    for (size_t slot = 0; slot < step.call.inputs.size(); ++slot) {
      for (ValueId& id : step.call.inputs[slot]) {
        if (id != kNoValue) id = InLayout(id, choices.input_layouts[slot], step.source);
      }
    }
    bool all_empty = true;
    for (size_t slot = 0; slot < step.call.outputs.size(); ++slot) {
      for (const ValueId id : step.call.outputs[slot]) {
        TensorMeta& meta = segment_.metas[id];
        const Layout& layout = choices.output_layouts[slot];
        if (!SameMemoryOrder(meta.shape, layout, {})) meta.layout = layout;
        all_empty = all_empty && IsKnown(meta.shape) && meta.numel() == 0 && !meta.sparse() &&
                    meta.lod.source != id;
        producers_[id] = step.source;
      }
    }
    if (choices.viewed_input >= 0) step.viewed = step.call.inputs[choices.viewed_input][0];
    step.skipped = all_empty || step.viewed != kNoValue;
    step.scratch_bytes = step.skipped ? 0 : choices.scratch_bytes;
    segment_.steps.push_back(std::move(step));
  }

  Segment& segment_;
  std::map<std::pair<ValueId, Ints>, ValueId> copies_;
  std::map<ValueId, const GraphOp*> producers_;
};

}  // namespace

void ChooseKernels(Segment& segment) { KernelChooser(segment).Run(); }

}  // namespace oarlock
