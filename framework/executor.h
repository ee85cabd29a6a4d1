#pragma once

#include <atomic>
#include <list>

#include "framework/plan.h"
#include "framework/scope.h"
#include "platform/function_ref.h"

namespace oarlock {

// Called with the part of a run that touches no Scope. Python releases its lock around that.
using AroundKernels = FunctionRef<void(FunctionRef<void()>)>;
inline constexpr auto kDirectly = [](FunctionRef<void()> work) { work(); };

// The flags that a Plan is made for.
struct PlanSettings {
  static PlanSettings Now();
  auto operator<=>(const PlanSettings&) const = default;

  bool use_mkldnn;
  bool allow_tf32;
  bool check_nan_inf;
  int threads;
  uint32_t optimizations;
};

// A Plan, and the names under which its leading outputs go back into a Scope.
struct ScopedPlan {
  Plan plan;
  Strings stored;

  // Returns the other outputs, which share memory with nothing.
  std::vector<Variable> Run(Scope& scope, const NamedValues& feeds, uint64_t random_key,
                            RunReport& report, AroundKernels around) const;
};

// Runs one op on the variables of a Scope, with the kernel of exactly the place that it is given.
class Operator {
 public:
  explicit Operator(OpDesc desc);

  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;
  ~Operator();

  const OpDesc& desc() const { return *desc_; }
  RunReport Run(Scope& scope, const Place& place, AroundKernels around = kDirectly);

  // Does what the latest Run did, on its place, at a fraction of the cost. Returns false, having
  // done nothing, unless the tensors are small and nothing but their contents has changed.
  bool Repeat(Scope& scope);

 private:
  struct Latest;

  std::shared_ptr<OpDesc> desc_;
  std::mutex mutex_;
  // By place, device and settings.
  std::map<std::tuple<std::string, int, PlanSettings>, std::shared_ptr<const ScopedPlan>> plans_;
  // Whoever uses it takes it out, so no lock is held while a kernel runs.
  std::atomic<Latest*> latest_ = nullptr;
};

// Runs Programs, and keeps the Plans of the latest ones. On the CPU it takes the fastest host
// kernel.
class Executor {
 public:
  // A sketch needs no device: it tells what would run on one, and its results are zeros.
  explicit Executor(Place place, bool sketch = false);

  struct Result {
    std::vector<Variable> fetched;
    RunReport report;
  };

  // Persistable variables live in the scope; all others live for one run.
  Result Run(const Program& program, Scope& scope, const NamedValues& feeds, const Strings& fetches,
             AroundKernels around = kDirectly);

 private:
  struct Key {
    uint64_t program;
    uint64_t revision;
    Strings fetches;
    PlanSettings settings;
    bool operator==(const Key&) const = default;
  };

  std::shared_ptr<const ScopedPlan> PlanFor(const Program& program, const Strings& fetches);

  Place place_;
  Device* device_;
  std::mutex mutex_;
  std::list<std::pair<Key, std::shared_ptr<const ScopedPlan>>> plans_;
};

}  // namespace oarlock
