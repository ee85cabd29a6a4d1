// Inference models, the profiler, and the state of the random numbers.
#include "framework/model.h"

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
}

}  // namespace oarlock::bindings
