// The module oarlock._core: errors, settings, scopes and the two ways to run ops.
#include <cxxabi.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>

#include "framework/executor.h"
#include "framework/profiler.h"
#include "framework/registry.h"
#include "kernels/mkldnn/vnni.h"
#include "platform/cpu_features.h"
#include "platform/flags.h"
#include "platform/interrupt.h"
#include "platform/logging.h"
#include "platform/parallel.h"
#include "platform/random.h"
#include "pybind/bindings.h"

namespace oarlock::bindings {
namespace {

using namespace pybind11::literals;

void TranslateError(std::exception_ptr thrown) {  // NOLINT(performance-unnecessary-value-param)
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const Error& error) {
    const py::object message = Text(error.what());
    const py::object type =
        FromPackage("oarlock.errors", "_BY_KIND")[py::int_(static_cast<int>(error.kind()))];
    const py::object raised = type(message);
    try {
      std::rethrow_if_nested(error);
    } catch (const py::error_already_set& inner) {
      raised.attr("__cause__") = inner.value().attr("__cause__");
    }
    py::set_error(type, raised);
  }
}

void WarnInPython(const std::string& message) {
  const py::gil_scoped_acquire gil;
  FromPackage("oarlock._origin",
              "warn")(Text(message));
}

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

struct RowsHandle {
  SelectedRows* operator->() const { return &variable->mutable_selected_rows(); }
  std::shared_ptr<Variable> variable;
};

struct ArrayHandle {
  TensorHandle At(int64_t index) const {
    const int64_t size = std::ssize(variable->array());
    OARLOCK_CHECK_AS(kIndex, -size <= index && index < size, "there is no element ", index,
                     " in an array of ", size);
    return TensorHandle(variable, index < 0 ? index + size : index);
  }
  std::shared_ptr<Variable> variable;
};

template <class T>
void SetNumber(Variable& variable, T value) {
  Tensor tensor(kDataTypeOf<T>, {1});
  *tensor.mutable_data<T>() = value;
  variable.mutable_tensor() = std::move(tensor);
}

template <class T>
T GetNumber(const Variable& variable) {
  const Tensor tensor = variable.tensor().On(nullptr);
  const T* data = tensor.data<T>();
  OARLOCK_CHECK(variable.tensor().numel() == 1, "expected one number, but the variable holds ",
                MetaOf(variable));
  return *data;
}

void BindVariables(py::module_& module) {
  py::class_<RowsHandle>(module, "SelectedRows", "Some rows of a matrix whose others are zero.")
      .def(py::init([](const Ints& rows, int64_t height) {
             return RowsHandle{std::make_shared<Variable>(SelectedRows{rows, height, {}})};
           }),
           "rows"_a = Ints{}, "height"_a = 0)
      .def("rows", [](const RowsHandle& self) { return self->rows; })
      .def("set_rows", [](const RowsHandle& self, const Ints& rows) { self->rows = rows; })
      .def("height", [](const RowsHandle& self) { return self->height; })
      .def("set_height", [](const RowsHandle& self, int64_t height) { self->height = height; })
      .def("get_tensor", [](const RowsHandle& self) { return TensorHandle(self.variable); })
      .def(
          "sync_index", [](const RowsHandle&) {},
          "Has nothing to do: ops read the rows as they are.");

  py::class_<ArrayHandle>(module, "LoDTensorArray", "A list of tensors.")
      .def(py::init([] { return ArrayHandle{std::make_shared<Variable>(TensorArray{})}; }))
      .def("__len__", [](const ArrayHandle& self) { return self.variable->array().size(); })
      .def("__getitem__", &ArrayHandle::At, kSelfIsNotNone)
      .def("__setitem__",
           [](const ArrayHandle& self, int64_t index, const TensorHandle& tensor) {
             self.At(index).Put(tensor.Get().Clone());
           })
      .def("append", [](const ArrayHandle& self, const TensorHandle& tensor) {
        TensorArray array = self.variable->array();
        array.push_back(tensor.Get().Clone());
        *self.variable = std::move(array);
      });

  using Self = const std::shared_ptr<Variable>&;
  py::class_<Variable, std::shared_ptr<Variable>>(module, "Variable",
                                                  "The first getter called fixes its kind.")
      .def("is_initialized", &Variable::initialized, kSelfIsNotNone)
      .def("_kind", [](const Variable& self) { return static_cast<int>(self.kind()); })
      .def(
          "get_tensor",
          [](Self self) {
            self->mutable_tensor();
            return TensorHandle(self);
          },
          kSelfIsNotNone)
      .def(
          "get_selected_rows",
          [](Self self) {
            self->mutable_selected_rows();
            return RowsHandle{self};
          },
          kSelfIsNotNone)
      .def(
          "get_lod_tensor_array",
          [](Self self) {
            if (self->kind() == VarKind::kNone) *self = TensorArray{};
            self->array();
            return ArrayHandle{self};
          },
          kSelfIsNotNone)
      .def("set_int", SetNumber<int64_t>)
      .def("get_int", GetNumber<int64_t>)
      .def("set_float", SetNumber<float>)
      .def("get_float", GetNumber<float>);

  py::class_<Scope, std::shared_ptr<Scope>>(module, "Scope",
                                            "Variables by name. A child also sees its parent's.")
      .def(py::init<>())
      .def("var", &Scope::Var, "name"_a)
      .def("find_var", &Scope::FindVar, "name"_a)
      .def(
          "erase",
          [](Scope& self, const Strings& names) {
            for (const std::string& name : names) self.Erase(name);
          },
          "names"_a)
      .def("local_var_names", &Scope::LocalNames, kSelfIsNotNone)
      .def("new_scope", &Scope::NewScope, kSelfIsNotNone)
      .def("drop_kids", &Scope::DropKids, kSelfIsNotNone);
}

Variable FeedValue(const std::string& name, py::handle value) {
  try {
    if (py::isinstance<TensorHandle>(value)) return value.cast<const TensorHandle&>().Get();
    if (py::isinstance<RowsHandle>(value)) return *value.cast<const RowsHandle&>().variable;
    if (py::isinstance<ArrayHandle>(value)) return *value.cast<const ArrayHandle&>().variable;
    return TensorFromArray(value);
  } catch (const Error& error) {
    Fail(error.kind(), {"the feed '", name, "': ", error.what()});
  }
}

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

void BindRunning(py::module_& module) {
  py::class_<RunReport>(module, "RunReport")
      .def_property_readonly("segments", &RunReport::segments)
      .def_property_readonly("newly_bound", &RunReport::newly_bound)
      .def_readonly("replayed", &RunReport::replayed)
      .def_property_readonly("arena_bytes", &RunReport::arena_bytes)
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
      .def("run", &OperatorHandle::Run)
      .def("last_report", &OperatorHandle::last_report);

  py::class_<Executor>(module, "Executor")
      .def(py::init([](py::handle place, bool sketch) {
             return std::make_unique<Executor>(PlaceFrom(place), sketch);
           }),
           "place"_a, "sketch"_a = false)
      .def("run", RunProgram);

  module.def("count_outputs", CountOutputs);
}

void BindSettings(py::module_& module) {
  module.def("get_flag", [](const std::string& name) {
    const FlagInfo flag = GetFlag(name);
    return std::pair(flag.type, flag.value);
  });
  module.def("set_flag", SetFlag);
  module.def("load_flags_from_environment", LoadFlagsFromEnvironment);
  module.def("seed", SetGlobalSeed);
  module.def("is_available", [](py::handle place) { return IsAvailable(PlaceFrom(place)); });
  module.def("place_names", PlaceNames);
  module.def("num_threads", NumThreads);
  module.def("has_vnni", mkldnn::HasVnni);
  module.def("vector_targets", VectorTargets);
  module.def("select_vector_target", SelectVectorTarget, "name"_a);
}

}  // namespace

