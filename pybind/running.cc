// The two ways to run ops, both without the GIL.
#include <cxxabi.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>

#include "framework/executor.h"
#include "framework/profiler.h"
#include "framework/registry.h"
#include "platform/interrupt.h"
#include "pybind/bindings.h"

namespace oarlock::bindings {
namespace {

using namespace pybind11::literals;

void CheckSignals() {
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

// A run may hold locks, and leave parameters half updated. If another thread's was under way when
// this process was forked, neither will ever be put right.
std::atomic<int> runs_of_all_threads = 0;
thread_local int own_runs = 0;
bool was_forked_amid_a_run = false;

void NoteFork() { was_forked_amid_a_run |= runs_of_all_threads.exchange(own_runs) > own_runs; }

void RequireSoundProcess() {
  OARLOCK_CHECK_AS(kState, !was_forked_amid_a_run,
                   "this process was forked while another thread was running ops, so it can run "
                   "none. Fork between runs, or use multiprocessing's 'spawn'");
}

// An interpreter that is exiting ends a daemon thread that asks for the GIL, by unwinding it. The
// frames above hold Python objects, so the thread waits here for the process to end.
constexpr auto kWithoutGil = [](FunctionRef<void()> work) {
  ++runs_of_all_threads;
  ++own_runs;
  PyThreadState* const state = PyEval_SaveThread();
  std::exception_ptr failure;
  try {
    try {
      work();
    } catch (const abi::__forced_unwind&) {
      throw;
    } catch (...) {
      failure = std::current_exception();
    }
    PyEval_RestoreThread(state);
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
  --runs_of_all_threads;
  --own_runs;
  if (failure) std::rethrow_exception(failure);
};

// A fetched value shares memory with nothing, so an array can be made on it as it is.
py::tuple RunProgram(Executor& executor, const Program& program, Scope& scope, const py::dict& feed,
                     const Strings& fetches, bool as_arrays) {
  NamedValues feeds;
  for (const auto& [key, value] : feed) {
    const std::string name = py::str(key);
    feeds.emplace(name, FeedValue(name, value));
  }
  RequireSoundProcess();
  Executor::Result result = executor.Run(program, scope, feeds, fetches, kWithoutGil);
  py::list fetched;
  for (Variable& value : result.fetched) {
    const bool is_plain =
        as_arrays && value.kind() == VarKind::kTensor && value.tensor().lod().empty();
    fetched.append(is_plain ? ArrayView(value.tensor())
                            : py::cast(std::make_shared<Variable>(std::move(value))));
  }
  return py::make_tuple(fetched, std::move(result.report));
}

// How many variables each output slot would take, were the op to run on this scope.
std::map<std::string, size_t> CountOutputs(const OpHandle& op, Scope& scope) {
  struct Metas final : ValueTable {
    const TensorMeta& Meta(ValueId id) const override { return all[id]; }
    std::vector<TensorMeta> all;
  } metas;
  std::map<std::string, size_t> counts;
  try {
    OpCall call = ResolveOp(*op.desc);
    for (size_t slot = 0; slot < call.inputs.size(); ++slot) {
      for (const std::string& name : op.desc->Input(call.def->inputs[slot].name)) {
        call.inputs[slot].push_back(static_cast<ValueId>(metas.all.size()));
        metas.all.push_back(MetaOf(*scope.Var(name)));
      }
    }
    const Slots<TensorMeta> outputs = InferOutputs(call, metas);
    for (size_t slot = 0; slot < outputs.size(); ++slot)
      counts[call.def->outputs[slot].name] = outputs[slot].size();
  } catch (Error& error) {
    error.Blame(op.desc->type, op.desc->origin);
    throw;
  }
  return counts;
}

class OperatorHandle {
 public:
  explicit OperatorHandle(const OpDesc& desc) : op_(desc) {}

  void Run(Scope& scope, py::handle place) {
    if (place.is(place_) && py::getattr(place, name_key_).is(name_) &&
        py::getattr(place, device_key_).is(device_) && op_.Repeat(scope)) {
      return;
    }
    const Place chosen = PlaceFrom(place);
    place_ = {};
    RequireSoundProcess();
    report_ = op_.Run(scope, chosen, kWithoutGil);
    name_ = py::getattr(place, name_key_);
    device_ = py::getattr(place, device_key_);
    place_ = py::reinterpret_borrow<py::object>(place);
  }

  RunReport last_report() const { return report_; }

 private:
  Operator op_;
  // The place of the latest run, and what it then held.
  py::object place_;
  py::object name_;
  py::object device_;
  py::object name_key_ = py::reinterpret_steal<py::object>(PyUnicode_InternFromString("name"));
  py::object device_key_ = py::reinterpret_steal<py::object>(PyUnicode_InternFromString("device"));
  RunReport report_;
};

// Beside kernels(). It uses up the profiler's events for the microseconds of each.
py::list DescribeSteps(const RunReport& report) {
  std::map<const void*, std::chrono::duration<double, std::micro>> times;
  for (const profiler::Event& event : profiler::TakeEvents())
    times[event.step] += event.end - event.start;
  py::list records;
  for (const KernelUse& use : report.Kernels()) {
    py::list results;
    for (const auto& [meta, kind] : use.results) {
      const bool is_in_place =
          kind == Placement::Kind::kShared || kind == Placement::Kind::kReplaces;
      const size_t bytes =
          IsKnown(meta.shape) && !is_in_place ? ByteSize(meta.dtype, meta.shape) : 0;
      results.append(py::make_tuple(meta.shape, meta.layout, bytes));
    }
    records.append(py::make_tuple(use.fused, results, use.scratch_bytes, times[use.step].count()));
  }
  return records;
}

}  // namespace

void BindRunning(py::module_& module) {
  SetInterruptCheck(CheckSignals);
  pthread_atfork(nullptr, nullptr, NoteFork);
  py::class_<RunReport>(module, "RunReport")
      .def_property_readonly("segments", [](const RunReport& self) { return self.segments(); })
      .def_property_readonly("newly_bound",
                             [](const RunReport& self) { return self.newly_bound(); })
      .def_readonly("replayed", &RunReport::replayed)
      .def_property_readonly("arena_bytes",
                             [](const RunReport& self) { return self.arena_bytes(); })
      .def("steps", DescribeSteps)
      .def("origins",
           [](const RunReport& self) {
             Strings origins;
             for (const KernelUse& use : self.Kernels())
               origins.push_back(static_cast<const Step*>(use.step)->source->desc->origin);
             return origins;
           })
      .def("kernels", [](const RunReport& self) {
        py::list records;
        for (const KernelUse& use : self.Kernels()) {
          records.append(py::make_tuple(use.op_type, use.place, ToString(use.dtype), use.name));
        }
        return records;
      });

  py::class_<OperatorHandle>(module, "Operator")
      .def(py::init([](const OpHandle& op) { return std::make_unique<OperatorHandle>(*op.desc); }))
      .def("run", &OperatorHandle::Run, kSelfIsNotNone)
      .def("last_report", &OperatorHandle::last_report, kSelfIsNotNone);

  py::class_<Executor>(module, "Executor")
      .def(py::init([](py::handle place, bool sketch) {
             return std::make_unique<Executor>(PlaceFrom(place), sketch);
           }),
           "place"_a, "sketch"_a = false)
      .def("run", RunProgram);

  module.def("count_outputs", CountOutputs);
}

}  // namespace oarlock::bindings
