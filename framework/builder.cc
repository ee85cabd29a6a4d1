#include "framework/builder.h"

#include <algorithm>

#include "framework/registry.h"

namespace oarlock {

const TensorMeta& Value::meta() const {
  OARLOCK_CHECK_AS(kState, *this, "its decomposition uses a value that is absent");
  return emitter->lowering().Meta(id);
}

Slots<Value> Emitter::Apply(const OpDef& def, const Attributes& attrs, Slots<Value> inputs) {
  OpCall call{&def, ResolveAttributes(def, attrs)};
  for (const Values& slot : inputs) {
    auto& ids = call.inputs.emplace_back();
    for (const Value& value : slot) ids.push_back(value.id);
  }
  Slots<Value> outputs = Wrap(lowering_->Lower(call));
  tape_.push_back({&def, std::move(call.attrs), std::move(inputs), outputs});
  return outputs;
}

Slots<Value> Emitter::Wrap(const Slots<ValueId>& ids) {
  Slots<Value> values(ids.size());
  for (size_t slot = 0; slot < ids.size(); ++slot) {
    for (const ValueId id : ids[slot]) values[slot].push_back({this, id, next_tag_++});
  }
  return values;
}

Values CallAll(Emitter& emitter, std::string_view type, std::span<const Value> inputs,
               AttributeList attrs) {
  const OpDef& def = GetOp(type);
  Slots<Value> slots(def.inputs.size());
  size_t slot = 0;
  for (const Value& value : inputs) {
    OARLOCK_CHECK_AS(kState, slot < slots.size(), "it passes too many inputs to ", type);
    if (value) slots[slot].push_back(value);
    if (!def.inputs[slot].Is(kList)) ++slot;
  }
  Attributes named;
  for (const auto& [name, value] : attrs) {
    OARLOCK_CHECK_AS(kState, def.FindAttr(name), "it passes the unknown attribute ", name, " to ",
                     type);
    named.emplace(name, value);
  }
  Values firsts;
  for (const Values& output : emitter.Apply(def, named, std::move(slots))) {
    firsts.push_back(output.empty() ? Value{} : output.front());
  }
  return firsts;
}

Values CallAll(std::string_view type, std::initializer_list<Value> inputs, AttributeList attrs) {
  OARLOCK_CHECK_AS(kState, inputs.size() > 0 && *inputs.begin(), "it passes no first input to ",
                   type);
  return CallAll(*inputs.begin()->emitter, type, inputs, attrs);
}

Value Call(std::string_view type, std::initializer_list<Value> inputs, AttributeList attrs) {
  return CallAll(type, inputs, attrs).front();
}

Builder::Builder(const OpCall& call, Emitter& emitter, Slots<Value> inputs)
    : OpContext(call, emitter.lowering()),
      emitter_(&emitter),
      inputs_(std::move(inputs)),
      outputs_(call.def->outputs.size()) {}

Value Builder::In(std::string_view slot, size_t index) const {
  const int position = def().FindInput(slot);
  return position >= 0 && index < inputs_[position].size() ? inputs_[position][index] : Value{};
}

const Values& Builder::Ins(std::string_view slot) const { return inputs_[def().InputIndex(slot)]; }

void Builder::Set(std::string_view slot, Value value) {
  Set(slot, value ? Values{value} : Values{});
}

void Builder::Set(std::string_view slot, Values values) {
  outputs_[def().OutputIndex(slot)] = std::move(values);
}

Value Builder::Grad(std::string_view output) const { return In(GradName(output)); }
void Builder::SetGrad(std::string_view input, Value value) { Set(GradName(input), value); }

}  // namespace oarlock
