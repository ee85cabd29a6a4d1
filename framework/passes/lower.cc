#include <algorithm>
#include <bit>

#include "framework/builder.h"
#include "framework/gradient_op.h"
#include "framework/passes/constant_values.h"
#include "framework/passes/op_names.h"
#include "framework/passes/passes.h"
#include "framework/summary.h"
#include "platform/flags.h"

namespace oarlock {
namespace {

// Unwinds the lowering of an op whose shape needs a value that this segment computes.
struct NotComputedYet {};

// The attribute use_mkldnn asks for oneDNN on a host place, unless FLAGS_use_mkldnn has made an
// Executor settle for the CPU's kernels.
PlaceChoice PlaceFor(const OpDesc& op, const PlaceChoice& place) {
  const bool may_switch = place.name == kMkldnn || (place.name == kCpu && place.asked_for);
  return may_switch && op.Flag("use_mkldnn") != 0 ? PlaceChoice{std::string(kMkldnn)} : place;
}

Ints IntsOf(const Tensor& tensor) { return tensor.ToInts(); }

Ints DoubleBitsOf(const Tensor& tensor) {
  const Tensor values = tensor.On(nullptr);
  Ints bits(values.numel());
  for (size_t i = 0; i < bits.size(); ++i) {
    bits[i] = std::bit_cast<int64_t>(values.dtype() == DataType::kFloat32
                                         ? double{values.data<float>()[i]}
                                         : values.data<double>()[i]);
  }
  return bits;
}

class Lowerer final : public Lowering, public Summarizer {
 public:
  using Explain = std::function<std::string(const std::string&)>;

  Lowerer(const Graph& graph, std::span<const Variable> frame, const Explain& explain_missing,
          const Strings& kept)
      : graph_(graph), frame_(frame), explain_missing_(explain_missing), kept_(kept) {}

  Segment Run(size_t begin, size_t limit, const PlaceChoice& place) {
    size_t end = begin;
    bool shapes_known = true;
    while (shapes_known && end < limit && graph_.ops[end].call.def->control == nullptr) {
      source_ = &graph_.ops[end];
      place_ = PlaceFor(*source_->desc, place);
      try {
        shapes_known = LowerSource();
      } catch (const NotComputedYet&) {
        OARLOCK_CHECK_AS(kState, end > begin, "op '", source_->desc->type,
                         "' needs the elements of a value that it computes itself");
        break;
      } catch (Error& error) {
        error.Blame(source_->desc->type, source_->desc->origin);
        throw;
      }
      ++end;
    }
    segment_.end = end;
    segment_.device = place.device;
    for (const auto& [graph_value, value] : written_) {
      if (graph_.values[graph_value].needed_until > end)
        segment_.outputs.push_back({graph_value, value});
    }
    return std::move(segment_);
  }

  const TensorMeta& Meta(ValueId id) const override { return segment_.metas[id]; }

  std::optional<Ints> IntContents(ValueId id) override { return Guarded(id, IntsOf); }

  std::optional<Floats> FloatContents(ValueId id) override {
    Floats values;
    for (const int64_t bits : Guarded(id, DoubleBitsOf))
      values.push_back(std::bit_cast<double>(bits));
    return values;
  }

  Ints Summarize(ValueId id, Summary summary) override { return Guarded(id, summary); }

  void Describe(OpCall& call) override {
    ForEachValue(call.inputs, [&](ValueId id) {
      OARLOCK_CHECK_AS(kUnimplemented, IsKnown(Meta(id).shape), call.def->type,
                       " cannot follow an op whose shape depends on data within one decomposition");
    });
    Slots<TensorMeta> metas = InferOutputs(call, *this);
    call.outputs.assign(metas.size(), {});
    for (size_t slot = 0; slot < metas.size(); ++slot) {
      for (TensorMeta& meta : metas[slot]) {
        if (IsKnown(meta.shape) || !call.def->data_dependent_shape)
          ByteSize(meta.dtype, meta.shape);
        const ValueId id = call.outputs[slot].emplace_back(segment_.AddValue(std::move(meta)));
        if (LoDMeta& lod = segment_.metas[id].lod; !lod.empty() && lod.source == kNoValue)
          lod.source = id;
      }
    }
  }

  Slots<ValueId> Lower(OpCall call) override {
    Describe(call);
    if (HasKernel(call)) return AddStep(std::move(call));
    if (std::optional<OpCall> wide = WithWidenedInputs(call)) {
      return Conform(call, Lower(std::move(*wide)), /*narrow=*/true);
    }
    if (!call.def->decompose) return AddStep(std::move(call));
    if (IsVastButEmpty(call)) return Conform(call, EmptyOutputs(call), /*narrow=*/false);
    Emitter emitter(*this);
    Builder builder(call, emitter, emitter.Wrap(call.inputs));
    decomposing_.push_back(call.def);
    call.def->decompose(builder);
    decomposing_.pop_back();
    Slots<ValueId> results;
    for (const Values& values : builder.outputs()) {
      auto& ids = results.emplace_back();
      for (const Value& value : values) ids.push_back(value.id);
    }
    return Conform(call, std::move(results), /*narrow=*/false);
  }

