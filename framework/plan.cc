#include "framework/plan.h"

#include <algorithm>

#include "framework/control_context.h"
#include "framework/finite_check.h"
#include "framework/passes/passes.h"
#include "platform/flags.h"
#include "platform/interrupt.h"
#include "platform/logging.h"
#include "platform/random.h"

namespace oarlock {
namespace {

constexpr int kMaxBlockDepth = 64;

constexpr std::pair<Optimization, void (*)(Segment&)> kRewrites[] = {
    {Optimization::kDropDeadSteps, DropDeadSteps},
    {Optimization::kFoldConstants, FoldConstants},
    {Optimization::kRecognizeFunctions, RecognizeFunctions},
    {Optimization::kFuseAttention, FuseAttention},
    {Optimization::kFuseBias, FuseBias},
    {Optimization::kKeepHalves, KeepHalves},
    {Optimization::kSkipRoundTrips, SkipRoundTrips},
    {Optimization::kFuseBatchNorm, FuseBatchNorm},
    {Optimization::kFuseCrossEntropy, FuseCrossEntropy},
    {Optimization::kRecompute, Recompute},
    {Optimization::kIntegerProducts, FuseIntegerProducts},
    {Optimization::kPackWeights, PackWeights},
    {Optimization::kFuseBottlenecks, FuseBottlenecks},
    {Optimization::kFuseElementwise, FuseElementwise},
};

void MarkSteadyInputs(Graph& graph, const Program& program) {
  std::set<std::string> written;
  for (int64_t index = 0; index < static_cast<int64_t>(program.size()); ++index) {
    for (const auto& op : program.block(index).ops()) {
      for (std::string& name : op->OutputNames()) written.insert(std::move(name));
    }
  }
  for (const ValueId id : graph.inputs) {
    GraphValue& value = graph.values[id];
    const auto var = program.block(0).FindVar(value.name);
    value.is_steady = var && var->persistable && !written.contains(value.name);
  }
}

struct NoMetas final : ValueTable {
  const TensorMeta& Meta(ValueId /*id*/) const override {
    Fail(ErrorKind::kState, {"a control op reads variables, not their metas"});
  }
};

}  // namespace

void RunReport::Add(const std::shared_ptr<Segment>& segment, bool newly_bound) {
  if (seen_.insert(segment.get()).second) segments_.push_back(segment);
  if (newly_bound) ++newly_bound_;
}

std::vector<KernelUse> RunReport::Kernels() const {
  std::vector<KernelUse> uses;
  for (const auto& segment : segments_) {
    for (const Step& step : segment->steps) {
      if (step.skipped) continue;
      KernelUse& use =
          uses.emplace_back(KernelUse{step.source->desc->type, step.place.name,
                                      KernelTypeOf(step.call, *segment), step.kernel_name});
      for (const OpCall& call : step.fused) use.fused.push_back(call.def->type);
      ForEachValue(step.call.outputs, [&](ValueId id) {
        use.results.emplace_back(segment->Meta(id), segment->placements[id].kind);
      });
      use.scratch_bytes = step.scratch_bytes;
      use.step = &step;
    }
  }
  return uses;
}

size_t RunReport::arena_bytes() const {
  size_t most = 0;
  for (const auto& segment : segments_) most = std::max(most, segment->arena_bytes);
  return most;
}

class Plan::Control final : public ControlContext {
 public:
  Control(const Plan& plan, size_t index, ValueTable& table, std::span<Variable> frame,
          uint64_t random_key, RunReport& report)
      : ControlContext(plan.graph_.ops[index].call, table),
        plan_(plan),
        index_(index),
        frame_(frame),
        random_key_(RandomBits(random_key, plan.graph_.ops[index].position)),
        report_(report) {}

  const Variable& In(std::string_view slot, size_t index) const override {
    static const Variable nothing;
    return Has(slot, index) ? frame_[InputId(slot, index)] : nothing;
  }

  const Variable& Initialized(std::string_view slot) const override {
    const std::string& name = plan_.graph_.values[InputId(slot, 0)].name;
    OARLOCK_CHECK_AS(kState, In(slot, 0).initialized(), "input ", slot, " is '", name, "', which ",
                     plan_.ExplainMissing(name));
    return In(slot, 0);
  }

  void Set(std::string_view slot, size_t index, Variable value) override {
    if (IsNeeded(slot, index)) frame_[OutputId(slot, index)] = std::move(value);
  }

  bool IsNeeded(std::string_view slot, size_t index) const override {
    const auto& ids = call().outputs[def().OutputIndex(slot)];
    return index < ids.size() && ids[index] != kNoValue &&
           plan_.graph_.values[ids[index]].needed_until > 0;
  }

  Place place() const override {
    return plan_.device() != nullptr ? plan_.device()->place() : Place{};
  }

  const OpDesc& desc() const override { return *plan_.graph_.ops[index_].desc; }
  std::weak_ptr<const OpDesc> identity() const override { return plan_.graph_.ops[index_].desc; }