Place PlaceFrom(py::handle place) {
  // Not a guarded static: an import may hand the GIL to a thread that would then wait for the
  // guard.
  static py::handle place_class;
  if (!place_class) place_class = FromPackage("oarlock._places", "Place").release();
  OARLOCK_CHECK_AS(kType, py::isinstance(place, place_class),
                   "expected a place such as CPUPlace(), but got ", std::string(py::repr(place)));
  Place result{place.attr("name").cast<std::string>(), place.attr("device").cast<int>()};
  LoadOnDemand(result.name);
  return result;
}

void LoadOnDemand(std::string_view place) {
  if (place == kGpu) FromPackage("oarlock._gpu", "load")();
}

}  // namespace oarlock::bindings

PYBIND11_MODULE(_core, module) {
  using namespace oarlock::bindings;
  py::register_local_exception_translator(TranslateError);
  oarlock::SetWarningHandler(WarnInPython);
  oarlock::SetInterruptCheck(CheckSignals);
  BindTensor(module);
  BindProgram(module);
  BindVariables(module);
  BindRunning(module);
  BindSettings(module);
  BindModels(module);
  BindLowering(module);
  BindNumpyConversions(module);
  pthread_atfork(nullptr, nullptr, NoteFork);
  BindRanks(module);
  BindParties(module);
  BindExtensions(module);
}
