#include "framework/graph.h"

#include <algorithm>

#include "platform/digest.h"

namespace oarlock {
namespace {

class GraphBuilder {
 public:
  void Add(const std::shared_ptr<const OpDesc>& desc, size_t position) {
    is_updating_ = is_updating_ || (desc->Flag("op_role") & kOptimize) != 0;
    GraphOp op{ResolveOp(*desc), desc, position, is_updating_};
    const OpDef& def = *op.call.def;
    for (size_t slot = 0; slot < def.inputs.size(); ++slot) {
      for (const std::string& name : desc->Input(def.inputs[slot].name)) {
        op.call.inputs[slot].push_back(Read(name));
      }
    }
    if (def.is_alias) {
      current_[desc->Output(def.outputs[0].name)[0]] = op.call.inputs[0][0];
      return;
    }
    for (size_t slot = 0; slot < def.outputs.size(); ++slot) {
      for (const std::string& name : desc->Output(def.outputs[slot].name)) {
        op.call.outputs[slot].push_back(Write(name));
      }
    }
    graph_.ops.push_back(std::move(op));
  }

  Graph Finish(const Strings& stored, const Strings& fetched) {
    for (const std::string& name : stored) {
      const ValueId last = graph_.outputs.emplace_back(Read(name));
      const auto first = initial_.find(name);
      if (first != initial_.end() && first->second != last) {
        graph_.values[first->second].replaced_by = last;
      }
    }
    for (const std::string& name : fetched) graph_.outputs.push_back(Read(name));
    for (const ValueId id : graph_.outputs) {
      OARLOCK_CHECK(id != kNoValue, "cannot fetch ", kEmptyName);
      graph_.values[id].needed_until = GraphValue::kForEver;
    }
    DropUnneededOps();
    DigestOpsOnShares();
    for (const auto& [name, id] : initial_) {
      if (graph_.values[id].needed_until > 0) graph_.inputs.push_back(id);
    }
    return std::move(graph_);
  }

 private:
  ValueId Write(const std::string& name) {
    if (name == kEmptyName) return kNoValue;
    graph_.values.push_back({name});
    return current_[name] = static_cast<ValueId>(graph_.values.size() - 1);
  }

  ValueId Read(const std::string& name) {
    if (name == kEmptyName) return kNoValue;
    const auto found = current_.find(name);
    return found != current_.end() ? found->second : initial_[name] = Write(name);
  }

  void DropUnneededOps() {
    std::vector<bool> needed(graph_.values.size());
    for (const ValueId id : graph_.outputs) needed[id] = true;
    std::vector<GraphOp> kept;
    for (auto op = graph_.ops.rbegin(); op != graph_.ops.rend(); ++op) {
      bool is_needed = op->call.def->has_effects;
      ForEachValue(op->call.outputs, [&](ValueId id) { is_needed = is_needed || needed[id]; });
      if (!is_needed) continue;
      ForEachValue(op->call.inputs, [&](ValueId id) { needed[id] = true; });
      kept.push_back(std::move(*op));
    }
    graph_.ops.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
    for (size_t i = 0; i < graph_.ops.size(); ++i) {
      ForEachValue(graph_.ops[i].call.inputs, [&](ValueId id) {
        graph_.values[id].needed_until = std::max(graph_.values[id].needed_until, i + 1);
      });
    }
  }

  // Names do not count, nor what a party does to its own data before it shares that.
  void DigestOpsOnShares() {
    Digest digest;
    std::map<ValueId, size_t> numbers;
    for (const GraphOp& op : graph_.ops) {
      bool counts = op.call.def->on_shares;
      ForEachValue(op.call.inputs, [&](ValueId id) { counts = counts || numbers.contains(id); });
      if (!counts) continue;
      digest.Add(op.call.def->type);
      for (const AttrDef& attr : op.call.def->attrs)
        digest.Add(ToString(op.call.attrs.at(attr.name)));
      ForEachValue(op.call.inputs,
                   [&](ValueId id) { digest.Add(numbers.contains(id) ? numbers[id] : SIZE_MAX); });
      ForEachValue(op.call.outputs, [&](ValueId id) { numbers.emplace(id, numbers.size()); });
    }
    for (GraphOp& op : graph_.ops) op.shares_digest = digest.value();
  }

  Graph graph_;
  bool is_updating_ = false;
  std::map<std::string, ValueId> current_;
  std::map<std::string, ValueId> initial_;
};

}  // namespace

Graph BuildGraph(std::span<const std::shared_ptr<OpDesc>> ops, const Strings& stored,
                 const Strings& fetched) {
  GraphBuilder builder;
  for (size_t i = 0; i < ops.size(); ++i) {
    try {
      builder.Add(ops[i], i);
    } catch (Error& error) {
      error.Blame(ops[i]->type, ops[i]->origin);
      throw;
    }
  }
  return builder.Finish(stored, fetched);
}

}  // namespace oarlock
