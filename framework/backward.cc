#include "framework/backward.h"

#include <algorithm>
#include <list>

#include "framework/gradient_op.h"
#include "framework/passes/op_names.h"
#include "framework/registry.h"
#include "platform/function_ref.h"

namespace oarlock {
namespace {

using Rename = FunctionRef<std::string(const std::string&)>;

struct GradientNames {
  Rename input;
  Rename output;
  Rename output_gradient;
  Rename input_gradient;
};

OpDesc MakeGradientOp(const OpDesc& op, const GradientNames& names) {
  const OpDef& def = GetOp(op.type);
  const OpDef& gradient = GradientOpOf(def);
  OpDesc result{.type = gradient.type, .attrs = op.attrs, .origin = op.origin};
  result.attrs.insert_or_assign("op_role", int64_t{kBackward});
  const auto add = [](NamesBySlot& slots, const std::string& slot, const Strings& originals,
                      Rename rename) {
    Strings renamed;
    for (const std::string& name : originals)
      renamed.push_back(name == kEmptyName ? name : rename(name));
    if (std::count(renamed.begin(), renamed.end(), kEmptyName) < std::ssize(renamed))
      slots[slot] = renamed;
  };
  for (const SlotDef& slot : def.outputs) {
    const Strings& originals = op.Output(slot.name);
    const std::string grad_slot = GradName(slot.name);
    if (gradient.FindInput(slot.name) >= 0) add(result.inputs, slot.name, originals, names.output);
    if (!slot.Is(kNoGrad)) add(result.inputs, grad_slot, originals, names.output_gradient);
  }
  for (const SlotDef& slot : def.inputs) {
    const Strings& originals = op.Input(slot.name);
    if (gradient.FindInput(slot.name) >= 0) add(result.inputs, slot.name, originals, names.input);
    if (!slot.Is(kNoGrad))
      add(result.outputs, GradName(slot.name), originals, names.input_gradient);
  }
  return result;
}

Strings DifferentiableNames(const std::vector<SlotDef>& slots, const NamesBySlot& given) {
  Strings names;
  for (const SlotDef& slot : slots) {
    const auto found = given.find(slot.name);
    if (slot.Is(kNoGrad) || found == given.end()) continue;
    names.insert(names.end(), found->second.begin(), found->second.end());
  }
  return names;
}

// Whether the variable is an int64 that stems from an op on shares.
bool IsSecret(const Block& block, const std::string& name) {
  const auto var = block.FindVar(name);
  if (!var || !CarriesGradient(var->meta, /*among_shares=*/true)) return false;
  std::set<std::string> secrets;
  const auto is_secret = [&](const std::string& other) { return secrets.contains(other); };
  for (const auto& op : block.ops()) {
    const OpDef& def = GetOp(op->type);
    if (!def.on_shares && std::ranges::none_of(op->InputNames(), is_secret)) continue;
    for (const std::string& output : DifferentiableNames(def.outputs, op->outputs))
      secrets.insert(output);
  }
  return is_secret(name);
}

class BackwardPass {
 public:
  BackwardPass(Block& forward, Block& backward, const Strings& sources,
               std::set<std::string> blocked, bool among_shares = false)
      : forward_(forward),
        backward_(backward),
        ops_(forward.ops()),
        sources_(sources.begin(), sources.end()),
        blocked_(std::move(blocked)),
        among_shares_(among_shares) {
    for (size_t i = 0; i < ops_.size(); ++i) {
      for (const std::string& name : ops_[i]->InputNames()) {
        if (!writes_.contains(name)) from_outside_.insert(name);
      }
      for (const std::string& name : ops_[i]->OutputNames()) writes_[name].push_back(i);
    }
  }

  void Seed(const std::string& target, const std::string& gradient) {
    pending_[target].push_back(gradient);
  }

  void SeedWithOnes(const std::string& target) {
    const std::string ones = Contribute(target);
    const auto fill = [&](const std::string& name, double value) {
      Emit({std::string(op_names::kFillLike),
            {{"X", {target}}},
            {{"Out", {name}}},
            {{"value", value}}});
    };
    if (!among_shares_) return fill(ones, 1);
    const std::string zeros = NewVariable(Join({GradName(target), "@ZERO"}), target);
    fill(zeros, 0);
    Emit({std::string(op_names::kScaleShares),
          {{"X", {zeros}}},
          {{"Out", {ones}}},
          {{"bias", 1.0}}});
  }

  std::string NewVariable(const std::string& wanted, const std::string& like) {
    std::string name = wanted;
    for (int n = 1; backward_.FindVar(name) || new_variables_.contains(name); ++n)
      name = Join({wanted, "@", n});
    new_variables_[name] = like;
    return name;
  }

