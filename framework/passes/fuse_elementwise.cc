#include <algorithm>
#include <utility>

#include "framework/passes/dataflow.h"
#include "framework/passes/op_names.h"
#include "framework/passes/passes.h"

namespace oarlock {
namespace {

// Smaller values stay in the cache without help.
constexpr int64_t kLeastElements = 4096;
// Each member takes a block of the first-level cache.
constexpr size_t kMostMembers = 12;

const OpDef& ChainOp() {
  static const OpDef def = FusedOp(op_names::kChain, {"X"}, {"Out"});
  return def;
}

// The chain's kernel knows which ops it has loops for.
bool IsElementwise(const Step& step, Segment& segment) {
  const Slots<ValueId>& outputs = step.call.outputs;
  if (!step.place.takes_tuned() || outputs.size() != 1 || outputs[0].size() != 1) return false;
  bool is_dense = true;
  ForEachValue(step.call, [&](ValueId id) {
    is_dense = is_dense && segment.Meta(id).kind == VarKind::kTensor;
  });
  if (!is_dense || segment.Meta(ResultOf(step)).numel() < kLeastElements) return false;
  OpCall alone{&ChainOp(), {}, {{}}, outputs};
  ForEachValue(step.call.inputs, [&](ValueId id) { alone.inputs[0].push_back(id); });
  return HasKernelFor(alone, {&step.call, 1}, segment);
}

// Steps of one shape. They all wait for the last one's turn, so a chain can grow only until a step
// outside it reads one of its results.
struct Chain {
  std::vector<Step*> members;
  bool is_open = true;
};

class ChainFinder {
 public:
  explicit ChainFinder(Segment& segment)
      : segment_(segment), flow_(segment), chain_of_(segment.metas.size()) {}

  void Run() {
    for (Step& step : segment_.steps) Visit(step);
    for (Chain& chain : chains_) {
      if (chain.members.size() > 1) Fuse(chain);
    }
    EraseEmptied(segment_);
  }

 private:
  void Visit(Step& step) {
    Chain* own = IsElementwise(step, segment_) ? &chains_.emplace_back(Chain{{&step}}) : nullptr;
    ForEachValue(step.call.inputs, [&](ValueId id) {
      Chain* before = chain_of_[id];
      if (before == nullptr || before == own || !before->is_open) return;
      before->is_open = false;
      if (own == nullptr || segment_.Meta(id).shape != segment_.Meta(ResultOf(step)).shape ||
          before->members.size() + own->members.size() > kMostMembers) {
        return;
      }
      for (Step* member : std::exchange(before->members, {})) {
        own->members.push_back(member);
        chain_of_[ResultOf(*member)] = own;
      }
    });
    if (own != nullptr) chain_of_[ResultOf(step)] = own;
  }

  void Fuse(Chain& chain) {
    std::ranges::sort(chain.members);
    const auto is_outside = [&](const Step* step) {
      return !std::ranges::binary_search(chain.members, step);
    };
    std::vector<OpCall> calls;
    std::vector<ValueId> inputs;
    std::vector<ValueId> outputs;
    for (Step* member : chain.members) {
      ForEachValue(member->call.inputs, [&](ValueId id) {
        if (chain_of_[id] != &chain && std::ranges::count(inputs, id) == 0) inputs.push_back(id);
      });
      if (member == chain.members.back() ||
          std::ranges::any_of(flow_.Readers(ResultOf(*member)), is_outside))
        outputs.push_back(ResultOf(*member));
      calls.push_back(std::exchange(member->call, {}));
    }
    // The first input is the one that the first output may overwrite.
    Step& last = *chain.members.back();
    std::ranges::stable_partition(inputs, [&](ValueId id) {
      const Step* reader = flow_.Readers(id).back();
      return reader != nullptr && reader <= &last &&
             OccupyAlike(segment_.Meta(id), segment_.Meta(outputs[0]));
    });
    last.call = {&ChainOp(), {}, {inputs}, {outputs}};
    last.fused = std::move(calls);
  }

  Segment& segment_;
  Dataflow flow_;
  std::deque<Chain> chains_;
  std::vector<Chain*> chain_of_;  // By value.
};

}  // namespace

void FuseElementwise(Segment& segment) { ChainFinder(segment).Run(); }

}  // namespace oarlock
