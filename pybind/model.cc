// Inference models, the profiler, and the state of the random numbers.
#include "framework/model.h"

#include "framework/profiler.h"
#include "platform/random.h"
#include "pybind/bindings.h"

namespace oarlock::bindings {

void BindModels(py::module_& module) {
  module.def("find_model", [](const std::string& path) {
    const ModelFiles files = ModelFiles::Find(path);
    return py::make_tuple(py::bytes(files.program.string()), py::bytes(files.parameters.string()));
  });
  module.def("load_model", [](const std::string& program, const std::string& parameters,
                              Scope& scope, py::handle place) {
    const Model model = LoadModel({program, parameters}, scope, PlaceFrom(place));
    return py::make_tuple(model.program, model.feeds, model.fetches);
  });
  module.def("serialize_model",
             [](const Program& program, const Strings& feeds, const Strings& fetches) {
               return py::bytes(SerializeModel({program.Clone(), feeds, fetches}));
             });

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

}  // namespace oarlock::bindings
