#include "framework/op_context.h"

#include <algorithm>

namespace oarlock {
namespace {

void CheckInput(const SlotDef& slot, const TensorMeta& meta) {
  OARLOCK_CHECK(HasSaneSizes(meta.shape), "the sizes of input ", slot.name,
                " may multiply to 2^56, but got ", meta);
  if (slot.Is(kAnyKind)) return;
  OARLOCK_CHECK_AS(kType, meta.kind == VarKind::kTensor || (meta.sparse() && slot.Is(kSparse)),
                   "input ", slot.name, " must be a tensor, but got ", meta);
  OARLOCK_CHECK_AS(kType, slot.dtypes.Has(meta.dtype), "input ", slot.name,
                   " must have a dtype among ", slot.dtypes, ", but got ", meta);
  OARLOCK_CHECK(!meta.sparse() || meta.rank() > 0, "input ", slot.name,
                " is SelectedRows, whose value must have rank 1 or more, but got rank 0");
}

}  // namespace

bool OpContext::Has(std::string_view slot, size_t index) const {
  return index < Count(slot) && call_->inputs[def().FindInput(slot)][index] != kNoValue;
}

size_t OpContext::Count(std::string_view slot) const {
  const int position = def().FindInput(slot);
  return position < 0 ? 0 : call_->inputs[position].size();
}

ValueId OpContext::InputId(std::string_view slot, size_t index) const {
  const auto& ids = call_->inputs[def().InputIndex(slot)];
  OARLOCK_CHECK(index < ids.size() && ids[index] != kNoValue, "input ", slot, " is missing");
  return ids[index];
}

ValueId OpContext::OutputId(std::string_view slot, size_t index) const {
  const auto& ids = call_->outputs.at(def().OutputIndex(slot));
  OARLOCK_CHECK(index < ids.size() && ids[index] != kNoValue, "output ", slot, " is missing");
  return ids[index];
}

const TensorMeta& OpContext::Input(std::string_view slot, size_t index) const {
  return table_->Meta(InputId(slot, index));
}

bool OpContext::HasOutput(std::string_view slot) const { return OutputCount(slot) > 0; }

size_t OpContext::OutputCount(std::string_view slot) const {
  const int position = def().FindOutput(slot);
  return position < 0 ? 0 : call_->outputs.at(position).size();
}

const TensorMeta& OpContext::Output(std::string_view slot, size_t index) const {
  return table_->Meta(OutputId(slot, index));
}

std::optional<Ints> OpContext::IntContents(std::string_view slot) const {
  Ints all;
  for (size_t i = 0; i < Count(slot); ++i) {
    const std::optional<Ints> contents = table_->IntContents(InputId(slot, i));
    if (!contents) return std::nullopt;
    all.insert(all.end(), contents->begin(), contents->end());
  }
  return all;
}

std::optional<Floats> OpContext::FloatContents(std::string_view slot) const {
  return table_->FloatContents(InputId(slot, 0));
}

template <class T>
const T& OpContext::Get(std::string_view name) const {
  const auto found = call_->attrs.find(name);
  OARLOCK_CHECK(found != call_->attrs.end(), "attribute ", name, " is not declared");
  const T* value = std::get_if<T>(&found->second.variant());
  OARLOCK_CHECK_AS(kType, value, "attribute ", name, " is declared as ", found->second.type(),
                   " but read as another type");
  return *value;
}

bool OpContext::HasAttr(std::string_view name) const { return call_->attrs.contains(name); }
bool OpContext::Bool(std::string_view name) const { return Get<bool>(name); }
int64_t OpContext::Int(std::string_view name) const { return Get<int64_t>(name); }
double OpContext::Float(std::string_view name) const { return Get<double>(name); }
const std::string& OpContext::String(std::string_view name) const { return Get<std::string>(name); }
const Ints& OpContext::IntList(std::string_view name) const { return Get<Ints>(name); }
const Floats& OpContext::FloatList(std::string_view name) const { return Get<Floats>(name); }
const Strings& OpContext::StringList(std::string_view name) const { return Get<Strings>(name); }
DataType OpContext::Type(std::string_view name) const { return DataTypeFromCode(Int(name)); }

const std::string& OpContext::Choice(std::string_view name,
                                     std::initializer_list<std::string_view> choices) const {
  const std::string& value = String(name);
  OARLOCK_CHECK(std::count(choices.begin(), choices.end(), value), "attribute ", name,
                " must be one of ", Strings(choices.begin(), choices.end()), ", but got '", value,
                "'");
  return value;
}

ShapeContext::ShapeContext(const OpCall& call, ValueTable& table)
    : OpContext(call, table), outputs_(call.def->outputs.size()) {}

void ShapeContext::Set(std::string_view slot, const TensorMeta& meta) {
  outputs_[def().OutputIndex(slot)].clear();
  Append(slot, meta);
}

void ShapeContext::Append(std::string_view slot, const TensorMeta& meta) {
  const auto negative = [](int64_t size) { return size < kUnknown; };
  // One with elements fails for lack of memory instead.
  const bool is_vast_but_empty = std::ranges::count(meta.shape, 0) > 0 && !HasSaneSizes(meta.shape);
  OARLOCK_CHECK(
      meta.rank() <= kMaxRank && std::ranges::none_of(meta.shape, negative) && !is_vast_but_empty,
      "output ", slot, " would have the impossible shape ", meta.shape);
  outputs_[def().OutputIndex(slot)].push_back(meta);
}

const TensorMeta& ShapeContext::InputOfRank(std::string_view slot, int64_t least,
                                            int64_t most) const {
  const TensorMeta& meta = Input(slot);
  OARLOCK_CHECK(least <= meta.rank() && meta.rank() <= most, "input ", slot, " must have rank ",
                least,
                most == least      ? ""
                : most == kMaxRank ? " or more"
                                   : Join({" to ", most}),
                ", but got ", meta);
  return meta;
}

void ShapeContext::ExpectShape(std::string_view slot, const Shape& shape) const {
  OARLOCK_CHECK(!Has(slot) || MayEqual(Input(slot).dense_shape(), shape), "input ", slot,
                " must have shape ", shape, ", but got ", Input(slot));
}

void ShapeContext::ExpectNumel(std::string_view slot, int64_t numel) const {
  OARLOCK_CHECK(!Has(slot) || MayEqual(Input(slot).numel(), numel), "input ", slot, " must have ",
                numel, numel == 1 ? " element" : " elements", ", but got ", Input(slot));
}

void ShapeContext::ExpectSameType(std::string_view slot, std::string_view as) const {
  for (size_t i = 0; i < Count(slot); ++i) {
    OARLOCK_CHECK_AS(kType, Input(slot, i).dtype == Input(as).dtype, "input ", slot,
                     " must have the dtype of ", as, ", which is ", Input(as), ", but got ",
                     Input(slot, i));
  }
}

void ShapeContext::ExpectLike(std::string_view slot, std::string_view as) const {
  ExpectSameType(slot, as);
  ExpectShape(slot, Input(as).dense_shape());
}

Slots<TensorMeta> InferOutputs(const OpCall& call, ValueTable& table) {
  const OpDef& def = *call.def;
  for (size_t i = 0; i < def.inputs.size(); ++i) {
    const SlotDef& slot = def.inputs[i];
    OARLOCK_CHECK(slot.Is(kOptional) || !call.inputs[i].empty(), "input ", slot.name,
                  " is missing");
    for (const ValueId id : call.inputs[i]) {
      if (id != kNoValue) CheckInput(slot, table.Meta(id));
    }
  }
  OARLOCK_CHECK_AS(kUnimplemented, def.infer_shape, "it is declared without InferShape");
  ShapeContext context(call, table);
  def.infer_shape(context);
  Slots<TensorMeta> outputs = context.TakeOutputs();
  for (size_t i = 0; i < outputs.size(); ++i) {
    OARLOCK_CHECK_AS(kState, !outputs[i].empty() || def.outputs[i].Is(kOptional),
                     "its InferShape did not describe output ", def.outputs[i].name);
  }
  return outputs;
}

void CheckOutputCount(const SlotDef& slot, size_t named, size_t inferred) {
  OARLOCK_CHECK(!slot.Is(kList) || named == 0 || named == inferred, "output ", slot.name,
                " must name ", inferred, " variables, but got ", named);
}

}  // namespace oarlock