 private:
  // What `read` says of a constant, or of an input of the segment. That then fits only inputs of
  // which it says the same.
  Ints Guarded(ValueId id, Ints (*read)(const Tensor&)) {
    const auto& inputs = segment_.inputs;
    const auto port =
        std::find_if(inputs.begin(), inputs.end(), [&](const auto& p) { return p.value == id; });
    if (port == inputs.end()) {
      if (!constants_.IsConstant(id)) throw NotComputedYet{};
      return read(constants_.ValueOf(id));
    }
    for (const auto& guard : segment_.guards) {
      if (guard.graph_value == port->graph_value && guard.read == read) return guard.contents;
    }
    segment_.guards.push_back({port->graph_value, read, read(frame_[port->graph_value].tensor())});
    return segment_.guards.back().contents;
  }

  // A decomposition may take a step for each index of an axis, however little there is to compute.
  bool IsVastButEmpty(const OpCall& call) const {
    bool is_vast = false;
    bool is_empty = !call.def->has_effects;
    ForEachValue(call.inputs, [&](ValueId id) {
      for (const int64_t size : Meta(id).shape) is_vast = is_vast || size > 1 << 20;
    });
    ForEachValue(call.outputs, [&](ValueId id) {
      const TensorMeta& meta = Meta(id);
      is_empty = is_empty && IsKnown(meta.shape) && meta.numel() == 0 && !meta.sparse() &&
                 meta.lod.source != id;
    });
    return is_vast && is_empty;
  }

  Slots<ValueId> EmptyOutputs(const OpCall& call) {
    Slots<ValueId> results = call.outputs;
    const OpDef& fill = GetOp(op_names::kFill);
    for (auto& ids : results) {
      for (ValueId& id : ids) {
        const Attributes attrs{{"shape", Meta(id).shape}, {"dtype", Meta(id).dtype}};
        id = Lower(
            {&fill, ResolveAttributes(fill, attrs), Slots<ValueId>(fill.inputs.size())})[0][0];
      }
    }
    return results;
  }

  // Returns whether the shapes of the op's outputs are known.
  bool LowerSource() {
    OpCall call = source_->call;
    for (size_t slot = 0; slot < call.inputs.size(); ++slot) {
      for (ValueId& id : call.inputs[slot]) {
        if (id != kNoValue) id = Import(id, call.def->inputs[slot].name);
      }
    }
    const Slots<ValueId> results = Lower(call);
    for (size_t slot = 0; slot < results.size(); ++slot) {
      const auto& named = source_->call.outputs[slot];
      CheckOutputCount(call.def->outputs[slot], named.size(), results[slot].size());
      for (size_t i = 0; i < std::min(named.size(), results[slot].size()); ++i) {
        if (named[i] != kNoValue) written_[named[i]] = results[slot][i];
      }
    }
    bool known = true;
    ForEachValue(results, [&](ValueId id) { known = known && IsKnown(Meta(id).shape); });
    return known;
  }

  ValueId Import(ValueId graph_value, const std::string& slot) {
    for (const auto* known : {&written_, &imported_}) {
      if (const auto found = known->find(graph_value); found != known->end()) return found->second;
    }
    const Variable& variable = frame_[graph_value];
    const std::string& name = graph_.values[graph_value].name;
    OARLOCK_CHECK_AS(kState, variable.initialized(), "input ", slot, " is '", name, "', which ",
                     explain_missing_(name));
    const ValueId id = segment_.AddValue(MetaOf(variable));
    if (TensorMeta& meta = segment_.metas[id]; !meta.lod.empty()) meta.lod.source = id;
    segment_.inputs.push_back({graph_value, id});
    if (graph_.values[graph_value].is_steady) segment_.steady.insert(id);
    return imported_[graph_value] = id;
  }

  bool HasKernel(const OpCall& call) {
    // An op may decompose into a plainer call of itself, which only its kernel can end.
    if (!kept_.empty() && std::ranges::count(decomposing_, call.def) == 0)
      return std::ranges::count(kept_, call.def->type) > 0;
    const DataType dtype = KernelTypeOf(call, *this);
    for (const KernelDef& kernel : KernelsOf(call.def->type)) {
      if (!kernel.dtypes.Has(dtype) || (kernel.place != kCpu && kernel.place != place_.name))
        continue;
      if (kernel.is_shortcut && place_.device != nullptr) continue;
      if (kernel.is_tuned && !place_.takes_tuned()) continue;
      // Once steps are laid out it is too late to decompose or widen, so learn now if it declines.
      PrepareContext probe(call, *this, place_.asked_for,
                           kernel.place == kCpu ? nullptr : place_.device);
      const bool has_no_other_way = !kernel.is_tuned && !call.def->decompose &&
                                    (Widened(dtype) == dtype || kernel.place == kCpu);
      if (has_no_other_way || kernel.prepare(probe)) return true;
    }
    return false;
  }

  ValueId Cast(ValueId id, DataType dtype) {
    if (Meta(id).dtype == dtype) return id;
    return Lower({&GetOp(op_names::kCast), {{"dtype", dtype}}, {{id}}})[0][0];
  }

