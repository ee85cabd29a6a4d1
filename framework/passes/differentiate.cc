#include "framework/passes/differentiate.h"

#include <algorithm>
#include <set>

#include "framework/builder.h"
#include "framework/gradient_op.h"
#include "framework/passes/op_names.h"

namespace oarlock {
namespace {

Slots<Value> ForwardInputs(const Builder& builder) {
  Slots<Value> inputs;
  for (const SlotDef& slot : builder.def().forward->inputs) {
    inputs.push_back(builder.Count(slot.name) > 0 ? builder.Ins(slot.name) : Values{});
  }
  return inputs;
}

void ApplyRule(Builder& builder) {
  const OpDef& forward = *builder.def().forward;
  const bool can_replay = !forward.random && ForwardCallOf(builder.call());
  for (size_t i = 0; can_replay && i < forward.outputs.size(); ++i) {
    const int position = builder.def().FindInput(forward.outputs[i].name);
    if (position < 0 || !builder.inputs()[position].empty()) continue;
    builder.inputs()[position] =
        builder.emitter().Apply(forward, builder.call().attrs, ForwardInputs(builder))[i];
  }
  forward.gradient(builder);
}

class ReverseSweep {
 public:
  explicit ReverseSweep(Builder& builder) : builder_(builder), forward_(*builder.def().forward) {
    for (const SlotDef& slot : forward_.outputs) {
      const Value gradient = builder.In(GradName(slot.name));
      among_shares_ = among_shares_ || (gradient && CarriesGradient(gradient.meta(), true));
    }
  }

  void Run() {
    const Slots<Value> inputs = ForwardInputs(builder_);
    Activate(forward_.inputs, inputs);
    const std::vector<Emitter::Record> records = Replay(inputs);
    for (const auto& record : records) {
      if (Propagates(record)) Activate(record.def->outputs, record.outputs);
    }
    std::for_each(records.rbegin(), records.rend(), [&](const auto& record) { Reverse(record); });
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (forward_.inputs[i].Is(kNoGrad)) continue;
      builder_.Set(GradName(forward_.inputs[i].name), GradientsOf(inputs[i]));
    }
  }

 private:
  std::vector<Emitter::Record> Replay(const Slots<Value>& inputs) {
    Emitter& emitter = builder_.emitter();
    std::optional<OpCall> call = ForwardCallOf(builder_.call());
    if (!call || forward_.random) Fail(ErrorKind::kUnimplemented, {"it needs a gradient rule"});
    emitter.lowering().Describe(*call);
    const auto first = std::ssize(emitter.tape());
    Builder replay(*call, emitter, inputs);
    forward_.decompose(replay);
    std::vector records(emitter.tape().begin() + first, emitter.tape().end());
    for (size_t slot = 0; slot < forward_.outputs.size(); ++slot) {
      const std::string& name = forward_.outputs[slot].name;
      for (size_t i = 0; i < replay.outputs()[slot].size(); ++i) {
        const Value& output = replay.outputs()[slot][i];
        if (const Value given = builder_.In(name, i)) computed_[output.tag] = given.id;
        Accumulate(output, builder_.In(GradName(name), i));
      }
    }
    return records;
  }

  void Activate(const std::vector<SlotDef>& slots, const Slots<Value>& values) {
    for (size_t i = 0; i < slots.size(); ++i) {
      for (const Value& value : values[i]) {
        if (value && !slots[i].Is(kNoGrad) && CarriesGradient(value.meta(), among_shares_))
          active_.insert(value.tag);
      }
    }
  }

  bool Propagates(const Emitter::Record& record) const {
    for (size_t i = 0; !record.def->not_differentiable && i < record.inputs.size(); ++i) {
      for (const Value& value : record.inputs[i]) {
        if (!record.def->inputs[i].Is(kNoGrad) && active_.contains(value.tag)) return true;
      }
    }
    return false;
  }

  void Accumulate(const Value& value, const Value& gradient) {
    if (!gradient) return;
    Value& total = gradients_[value.tag];
    total = total ? Call(op_names::kAdd, {total, gradient}) : gradient;
  }

  // Empty if none of them has one.
  Values GradientsOf(const Values& values) {
    Values gradients;
    for (const Value& value : values) gradients.push_back(gradients_[value.tag]);
    const auto present = [](const Value& value) { return static_cast<bool>(value); };
    return std::any_of(gradients.begin(), gradients.end(), present) ? gradients : Values{};
  }

  // A forward output that the gradient op was given is used as it is, not computed again.
  Values PreferComputed(Values values) const {
    for (Value& value : values) {
      if (const auto found = computed_.find(value.tag); found != computed_.end())
        value.id = found->second;
    }
    return values;
  }

  void Reverse(const Emitter::Record& record) {
    const OpDef& def = *record.def;
    std::map<std::string, Values> offered;
    for (size_t i = 0; i < def.outputs.size(); ++i) {
      Values gradients = GradientsOf(record.outputs[i]);
      if (gradients.empty() || def.outputs[i].Is(kNoGrad)) continue;
      offered[GradName(def.outputs[i].name)] = std::move(gradients);
    }
    if (offered.empty() || !Propagates(record)) return;
    for (size_t i = 0; i < def.inputs.size(); ++i) {
      offered[def.inputs[i].name] = PreferComputed(record.inputs[i]);
    }
    for (size_t i = 0; i < def.outputs.size(); ++i) {
      offered[def.outputs[i].name] = PreferComputed(record.outputs[i]);
    }

    const OpDef& gradient = GradientOpOf(def);
    Slots<Value> inputs;
    for (const SlotDef& slot : gradient.inputs) inputs.push_back(offered[slot.name]);
    const Slots<Value> results =
        builder_.emitter().Apply(gradient, record.attrs, std::move(inputs));
    for (size_t i = 0; i < def.inputs.size(); ++i) {
      const int position = gradient.FindOutput(GradName(def.inputs[i].name));
      for (size_t k = 0; position >= 0 && k < results[position].size(); ++k) {
        const Value& input = record.inputs[i][k];
        if (active_.contains(input.tag)) Accumulate(input, results[position][k]);
      }
    }
  }

  Builder& builder_;
  const OpDef& forward_;
  bool among_shares_ = false;
  std::set<int> active_;
  std::map<int, Value> gradients_;
  std::map<int, ValueId> computed_;
};

void FillUnsetWithZeros(Builder& builder) {
  for (size_t slot = 0; slot < builder.outputs().size(); ++slot) {
    const std::string& name = builder.def().outputs[slot].name;
    Values& gradients = builder.outputs()[slot];
    gradients.resize(builder.OutputCount(name));
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (gradients[i]) continue;
      const TensorMeta& meta = builder.Output(name, i);
      gradients[i] = CallAll(builder.emitter(), op_names::kFill, {},
                             {{"shape", meta.shape}, {"dtype", meta.dtype}})[0];
    }
  }
}

}  // namespace

void DecomposeGradient(Builder& builder) {
  if (builder.def().forward->gradient) {
    ApplyRule(builder);
  } else {
    ReverseSweep(builder).Run();
  }
  FillUnsetWithZeros(builder);
}

}  // namespace oarlock
