// The module oarlock._core: its errors, settings and parts.
#include "framework/profiler.h"
#include "framework/registry.h"
#include "framework/scope.h"
#include "kernels/mkldnn/vnni.h"
#include "platform/cpu_features.h"
#include "platform/flags.h"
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
  FromPackage("oarlock._origin", "warn")(Text(message));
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

  module.def("random_state", [](Scope& scope, const Program& program) {
    return std::pair(GlobalRandomState(), scope.RandomStep(program.id()));
  });
  module.def("set_random_state",
             [](Scope& scope, const Program& program, uint64_t global, uint64_t step) {
               SetGlobalRandomState(global);
               scope.SetRandomStep(program.id(), step);
             });

  module.def("enable_profiler", profiler::Enable);
  module.def("take_profile", [] {
    using Microseconds = std::chrono::duration<double, std::micro>;
    py::list records;
    for (const profiler::Event& event : profiler::TakeEvents()) {
      records.append(py::make_tuple(event.op_type, event.kernel, event.origin,
                                    Microseconds(event.start.time_since_epoch()).count(),
                                    Microseconds(event.end - event.start).count(), event.thread));
    }
    return records;
  });
}

// pybind11 asks for memory when it meets an object of a bare __new__, and would then use it unset.
void* RefuseUnmadeObject(size_t /*bytes*/) {
  Fail(ErrorKind::kType, {"expected an object that its class has made, but got one whose __init__ "
                          "has not run"});
}

// pybind11 would end the process on pickle's oldest protocols, and let an object be used before it
// is made.
void SealClasses(const py::module_& module) {
  for (const auto& [name, value] : module.attr("__dict__").cast<py::dict>()) {
    if (PyType_Check(value.ptr()) == 0) continue;
    auto* bound = reinterpret_cast<PyTypeObject*>(value.ptr());
    bound->tp_flags &= ~Py_TPFLAGS_BASETYPE;
    py::detail::get_type_info(bound)->operator_new = RefuseUnmadeObject;
    value.attr("__reduce_ex__") = py::cpp_function(
        [type = name.cast<std::string>()](py::handle /*self*/, py::handle /*protocol*/) {
          Fail(ErrorKind::kType, {"cannot pickle or copy a ", type, "; save it with fluid.io"});
        },
        py::is_method(value));
  }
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
  BindTensor(module);
  BindProgram(module);
  BindVariables(module);
  BindRunning(module);
  BindSettings(module);
  BindModels(module);
  BindLowering(module);
  BindNumpyConversions(module);
  BindRanks(module);
  BindParties(module);
  BindExtensions(module);
  SealClasses(module);
}