  // 16-bit floats are widened around a whole op, so that all its arithmetic is in float32. Narrow
  // integers wrap the same at any width, so they are widened only around a primitive.
  std::optional<OpCall> WithWidenedInputs(const OpCall& call) {
    const DataType key = KernelTypeOf(call, *this);
    const bool is_half = kHalves.Has(key);
    if (call.def->decompose && (call.def->moves_data || !is_half)) return std::nullopt;
    OpCall wide{call.def, call.attrs, call.inputs};
    for (auto& ids : wide.inputs) {
      for (ValueId& id : ids) {
        if (id == kNoValue) continue;
        const DataType dtype = Meta(id).dtype;
        if (dtype == key || (is_half && kHalves.Has(dtype))) id = Cast(id, Widened(dtype));
      }
    }
    if (is_half && call.def->forward != nullptr) KeepNarrowResults(call, wide);
    return wide.inputs == call.inputs ? std::nullopt : std::optional(std::move(wide));
  }

  // A forward output whose dtype an attribute names stays 16 bits wide, and so does its gradient.
  void KeepNarrowResults(const OpCall& gradient, OpCall& wide) {
    const std::optional<OpCall> forward = ForwardCallOf(wide);
    if (!forward) return;
    const Slots<TensorMeta> outputs = InferOutputs(*forward, *this);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].empty() || !kHalves.Has(outputs[i].front().dtype)) continue;
      const std::string& name = forward->def->outputs[i].name;
      for (const std::string& slot : {name, GradName(name)}) {
        const int position = gradient.def->FindInput(slot);
        if (position >= 0) wide.inputs[position] = gradient.inputs[position];
      }
    }
  }

  // Holds a decomposition's results to what InferShape said of the op.
  Slots<ValueId> Conform(const OpCall& call, Slots<ValueId> results, bool narrow) {
    for (size_t slot = 0; slot < results.size(); ++slot) {
      const std::string& name = call.def->outputs[slot].name;
      results[slot].resize(call.outputs[slot].size(), kNoValue);
      for (size_t i = 0; i < results[slot].size(); ++i) {
        ValueId& id = results[slot][i];
        const TensorMeta& expected = Meta(call.outputs[slot][i]);
        OARLOCK_CHECK_AS(kState, id != kNoValue, "the decomposition of ", call.def->type,
                         " does not set ", name);
        if (narrow) id = Cast(id, expected.dtype);
        const TensorMeta& given = Meta(id);
        OARLOCK_CHECK_AS(kState,
                         given.dtype == expected.dtype && given.shape == expected.shape &&
                             given.kind == expected.kind,
                         "the decomposition of ", call.def->type, " gives ", name, " as ", given,
                         ", but InferShape said ", expected);
        if (expected.lod.source == call.outputs[slot][i]) {
          OARLOCK_CHECK_AS(kState, given.lod.sequences == expected.lod.sequences,
                           "the decomposition of ", call.def->type, " does not give ", name,
                           " the LoD that InferShape said");
        } else if (given.lod.sequences != expected.lod.sequences ||
                   (!given.lod.empty() && given.lod.source != expected.lod.source)) {
          const OpCall view{&GetOp(op_names::kReshape),
                            {{"shape", given.shape}},
                            {{id}},
                            {{call.outputs[slot][i]}}};
          segment_.steps.push_back({view, source_, place_});
          id = call.outputs[slot][i];
        }
      }
    }
    return results;
  }

  Slots<ValueId> AddStep(OpCall call) {
    // A gradient replays its op's decomposition, whose effects have taken place.
    const bool may_merge = !call.def->has_effects || source_->call.def->forward != nullptr;
    auto& alike = steps_by_inputs_[{call.def, call.inputs}];
    for (const size_t index : alike) {
      const Step& earlier = segment_.steps[index];
      if (may_merge && earlier.call.attrs == call.attrs) return earlier.call.outputs;
    }
    if (!call.def->random && flags::Optimizes(Optimization::kMergeSteps))
      alike.push_back(segment_.steps.size());
    return segment_.steps.emplace_back(Step{std::move(call), source_, place_}).call.outputs;
  }

  const Graph& graph_;
  std::span<const Variable> frame_;
  const Explain& explain_missing_;
  const Strings& kept_;
  Segment segment_;
  ConstantValues constants_{segment_};
  const GraphOp* source_ = nullptr;
  PlaceChoice place_;
  std::vector<const OpDef*> decomposing_;
  std::map<ValueId, ValueId> written_;
  std::map<ValueId, ValueId> imported_;
  std::map<std::pair<const OpDef*, Slots<ValueId>>, std::vector<size_t>> steps_by_inputs_;
};

}  // namespace

Segment LowerSegment(const Graph& graph, size_t begin, size_t limit,
                     std::span<const Variable> frame, const PlaceChoice& place,
                     const Lowerer::Explain& explain_missing, const Strings& kept) {
  return Lowerer(graph, frame, explain_missing, kept).Run(begin, limit, place);
}

}  // namespace oarlock
