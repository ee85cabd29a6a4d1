#include "framework/standing_run.h"

#include <algorithm>
#include <cstring>

#include "framework/storage.h"

namespace oarlock {
namespace {

constexpr int64_t kMostElements = 1024;

std::vector<Variable> FreshInputs(const Segment& segment, const Graph& graph) {
  std::vector<Variable> frame(graph.values.size());
  for (const auto& port : segment.inputs) {
    const TensorMeta& meta = segment.Meta(port.value);
    frame[port.graph_value] = Tensor(meta.dtype, meta.shape);
  }
  return frame;
}

bool IsLike(const Variable& variable, const Tensor& model) {
  if (variable.kind() != VarKind::kTensor) return false;
  const Tensor& tensor = variable.tensor();
  return tensor.initialized() && tensor.device() == nullptr && tensor.dtype() == model.dtype() &&
         tensor.shape() == model.shape() && tensor.lod().empty();
}

}  // namespace

bool StandingRun::Suits(const Segment& segment, const Graph& graph) {
  const auto is_small = [](const TensorMeta& meta) {
    return meta.kind == VarKind::kTensor && meta.device == nullptr && meta.lod.empty() &&
           meta.numel() > 0 && meta.numel() <= kMostElements;
  };
  const auto is_computed = [&](ValueId id) {
    return std::ranges::count(segment.outputs, id, &Segment::Port::graph_value) == 1;
  };
  return graph.ops.size() == 1 && segment.device == nullptr && segment.guards.empty() &&
         std::ranges::all_of(segment.metas, is_small) &&
         std::ranges::all_of(graph.outputs, is_computed);
}

StandingRun::StandingRun(Segment& segment, const Graph& graph, const Strings& stored)
    : run_(segment, FreshInputs(segment, graph), 0) {
  run_.MaterializeAll();
  for (const auto& port : segment.inputs) {
    inputs_.emplace_back(&graph.values[port.graph_value].name,
                         &run_.value(port.value).mutable_tensor());
  }
  for (size_t i = 0; i < stored.size(); ++i) {
    const auto port =
        std::ranges::find(segment.outputs, graph.outputs[i], &Segment::Port::graph_value);
    outputs_.emplace_back(&stored[i], &run_.value(port->value).mutable_tensor());
  }
}

bool StandingRun::CopyIn(const Scope& scope) {
  for (const auto& [name, own] : inputs_) {
    const auto given = scope.FindVar(*name);
    if (!given || !IsLike(*given, *own)) return false;
    std::memcpy(own->mutable_raw(), given->tensor().raw(), own->bytes());
  }
  return true;
}

void StandingRun::RunAndStore(Scope& scope, uint64_t random_key) {
  run_.RunAgain(random_key);
  for (const auto& [name, own] : outputs_) {
    auto target = scope.FindVar(*name);
    if (!target) target = scope.Var(*name);
    if (IsLike(*target, *own) && target->tensor().storage().use_count() == 1) {
      std::memcpy(target->mutable_tensor().mutable_raw(), own->raw(), own->bytes());
    } else {
      target->Assign(own->Clone());
    }
  }
}

}  // namespace oarlock
