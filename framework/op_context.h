#pragma once

#include <optional>

#include "framework/op_def.h"
#include "framework/tensor_meta.h"
#include "platform/errors.h"

namespace oarlock {

using ValueId = int;
inline constexpr ValueId kNoValue = -1;

// One list for each slot, in the order of the op's declaration.
template <class T>
using Slots = std::vector<std::vector<T>>;

template <class Visit>
void ForEachValue(const Slots<ValueId>& slots, const Visit& visit) {
  for (const auto& ids : slots) {
    for (const ValueId id : ids) {
      if (id != kNoValue) visit(id);
    }
  }
}

// An op applied to numbered values, with every attribute resolved.
struct OpCall {
  const OpDef* def = nullptr;
  Attributes attrs;
  Slots<ValueId> inputs;
  Slots<ValueId> outputs;
};

// Its inputs, and then its outputs.
template <class Visit>
void ForEachValue(const OpCall& call, const Visit& visit) {
  ForEachValue(call.inputs, visit);
  ForEachValue(call.outputs, visit);
}

class ValueTable {
 public:
  virtual ~ValueTable() = default;
  virtual const TensorMeta& Meta(ValueId id) const = 0;
  // The elements of an integer tensor, or nothing while a Program is being built.
  virtual std::optional<Ints> IntContents(ValueId /*id*/) { return std::nullopt; }
  // Likewise, of float32 or float64.
  virtual std::optional<Floats> FloatContents(ValueId /*id*/) { return std::nullopt; }
};

// What InferShape, decompositions and kernels can all ask about the op at hand.
class OpContext {
 public:
  OpContext(const OpCall& call, ValueTable& table) : call_(&call), table_(&table) {}

  const OpCall& call() const { return *call_; }
  const OpDef& def() const { return *call_->def; }
  ValueTable& table() const { return *table_; }

  // False also for a slot that the op does not declare, so that ops can share rules.
  bool Has(std::string_view slot, size_t index = 0) const;
  size_t Count(std::string_view slot) const;
  const TensorMeta& Input(std::string_view slot, size_t index = 0) const;

  bool HasOutput(std::string_view slot) const;
  size_t OutputCount(std::string_view slot) const;
  const TensorMeta& Output(std::string_view slot, size_t index = 0) const;

  // The elements of all the slot's tensors, for shapes given as tensors. While a Program is being
  // built there are none; later, asking makes the Plan compute them first.
  std::optional<Ints> IntContents(std::string_view slot) const;
  // Likewise, of one tensor of float32 or float64.
  std::optional<Floats> FloatContents(std::string_view slot) const;

  bool HasAttr(std::string_view name) const;
  bool Bool(std::string_view name) const;
  int64_t Int(std::string_view name) const;
  double Float(std::string_view name) const;
  const std::string& String(std::string_view name) const;
  const Ints& IntList(std::string_view name) const;
  const Floats& FloatList(std::string_view name) const;
  const Strings& StringList(std::string_view name) const;
  DataType Type(std::string_view name) const;
  // A string attribute that must be one of `choices`.
  const std::string& Choice(std::string_view name,
                            std::initializer_list<std::string_view> choices) const;

 protected:
  ValueId InputId(std::string_view slot, size_t index) const;
  ValueId OutputId(std::string_view slot, size_t index) const;

 private:
  template <class T>
  const T& Get(std::string_view name) const;

  const OpCall* call_;
  ValueTable* table_;
};

class ShapeContext : public OpContext {
 public:
  ShapeContext(const OpCall& call, ValueTable& table);

  void Set(std::string_view slot, const TensorMeta& meta);
  // The next element of a list slot.
  void Append(std::string_view slot, const TensorMeta& meta);

  // The input, after checking its rank.
  const TensorMeta& InputOfRank(std::string_view slot, int64_t least, int64_t most) const;
  // Each of these passes if the slot is absent, or if an unknown size may yet fit.
  void ExpectShape(std::string_view slot, const Shape& shape) const;
  void ExpectNumel(std::string_view slot, int64_t numel) const;
  void ExpectSameType(std::string_view slot, std::string_view as) const;
  void ExpectLike(std::string_view slot, std::string_view as) const;

  Slots<TensorMeta> TakeOutputs() { return std::move(outputs_); }

 private:
  Slots<TensorMeta> outputs_;
};

// Checks the call's inputs against the schema, then runs InferShape.
Slots<TensorMeta> InferOutputs(const OpCall& call, ValueTable& table);

// Throws if a caller names another number of variables for a list slot than the op gives.
void CheckOutputCount(const SlotDef& slot, size_t named, size_t inferred);

}  // namespace oarlock