  std::map<std::string, std::string> Run() {
    const std::vector<std::set<std::string>> active = FindActiveInputs();
    for (size_t i = ops_.size(); i-- > 0;) {
      try {
        Reverse(i, active[i]);
      } catch (Error& error) {
        error.Blame(ops_[i]->type, ops_[i]->origin);
        throw;
      }
    }
    while (!pending_.empty()) {
      const std::string name = pending_.begin()->first;
      gradients_[name] = Collect(name, /*is_first_value=*/true);
    }
    Commit();
    return gradients_;
  }

 private:
  bool Carries(const std::string& name) const {
    const auto var = forward_.FindVar(name);
    return var && CarriesGradient(var->meta, among_shares_) && !blocked_.contains(name);
  }

  // stop_gradient speaks of a variable's first value. A loop's state often starts as a constant.
  bool Stops(const std::string& name, bool is_first_value) const {
    return !Carries(name) ||
           (is_first_value && forward_.FindVar(name)->stop_gradient && !sources_.contains(name));
  }

  bool WritesFirstValue(size_t index, const std::string& name) const {
    return !from_outside_.contains(name) && forward_.FindLocalVar(name) &&
           writes_.at(name).front() == index;
  }

  // For each op, the inputs whose values, as it reads them, depend on a source.
  std::vector<std::set<std::string>> FindActiveInputs() const {
    std::set<std::string> active;
    for (const std::string& name : from_outside_) {
      if ((sources_.empty() || sources_.contains(name)) && !Stops(name, true)) active.insert(name);
    }
    std::vector<std::set<std::string>> result(ops_.size());
    for (size_t i = 0; i < ops_.size(); ++i) {
      const OpDesc& op = *ops_[i];
      const OpDef& def = GetOp(op.type);
      for (const std::string& name : DifferentiableNames(def.inputs, op.inputs)) {
        if (active.contains(name) && !def.not_differentiable) result[i].insert(name);
      }
      const bool is_leaf = sources_.empty() && op.InputNames().empty();
      for (const std::string& name : op.OutputNames()) active.erase(name);
      for (const std::string& name : op.OutputNames()) {
        const bool first = WritesFirstValue(i, name);
        const bool wanted = !result[i].empty() || is_leaf || (first && sources_.contains(name));
        if (wanted && !Stops(name, first)) active.insert(name);
      }
    }
    return result;
  }

  void Emit(OpDesc op) {
    op.attrs.insert_or_assign("op_role", int64_t{kBackward});
    OpDesc& added = new_ops_.emplace_back(std::move(op));
    for (auto& [slot, names] : added.outputs) {
      for (std::string& name : names) definitions_[name] = &name;
    }
  }

  std::string Contribute(const std::string& name) {
    return pending_[name].emplace_back(
        NewVariable(Join({GradName(name), "@RENAME@", contributions_++}), name));
  }

  // Sums what has reached the variable's current value. Its first value's gradient gets the usual
  // name.
  std::string Collect(const std::string& name, bool is_first_value) {
    const Strings parts = std::move(pending_.extract(name).mapped());
    if (parts.size() == 1 && (!is_first_value || !definitions_.contains(parts[0]))) return parts[0];
    std::string total =
        NewVariable(is_first_value ? GradName(name) : Join({GradName(name), "@LATER"}), name);
    if (parts.size() == 1) {
      *definitions_[parts[0]] = total;
      new_variables_.erase(parts[0]);
    } else {
      const bool is_array = forward_.FindVar(name)->meta.kind == VarKind::kTensorArray;
      Emit({std::string(is_array ? op_names::kSumArrays : op_names::kSum),
            {{"X", parts}},
            {{"Out", {total}}}});
    }
    return total;
  }

  // A name for the value that the variable has just before op `index`.
  std::string ValueBefore(size_t index, const std::string& name) {
    const auto writes = writes_.find(name);
    if (writes == writes_.end() || writes->second.back() < index) return name;
    const size_t next = *std::lower_bound(writes->second.begin(), writes->second.end(), index);
    std::string& snapshot = snapshots_[{next, name}];
    if (snapshot.empty())
      snapshot = NewVariable(Join({name, "@SAVED@", forward_.index(), "_", next}), name);
    return snapshot;
  }

