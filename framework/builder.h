#pragma once

#include <span>

#include "framework/op_context.h"

namespace oarlock {

class Emitter;

// A tensor that is yet to be computed. Its shape is fully known. A default Value is "absent".
struct Value {
  Emitter* emitter = nullptr;
  ValueId id = kNoValue;
  // Equal computations share an id. Gradients are kept apart by this, which no two results share.
  int tag = -1;

  explicit operator bool() const { return id != kNoValue; }
  const TensorMeta& meta() const;
  const Shape& shape() const { return meta().shape; }
  DataType dtype() const { return meta().dtype; }
  int64_t rank() const { return meta().rank(); }
};

using Values = std::vector<Value>;

struct NamedAttribute {
  std::string_view name;
  Attribute value;
};
using AttributeList = std::initializer_list<NamedAttribute>;

// Turns a call into ops that have kernels, and returns its outputs.
class Lowering : public ValueTable {
 public:
  virtual Slots<ValueId> Lower(OpCall call) = 0;
  // Infers the call's outputs, and gives each a number.
  virtual void Describe(OpCall& call) = 0;
};

// Applies ops to Values, and remembers what it applied so that it can be differentiated.
class Emitter {
 public:
  struct Record {
    const OpDef* def;
    Attributes attrs;
    Slots<Value> inputs;
    Slots<Value> outputs;
  };

  explicit Emitter(Lowering& lowering) : lowering_(&lowering) {}

  Slots<Value> Apply(const OpDef& def, const Attributes& attrs, Slots<Value> inputs);
  Slots<Value> Wrap(const Slots<ValueId>& ids);

  Lowering& lowering() const { return *lowering_; }
  const std::vector<Record>& tape() const { return tape_; }

 private:
  Lowering* lowering_;
  std::vector<Record> tape_;
  int next_tag_ = 0;
};

// Applies an op to one Value for each input slot, in the order of its declaration; a list slot
// takes all that remain. Returns the first output, or the first of every output slot.
Value Call(std::string_view type, std::initializer_list<Value> inputs, AttributeList attrs = {});
Values CallAll(std::string_view type, std::initializer_list<Value> inputs,
               AttributeList attrs = {});
Values CallAll(Emitter& emitter, std::string_view type, std::span<const Value> inputs,
               AttributeList attrs = {});

// The context of a decomposition or a gradient rule.
class Builder : public OpContext {
 public:
  Builder(const OpCall& call, Emitter& emitter, Slots<Value> inputs);

  // Absent if the slot is.
  Value In(std::string_view slot, size_t index = 0) const;
  const Values& Ins(std::string_view slot) const;
  void Set(std::string_view slot, Value value);
  void Set(std::string_view slot, Values values);

  // In a gradient rule: In("<output>@GRAD") and Set("<input>@GRAD"). A gradient left unset is zero.
  Value Grad(std::string_view output) const;
  void SetGrad(std::string_view input, Value value);

  Emitter& emitter() const { return *emitter_; }
  Slots<Value>& inputs() { return inputs_; }
  Slots<Value>& outputs() { return outputs_; }

 private:
  Emitter* emitter_;
  Slots<Value> inputs_;
  Slots<Value> outputs_;
};

}  // namespace oarlock