  std::vector<Variable> RunBlock(const NamedValues& inputs, const Strings& outputs,
                                 uint64_t pass) override {
    // An endless loop must stay interruptible, wherever it stands.
    if (pass > 0) PollForInterrupt();
    const Plan& body = plan_.BodyOf(index_, outputs);
    std::vector<Variable> values;
    for (const ValueId id : body.graph_.inputs) {
      const auto found = inputs.find(body.graph_.values[id].name);
      values.push_back(found != inputs.end() ? found->second : Variable{});
    }
    return body.Run(std::move(values), RandomBits(random_key_, pass), report_);
  }

 private:
  const Plan& plan_;
  size_t index_;
  std::span<Variable> frame_;
  uint64_t random_key_;
  RunReport& report_;
};

Plan::Plan(Graph graph, std::shared_ptr<const Program> program, PlaceChoice place, int depth)
    : graph_(std::move(graph)),
      program_(std::move(program)),
      place_(std::move(place)),
      depth_(depth),
      checks_finite_(flags::CheckNanInf()) {
  if (program_) MarkSteadyInputs(graph_, *program_);
  uses_random_ = std::any_of(graph_.ops.begin(), graph_.ops.end(), [](const GraphOp& op) {
    return op.call.def->random || op.call.def->control != nullptr;
  });
}

std::vector<Variable> Plan::Run(std::vector<Variable> inputs, uint64_t random_key,
                                RunReport& report) const {
  std::vector<Variable> frame(graph_.values.size());
  for (size_t i = 0; i < inputs.size(); ++i) frame[graph_.inputs[i]] = std::move(inputs[i]);
  for (size_t next = 0; next < graph_.ops.size();) {
    const size_t begin = next;
    const GraphOp& op = graph_.ops[begin];
    if (op.call.def->control == nullptr) {
      const auto segment = SegmentAt(begin, frame, report);
      report.replayed += segment->Run(frame, random_key);
      next = segment->end;
    } else {
      NoMetas table;
      Control context(*this, next++, table, frame, random_key, report);
      try {
        op.call.def->control(context);
      } catch (Error& error) {
        error.Blame(op.desc->type, op.desc->origin);
        throw;
      }
    }
    if (checks_finite_) CheckFinite(graph_, op, frame);
    for (size_t i = begin; i < next; ++i) {
      ForEachValue(graph_.ops[i].call.inputs, [&](ValueId id) {
        if (graph_.values[id].needed_until == i + 1) frame[id] = {};
      });
    }
  }
  std::vector<Variable> outputs;
  outputs.reserve(graph_.outputs.size());
  for (const ValueId id : graph_.outputs) outputs.push_back(frame[id]);
  return outputs;
}

Variable Plan::ValueOfUnwritten(const std::string& name) const {
  const auto var = program_ ? program_->block(0).FindVar(name) : nullptr;
  return var && var->meta.kind == VarKind::kTensorArray ? TensorArray{} : Variable{};
}

std::string Plan::ExplainMissing(const std::string& name) const {
  const auto var = program_ ? program_->block(0).FindVar(name) : nullptr;
  if (!var) return "is not initialized in the scope";
  if (var->persistable) return "is not initialized. Run the startup program, or load it, first";
  return "is not initialized: it was not fed, and no earlier op writes it";
}

std::shared_ptr<Segment> Plan::SegmentAt(size_t begin, std::span<const Variable> frame,
                                         RunReport& report) const {
  const std::scoped_lock lock(mutex_);
  auto& known = bindings_[begin];
  const auto found =
      std::find_if(known.begin(), known.end(), [&](const auto& s) { return s->Fits(frame); });
  const bool is_new = found == known.end();
  if (is_new) {
    auto segment = std::make_shared<Segment>(
        LowerSegment(graph_, begin, checks_finite_ ? begin + 1 : graph_.ops.size(), frame, place_,
                     [&](const std::string& name) { return ExplainMissing(name); }));
    for (const auto& [optimization, pass] : kRewrites) {
      if (flags::Optimizes(optimization)) pass(*segment);
    }
    ChooseKernels(*segment);
    PlanReplays(*segment);
    PlanMemory(*segment, graph_);
    OARLOCK_VLOG(1, "bound ops [", begin, ", ", segment->end, ") to ", segment->steps.size(),
                 " steps and an arena of ", segment->arena_bytes, " bytes");
    known.push_front(std::move(segment));
    while (std::ssize(known) > flags::BindingCacheSize()) known.pop_back();
  } else {
    known.splice(known.begin(), known, found);
  }
  report.Add(known.front(), is_new);
  return known.front();
}

const Plan& Plan::BodyOf(size_t index, const Strings& outputs) const {
  const std::scoped_lock lock(mutex_);
  auto& body = bodies_[index];
  if (!body) {
    OARLOCK_CHECK(program_, "it has a block, so only an Executor can run it");
    OARLOCK_CHECK(depth_ < kMaxBlockDepth, "blocks may nest at most ", kMaxBlockDepth, " deep");
    const auto block = std::get<BlockIndex>(graph_.ops[index].call.attrs.at("sub_block").variant());
    body = std::make_unique<Plan>(BuildGraph(program_->block(block.index).ops(), {}, outputs),
                                  program_, place_, depth_ + 1);
  }
  return *body;
}

}  // namespace oarlock
