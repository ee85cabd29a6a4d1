#include "framework/executor.h"

#include <algorithm>

#include "framework/profiler.h"
#include "framework/standing_run.h"
#include "platform/flags.h"
#include "platform/interrupt.h"
#include "platform/logging.h"
#include "platform/parallel.h"
#include "platform/random.h"

namespace oarlock {
namespace {

constexpr size_t kMostPlans = 32;

Strings Unique(Strings names) {
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

Strings VariableNames(const Block& block) {
  Strings names;
  for (const auto& var : block.vars()) names.push_back(var->name);
  return names;
}

void CheckFeed(const Block& block, const std::string& name, const Variable& value) {
  const auto var = block.FindVar(name);
  if (!var) {
    Warn({"the feed '", name, "' is not a variable of the program, so it is ignored.",
          SuggestNearest(name, VariableNames(block))});
    return;
  }
  if (!var->need_check_feed) return;
  const TensorMeta given = MetaOf(value);
  OARLOCK_CHECK(given.dtype == var->meta.dtype && MayEqual(given.shape, var->meta.shape),
                "the feed '", name, "' must be ", var->meta, ", but got ", given);
}

bool SharesMemory(const Variable& a, const Variable& b) {
  return a.kind() == VarKind::kTensor && b.kind() == VarKind::kTensor &&
         a.tensor().storage() == b.tensor().storage();
}

// SelectedRows that name no row are zero, whatever their tensor still holds.
void DropValueWithoutRows(Variable& variable) {
  if (variable.kind() != VarKind::kSelectedRows || !variable.selected_rows().rows.empty()) return;
  Tensor& value = variable.mutable_tensor();
  Shape shape = value.shape();
  if (!value.initialized() || shape.empty()) return;
  shape[0] = 0;
  value = Tensor(value.dtype(), std::move(shape));
}

}  // namespace

PlanSettings PlanSettings::Now() {
  return {flags::UseMkldnn(), flags::AllowTf32(), flags::CheckNanInf(), NumThreads(),
          flags::Optimizations()};
}

std::vector<Variable> ScopedPlan::Run(Scope& scope, const NamedValues& feeds, uint64_t random_key,
                                      RunReport& report, AroundKernels around) const {
  const Graph& graph = plan.graph();
  std::vector<Variable> values;
  values.reserve(graph.inputs.size());
  for (const ValueId id : graph.inputs) {
    const std::string& name = graph.values[id].name;
    if (const auto fed = feeds.find(name); fed != feeds.end()) {
      values.push_back(fed->second);
    } else {
      const auto variable = scope.FindVar(name);
      values.push_back(variable ? *variable : plan.ValueOfUnwritten(name));
    }
    DropValueWithoutRows(values.back());
  }
  around([&] {
    UseThreads(NumThreads());
    DelayInterruptCheck();
    const auto finish = [&] {
      if (plan.device() != nullptr) plan.device()->Synchronize();
    };
    try {
      values = plan.Run(std::move(values), random_key, report);
      for (size_t i = 0; i < values.size(); ++i)
        values[i].MoveTo(i < stored.size() ? plan.device() : nullptr);
    } catch (const std::exception&) {
      // A failure of the queued work came first, and must not be left for the next run to find.
      finish();
      throw;
    }
    finish();
  });

  for (size_t i = stored.size(); i < values.size(); ++i) {
    const std::string& name = graph.values[graph.outputs[i]].name;
    OARLOCK_CHECK_AS(kState, values[i].initialized(), "cannot fetch '", name, "', which ",
                     plan.ExplainMissing(name));
    values[i].Unshare();
  }
  // No target is written before all values are detached: one of them may be another's old memory.
  std::vector<std::shared_ptr<Variable>> targets(stored.size());
  for (size_t i = 0; i < stored.size(); ++i) {
    if (!values[i].initialized()) continue;
    targets[i] = scope.FindVar(stored[i]);
    if (!targets[i]) targets[i] = scope.Var(stored[i]);
    if (!SharesMemory(*targets[i], values[i])) values[i].Unshare();
  }
  for (size_t i = 0; i < stored.size(); ++i) {
    if (targets[i]) targets[i]->Assign(std::move(values[i]));
  }
  values.erase(values.begin(), values.begin() + std::ssize(stored));
  return values;
}

struct Operator::Latest {
  PlanSettings settings;
  std::shared_ptr<const ScopedPlan> scoped;
  std::shared_ptr<Segment> segment;
  std::optional<StandingRun> run;
};

Operator::~Operator() { delete latest_.load(); }

Operator::Operator(OpDesc desc) : desc_(std::make_shared<OpDesc>(std::move(desc))) {
  GetOp(desc_->type);
  try {
    ResolveOp(*desc_);
  } catch (Error& error) {
    error.Blame(desc_->type, desc_->origin);
    throw;
  }
}

RunReport Operator::Run(Scope& scope, const Place& place, AroundKernels around) {
  delete latest_.exchange(nullptr);
  const PlanSettings settings = PlanSettings::Now();
  std::shared_ptr<const ScopedPlan> scoped;
  {
    const std::scoped_lock lock(mutex_);
    auto& entry = plans_[{place.name, place.device, settings}];
    if (!entry) {
      const PlaceChoice choice{place.name, true, DeviceOf(place)};
      const Strings stored = Unique(desc_->OutputNames());
      entry.reset(new ScopedPlan{{BuildGraph({&desc_, 1}, stored, {}), nullptr, choice}, stored});
    }
    scoped = entry;
  }
  RunReport report;
  report.plan = scoped;
  scoped->Run(scope, {}, scoped->plan.uses_random() ? NextGlobalKey() : 0, report, around);
  if (report.segments() == 1 && !settings.check_nan_inf &&
      StandingRun::Suits(*report.segment(0), scoped->plan.graph())) {
    delete latest_.exchange(new Latest{settings, scoped, report.segment(0)});
  }
  return report;
}

bool Operator::Repeat(Scope& scope) {
  std::unique_ptr<Latest> latest(latest_.exchange(nullptr));
  if (!latest || latest->settings != PlanSettings::Now() || profiler::IsEnabled() || LogEnabled(2))
    return false;
  const Plan& plan = latest->scoped->plan;
  if (!latest->run) latest->run.emplace(*latest->segment, plan.graph(), latest->scoped->stored);
  if (!latest->run->CopyIn(scope)) return false;
  UseThreads(latest->settings.threads);
  latest->run->RunAndStore(scope, plan.uses_random() ? NextGlobalKey() : 0);
  // A Run in the meantime may have been on another place.
  Latest* none = nullptr;
  if (latest_.compare_exchange_strong(none, latest.get())) std::ignore = latest.release();
  return true;
}

Executor::Executor(Place place, bool sketch)
    : place_(std::move(place)), device_(sketch ? SketchOf(place_) : DeviceOf(place_)) {}

Executor::Result Executor::Run(const Program& program, Scope& scope, const NamedValues& feeds,
                               const Strings& fetches, AroundKernels around) {
  for (const auto& [name, value] : feeds) CheckFeed(program.block(0), name, value);
  const auto scoped = PlanFor(program, fetches);
  uint64_t random_key = 0;
  if (scoped->plan.uses_random()) {
    random_key = program.random_seed == 0
                     ? NextGlobalKey()
                     : RandomBits(program.random_seed, scope.NextRandomStep(program.id()));
  }
  Result result;
  result.report.plan = scoped;
  result.fetched = scoped->Run(scope, feeds, random_key, result.report, around);
  return result;
}

std::shared_ptr<const ScopedPlan> Executor::PlanFor(const Program& program,
                                                    const Strings& fetches) {
  Key key{program.id(), program.revision(), fetches, PlanSettings::Now()};
  const std::scoped_lock lock(mutex_);
  const auto found =
      std::find_if(plans_.begin(), plans_.end(), [&](const auto& p) { return p.first == key; });
  if (found != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, found);
    return plans_.front().second;
  }

  const std::shared_ptr<const Program> frozen = program.Clone();
  const Block& block = frozen->block(0);
  for (const std::string& name : fetches) {
    OARLOCK_CHECK(block.FindVar(name), "cannot fetch '", name,
                  "', which is not a variable of the program's main block.",
                  SuggestNearest(name, VariableNames(block)));
  }
  Strings stored;
  for (const auto& op : block.ops()) {
    for (const std::string& name : op->OutputNames()) {
      if (const auto var = block.FindVar(name); var && var->persistable) stored.push_back(name);
    }
  }
  stored = Unique(std::move(stored));
  PlaceChoice place{place_.name, true, device_};
  if (place_.name == kCpu) place = {std::string(key.settings.use_mkldnn ? kMkldnn : kCpu), false};
  const std::shared_ptr<const ScopedPlan> scoped(
      new ScopedPlan{{BuildGraph(block.ops(), stored, fetches), frozen, place}, stored});

  plans_.remove_if([&](const auto& p) {
    return p.first.program == key.program && p.first.revision != key.revision;
  });
  plans_.emplace_front(std::move(key), scoped);
  if (plans_.size() > kMostPlans) plans_.pop_back();
  return scoped;
}

}  // namespace oarlock
