// NumPy 2.4 stopped converting an array of one element to a number. fluid's losses have shape [1],
// so nearly every script relies on that, in float(loss) and "%f" % loss.
#include "pybind/bindings.h"

namespace oarlock::bindings {
namespace {

template <unaryfunc PyNumberMethods::* kSlot>
void ConvertOneElement(PyNumberMethods& methods) {
  static const unaryfunc original = methods.*kSlot;
  methods.*kSlot = [](PyObject* self) -> PyObject* {
    const auto array = py::reinterpret_borrow<py::array>(self);
    if (array.ndim() == 0 || array.size() != 1) return original(self);
    const auto scalar =
        py::reinterpret_steal<py::object>(PyObject_CallMethod(self, "reshape", "(())"));
    return scalar ? original(scalar.ptr()) : nullptr;
  };
}

}  // namespace

void BindNumpyConversions(py::module_& module) {
  module.def("convert_arrays_of_one_element", [] {
    const py::object type = py::module_::import("numpy").attr("ndarray");
    PyNumberMethods& methods = *reinterpret_cast<PyTypeObject*>(type.ptr())->tp_as_number;
    ConvertOneElement<&PyNumberMethods::nb_float>(methods);
    ConvertOneElement<&PyNumberMethods::nb_int>(methods);
  });
}

}  // namespace oarlock::bindings