  void Reverse(size_t index, const std::set<std::string>& active) {
    OpDesc& op = *ops_[index];
    const OpDef& def = GetOp(op.type);
    std::map<std::string, std::string> arrived;
    for (const std::string& name : op.OutputNames()) {
      if (!pending_.contains(name)) continue;
      const bool first = WritesFirstValue(index, name);
      arrived[name] = Collect(name, first);
      if (first) gradients_[name] = arrived[name];
    }
    const Strings outputs = DifferentiableNames(def.outputs, op.outputs);
    const auto has_arrived = [&](const std::string& name) { return arrived.contains(name); };
    if (active.empty() || std::none_of(outputs.begin(), outputs.end(), has_arrived)) return;

    const std::string absent(kEmptyName);
    OpDesc gradient = MakeGradientOp(
        op,
        {.input = [&](const std::string& name) { return ValueBefore(index, name); },
         .output = [&](const std::string& name) { return ValueBefore(index + 1, name); },
         .output_gradient =
             [&](const std::string& name) { return has_arrived(name) ? arrived[name] : absent; },
         .input_gradient =
             [&](const std::string& name) {
               return active.contains(name) ? Contribute(name) : absent;
             }});
    if (def.block_gradient != nullptr) def.block_gradient(forward_.program(), op, gradient);
    Emit(std::move(gradient));
  }

  void Declare(Block& block, const std::string& name) {
    const VarDesc& like = *forward_.FindVar(new_variables_.extract(name).mapped());
    *block.Var(name) = {.name = name, .meta = like.meta, .has_shape = like.has_shape};
  }

  void Commit() {
    for (auto entry = snapshots_.rbegin(); entry != snapshots_.rend(); ++entry) {
      const auto& [index, name] = entry->first;
      Declare(forward_, entry->second);
      forward_.InsertOp(index, {std::string(op_names::kSnapshot),
                                {{"X", {name}}},
                                {{"Out", {entry->second}}},
                                {{"op_role", int64_t{kBackward}}}});
    }
    while (!new_variables_.empty()) Declare(backward_, std::string(new_variables_.begin()->first));
    for (OpDesc& op : new_ops_) backward_.AppendOp(std::move(op));
  }

  Block& forward_;
  Block& backward_;
  const std::vector<std::shared_ptr<OpDesc>> ops_;
  const std::set<std::string> sources_;
  const std::set<std::string> blocked_;
  const bool among_shares_;
  std::map<std::string, std::vector<size_t>> writes_;
  std::set<std::string> from_outside_;

  std::map<std::string, Strings> pending_;
  std::map<std::string, std::string> gradients_;
  int contributions_ = 0;
  std::list<OpDesc> new_ops_;
  std::map<std::string, std::string*> definitions_;
  std::map<std::string, std::string> new_variables_;  // To the variable that each is shaped like.
  std::map<std::pair<size_t, std::string>, std::string> snapshots_;
};

}  // namespace

std::map<std::string, std::string> AppendBackward(Block& block, const GradientRequest& request) {
  OARLOCK_CHECK(request.targets.size() == request.target_gradients.size(), "expected ",
                request.targets.size(), " target gradients, but got ",
                request.target_gradients.size());
  const bool among_shares = !request.targets.empty() && IsSecret(block, request.targets[0]);
  BackwardPass pass(block, block, request.sources, request.blocked, among_shares);
  for (size_t i = 0; i < request.targets.size(); ++i) {
    const std::string& name = request.targets[i];
    const auto target = block.FindVar(name);
    OARLOCK_CHECK(target, "cannot differentiate '", name, "', which this program does not declare");
    OARLOCK_CHECK_AS(kType, CarriesGradient(target->meta, among_shares), "cannot differentiate '",
                     name, "': expected a floating-point variable, but got ", target->meta);
    if (request.target_gradients[i].empty()) {
      pass.SeedWithOnes(name);
    } else {
      pass.Seed(name, request.target_gradients[i]);
    }
  }
  return pass.Run();
}

BodyGradient DifferentiateBody(Block& body, const Strings& variables) {
  Block& block = body.program().AppendBlock(body.index());
  BodyGradient result{.block = {block.index()}};
  BackwardPass pass(body, block, variables, {});
  for (const std::string& name : variables) {
    pass.Seed(name,
              result.seeds.emplace_back(pass.NewVariable(Join({GradName(name), "@NEXT"}), name)));
  }
  const auto gradients = pass.Run();
  for (const std::string& name : variables) {
    result.results.emplace_back(gradients.contains(name) ? gradients.at(name) : kEmptyName);
  }
  std::set<std::string> saved(variables.begin(), variables.end());
  for (const auto& op : block.ops()) {
    for (const std::string& name : op->InputNames()) {
      if (!block.FindLocalVar(name)) saved.insert(name);
    }
  }
  result.saved.assign(saved.begin(), saved.end());
  return result;
}

OpDesc MakeGradientOp(const OpDesc& op, const std::set<std::string>& blocked) {
  const auto same = [](const std::string& name) { return name; };
  const auto gradient = [&](const std::string& name) {
    return blocked.contains(GradName(name)) ? std::string(kEmptyName) : GradName(name);
  };
  return MakeGradientOp(op, GradientNames{same, same, gradient, gradient});
}

}  // namespace oarlock
