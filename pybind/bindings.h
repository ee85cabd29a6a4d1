#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <memory>
#include <optional>

#include "framework/program.h"
#include "framework/variable.h"

namespace oarlock::bindings {

namespace py = pybind11;

// Python holds handles, never bare references: each keeps alive what it points into.

// The tensor of a variable, or one element of its array, as it is at each access.
struct TensorHandle {
  explicit TensorHandle(Tensor tensor = {})
      : variable(std::make_shared<Variable>(std::move(tensor))) {}
  explicit TensorHandle(std::shared_ptr<Variable> owner, std::optional<size_t> index = {})
      : variable(std::move(owner)), element(index) {}

  Tensor Get() const;
  void Put(Tensor tensor) const;

  std::shared_ptr<Variable> variable;
  std::optional<size_t> element;
};

// Without any annotation, pybind11 lets `Class.method(None)` reach C++ as a null pointer.
inline const py::pos_only kSelfIsNotNone;

struct OpHandle {
  void Touch() const {
    if (program) program->Touch();
  }

  std::shared_ptr<Program> program;  // Null for an op that is in no block.
  std::shared_ptr<OpDesc> desc;
};

// It may quote a damaged file, whose bytes need not be UTF-8.
inline py::object Text(const std::string& bytes) {
  return py::bytes(bytes).attr("decode")("utf-8", "backslashreplace");
}

// A name from one of the package's Python modules.
inline py::object FromPackage(const char* module, const char* name) {
  return py::module_::import(module).attr(name);
}

// Runs `work` under the GIL. An oarlock.Error from it goes on as an Error, so that it is blamed on
// the op. Any other, such as KeyboardInterrupt, passes as it is.
void InPython(FunctionRef<void()> work);
py::object Call(py::handle function, const py::tuple& arguments);

Place PlaceFrom(py::handle place);
// Loads the place's plug-in, if the package has one that is not loaded yet.
void LoadOnDemand(std::string_view place);

// The handle's tensor. Throws if it holds no memory.
Tensor Initialized(const TensorHandle& handle);

// Copies anything that NumPy can make an array of.
Tensor TensorFromArray(py::handle value);
// Of a tensor, SelectedRows, a tensor array, or else of what TensorFromArray takes.
Variable FeedValue(const std::string& name, py::handle value);
// A writable NumPy array on the tensor's own memory.
py::object ArrayView(const Tensor& tensor);
DataType DataTypeFromNumpy(py::handle dtype);
py::dtype NumpyType(DataType dtype);

std::optional<Attribute> AttributeFromPython(py::handle given);
py::object AttributeToPython(const Attribute& attribute);

void BindTensor(py::module_& module);
void BindDLPack(py::module_& module, py::class_<TensorHandle>& tensor_class);
void BindVariables(py::module_& module);
void BindRunning(py::module_& module);
void BindProgram(py::module_& module);
void BindLowering(py::module_& module);
void BindModels(py::module_& module);
void BindNumpyConversions(py::module_& module);
void BindRanks(py::module_& module);
void BindParties(py::module_& module);
void BindExtensions(py::module_& module);

}  // namespace oarlock::bindings
