// Scopes, and the kinds of value that a variable holds beside a tensor.
#include "framework/scope.h"
#include "pybind/bindings.h"

namespace oarlock::bindings {
namespace {

using namespace pybind11::literals;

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

}  // namespace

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

}  // namespace oarlock::bindings
