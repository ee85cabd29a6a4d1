// Calls from a run, which does not hold the GIL, back into Python.
#include <cxxabi.h>
#include <unistd.h>

#include "pybind/bindings.h"

namespace oarlock::bindings {

void InPython(FunctionRef<void()> work) {
  const py::gil_scoped_acquire gil;
  try {
    work();
  } catch (const py::error_already_set& error) {
    uint8_t kind = 0;
    for (const py::handle type : FromPackage("oarlock.errors", "_BY_KIND")) {
      if (error.matches(type))
        std::throw_with_nested(Error(ErrorKind{kind}, py::str(error.value())));
      ++kind;
    }
    throw;
  }
}

// An interpreter that is exiting unwinds a daemon thread from within `function`. Without the GIL it
// may release no object, so it waits here for the process to end.
py::object Call(py::handle function, const py::tuple& arguments) {
  PyObject* result = nullptr;
  try {
    result = PyObject_CallObject(function.ptr(), arguments.ptr());
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

}  // namespace oarlock::bindings
