#include "framework/program.h"

#include <algorithm>
#include <atomic>
#include <set>

#include "framework/registry.h"

namespace oarlock {
namespace {

const Strings& NamesIn(const NamesBySlot& slots, std::string_view slot) {
  static const Strings none;
  const auto found = slots.find(slot);
  return found == slots.end() ? none : found->second;
}

Strings AllNames(const NamesBySlot& slots) {
  Strings all;
  for (const auto& [slot, names] : slots) {
    std::copy_if(names.begin(), names.end(), std::back_inserter(all),
                 [](const std::string& name) { return name != kEmptyName; });
  }
  return all;
}

void CheckCounts(const std::vector<SlotDef>& slots, const NamesBySlot& given, const char* side) {
  for (const SlotDef& slot : slots) {
    const Strings& names = NamesIn(given, slot.name);
    OARLOCK_CHECK(slot.Is(kList) || names.size() <= 1, side, " ", slot.name,
                  " takes one variable, but got ", names);
    OARLOCK_CHECK(!names.empty() || slot.Is(kOptional | kIntermediate), side, " ", slot.name,
                  " is missing");
  }
}

struct DeclaredValues final : ValueTable {
  const TensorMeta& Meta(ValueId id) const override { return vars[id]->meta; }
  std::vector<std::shared_ptr<VarDesc>> vars;
};

// Nothing where the op's outputs cannot be told yet.
std::optional<Slots<TensorMeta>> InferFromDeclarations(const Block& block, const OpDesc& op) {
  OpCall call = ResolveOp(op);
  DeclaredValues table;
  bool known = static_cast<bool>(call.def->infer_shape);
  for (size_t slot = 0; slot < call.inputs.size(); ++slot) {
    const SlotDef& def = call.def->inputs[slot];
    for (const std::string& name : op.Input(def.name)) {
      call.inputs[slot].push_back(name == kEmptyName ? kNoValue
                                                     : static_cast<ValueId>(table.vars.size()));
      if (name == kEmptyName) continue;
      const auto& var = table.vars.emplace_back(block.FindVar(name));
      OARLOCK_CHECK(var, "input ", def.name, " is '", name,
                    "', which this program does not declare");
      known = known && (var->has_shape || (def.Is(kOptional) && def.Is(kAnyKind)));
    }
  }
  if (!known) return std::nullopt;
  Slots<TensorMeta> metas = InferOutputs(call, table);
  for (size_t slot = 0; slot < metas.size(); ++slot) {
    CheckOutputCount(call.def->outputs[slot], op.Output(call.def->outputs[slot].name).size(),
                     metas[slot].size());
  }
  return metas;
}

}  // namespace

const Strings& OpDesc::Input(std::string_view slot) const { return NamesIn(inputs, slot); }
const Strings& OpDesc::Output(std::string_view slot) const { return NamesIn(outputs, slot); }
Strings OpDesc::InputNames() const { return AllNames(inputs); }
Strings OpDesc::OutputNames() const { return AllNames(outputs); }

int64_t OpDesc::Flag(std::string_view name) const {
  const auto found = attrs.find(name);
  if (found == attrs.end()) return 0;
  if (const auto* flag = std::get_if<bool>(&found->second.variant())) return *flag ? 1 : 0;
  const auto* number = std::get_if<int64_t>(&found->second.variant());
  return number != nullptr ? *number : 0;
}

OpCall ResolveOp(const OpDesc& op) {
  const OpDef& def = GetOp(op.type);
  for (const auto& [slot, names] : op.inputs) {
    // Paddle's gradient ops are handed forward slots that ours may have no use for.
    const bool forward_slot = def.forward != nullptr && (def.forward->FindInput(slot) >= 0 ||
                                                         def.forward->FindOutput(slot) >= 0);
    if (!names.empty() && !forward_slot) def.InputIndex(slot);
  }
  for (const auto& [slot, names] : op.outputs) {
    if (!names.empty()) def.OutputIndex(slot);
  }
  CheckCounts(def.inputs, op.inputs, "input");
  CheckCounts(def.outputs, op.outputs, "output");
  return {&def, ResolveAttributes(def, op.attrs), Slots<ValueId>(def.inputs.size()),
          Slots<ValueId>(def.outputs.size())};
}

std::shared_ptr<VarDesc> Block::Var(const std::string& name) {
  auto& var = vars_by_name_[name];
  if (!var) {
    var = vars_.emplace_back(std::make_shared<VarDesc>(VarDesc{name}));
    program_->Touch();
  }
  return var;
}

std::shared_ptr<VarDesc> Block::FindLocalVar(const std::string& name) const {
  const auto found = vars_by_name_.find(name);
  return found == vars_by_name_.end() ? nullptr : found->second;
}

std::shared_ptr<VarDesc> Block::FindVar(const std::string& name) const {
  auto var = FindLocalVar(name);
  return var || parent_ < 0 ? var : program_->block(parent_).FindVar(name);
}

void Block::RemoveVar(const std::string& name) {
  std::erase(vars_, FindLocalVar(name));
  vars_by_name_.erase(name);
  program_->Touch();
}

void Block::InferShape(const OpDesc& op) {
  std::optional<Slots<TensorMeta>> metas;
  try {
    metas = InferFromDeclarations(*this, op);
  } catch (Error& error) {
    error.Blame(op.type, op.origin);
    throw;
  }
  const OpDef& def = GetOp(op.type);
  for (size_t slot = 0; slot < def.outputs.size(); ++slot) {
    const Strings& names = op.Output(def.outputs[slot].name);
    for (size_t i = 0; i < names.size(); ++i) {
      if (names[i] == kEmptyName) continue;
      auto var = FindVar(names[i]);
      if (!var) var = Var(names[i]);
      if (!metas || i >= (*metas)[slot].size()) continue;
      var->meta = (*metas)[slot][i];
      var->has_shape = true;
    }
  }
  program_->Touch();
}

std::shared_ptr<OpDesc> Block::InsertOp(size_t position, OpDesc op) {
  OARLOCK_CHECK_AS(kIndex, position <= ops_.size(), "cannot insert an op at ", position,
                   " in a block of ", ops_.size());
  program_->Touch();
  return *ops_.insert(ops_.begin() + static_cast<ptrdiff_t>(position),
                      std::make_shared<OpDesc>(std::move(op)));
}

void Block::RemoveOp(size_t position) {
  OARLOCK_CHECK_AS(kIndex, position < ops_.size(), "there is no op ", position, " in a block of ",
                   ops_.size());
  ops_.erase(ops_.begin() + static_cast<ptrdiff_t>(position));
  program_->Touch();
}

std::shared_ptr<OpDesc> Block::AppendOp(OpDesc op) {
  InferShape(op);
  return InsertOp(ops_.size(), std::move(op));
}

Program::Program() {
  static std::atomic<uint64_t> next_id = 1;
  id_ = next_id++;
  blocks_.push_back(std::make_unique<Block>(*this, 0, -1));
}

Block& Program::block(int64_t index) const {
  OARLOCK_CHECK_AS(kIndex, 0 <= index && index < std::ssize(blocks_), "there is no block ", index,
                   " in a program of ", blocks_.size());
  return *blocks_[index];
}

Block& Program::AppendBlock(int parent) {
  auto added = std::make_unique<Block>(*this, static_cast<int>(size()), block(parent).index());
  Touch();
  return *blocks_.emplace_back(std::move(added));
}

std::shared_ptr<Program> Program::Clone() const {
  auto copy = std::make_shared<Program>();
  copy->random_seed = random_seed;
  for (const auto& source : blocks_) {
    Block& target = source->index() == 0 ? copy->block(0) : copy->AppendBlock(source->parent());
    for (const auto& var : source->vars()) *target.Var(var->name) = *var;
    for (const auto& op : source->ops()) target.InsertOp(target.ops().size(), *op);
  }
  return copy;
}

std::shared_ptr<Program> Program::CloneForTest() const {
  auto copy = Clone();
  std::set<std::string> dropped;
  std::set<std::string> kept;
  for (const auto& block : copy->blocks_) {
    for (size_t i = block->ops().size(); i-- > 0;) {
      OpDesc& op = *block->ops()[i];
      const bool trains = (op.Flag("op_role") & (kBackward | kOptimize | kLearningRate)) != 0;
      for (const Strings& names : {op.InputNames(), op.OutputNames()}) {
        (trains ? dropped : kept).insert(names.begin(), names.end());
      }
      const OpDef* def = FindOp(op.type);
      if (trains) {
        block->RemoveOp(i);
      } else if (def != nullptr && def->FindAttr("is_test") != nullptr) {
        op.attrs.insert_or_assign("is_test", true);
      }
    }
  }
  for (const std::string& name : dropped) {
    for (const auto& block : copy->blocks_) {
      if (!kept.contains(name) && block->FindLocalVar(name)) block->RemoveVar(name);
    }
  }
  return copy;
}

}  // namespace oarlock
