#include "framework/op_def.h"

#include "platform/errors.h"

namespace oarlock {
namespace {

int FindSlot(const std::vector<SlotDef>& slots, std::string_view name) {
  for (size_t i = 0; i < slots.size(); ++i) {
    if (slots[i].name == name) return static_cast<int>(i);
  }
  return -1;
}

size_t SlotIndex(const std::vector<SlotDef>& slots, std::string_view name, const char* side) {
  if (const int index = FindSlot(slots, name); index >= 0) return index;
  Strings names;
  for (const SlotDef& slot : slots) names.push_back(slot.name);
  Fail(ErrorKind::kValue, {"there is no ", side, " slot '", name, "'; the slots are ", names, ".",
                           SuggestNearest(name, names)});
}

}  // namespace

int OpDef::FindInput(std::string_view name) const { return FindSlot(inputs, name); }
int OpDef::FindOutput(std::string_view name) const { return FindSlot(outputs, name); }
size_t OpDef::InputIndex(std::string_view name) const { return SlotIndex(inputs, name, "input"); }
size_t OpDef::OutputIndex(std::string_view name) const {
  return SlotIndex(outputs, name, "output");
}

const AttrDef* OpDef::FindAttr(std::string_view name) const {
  for (const AttrDef& attr : attrs) {
    if (attr.name == name) return &attr;
  }
  return nullptr;
}

std::string GradName(std::string_view name) { return Join({name, kGradSuffix}); }

OpDeclaration& OpDeclaration::Doc(std::string_view text) {
  def_->doc = text;
  return *this;
}

OpDeclaration& OpDeclaration::Input(std::string_view name, DataTypes dtypes, unsigned flags) {
  def_->inputs.push_back({std::string(name), dtypes, flags});
  return *this;
}

OpDeclaration& OpDeclaration::Output(std::string_view name, unsigned flags) {
  def_->outputs.push_back({std::string(name), kAnyType, flags});
  return *this;
}

OpDeclaration& OpDeclaration::Attr(std::string_view name, const Attribute& default_value) {
  def_->attrs.push_back({std::string(name), default_value.type(), default_value});
  return *this;
}

OpDeclaration& OpDeclaration::RequiredAttr(std::string_view name, AttrType type) {
  def_->attrs.push_back({std::string(name), type, std::nullopt});
  return *this;
}

OpDeclaration& OpDeclaration::InferShape(ShapeRule rule) {
  def_->infer_shape = std::move(rule);
  return *this;
}

OpDeclaration& OpDeclaration::Decompose(std::initializer_list<std::string_view> primitives,
                                        BuildRule rule) {
  def_->primitives.assign(primitives.begin(), primitives.end());
  def_->decompose = std::move(rule);
  return *this;
}

OpDeclaration& OpDeclaration::Gradient(BuildRule rule) {
  def_->gradient = std::move(rule);
  return *this;
}

OpDeclaration& OpDeclaration::GradientReads(std::initializer_list<std::string_view> slots) {
  def_->gradient_reads.insert(def_->gradient_reads.end(), slots.begin(), slots.end());
  return *this;
}

OpDeclaration& OpDeclaration::SecondGradient(BuildRule rule) {
  def_->second_gradient = std::move(rule);
  return *this;
}

OpDeclaration& OpDeclaration::GradientInferShape(ShapeRule rule) {
  def_->gradient_infer_shape = std::move(rule);
  return *this;
}

OpDeclaration& OpDeclaration::NotDifferentiable() {
  def_->not_differentiable = true;
  return *this;
}

OpDeclaration& OpDeclaration::InPlace(std::string_view input, std::string_view output) {
  def_->in_place.emplace_back(input, output);
  return *this;
}

OpDeclaration& OpDeclaration::MovesData() {
  def_->moves_data = true;
  return *this;
}

OpDeclaration& OpDeclaration::DataDependentShape() {
  def_->data_dependent_shape = true;
  return *this;
}

OpDeclaration& OpDeclaration::Random() {
  def_->random = true;
  return *this;
}

OpDeclaration& OpDeclaration::OnShares() {
  def_->on_shares = true;
  return *this;
}

OpDeclaration& OpDeclaration::Effects() {
  def_->has_effects = true;
  return *this;
}

OpDeclaration& OpDeclaration::Alias() {
  def_->is_alias = true;
  return *this;
}

OpDeclaration& OpDeclaration::Control(ControlRule rule) {
  def_->control = rule;
  return *this;
}

OpDeclaration& OpDeclaration::BlockGradient(BlockGradientRule rule) {
  def_->block_gradient = rule;
  return *this;
}

}  // namespace oarlock
