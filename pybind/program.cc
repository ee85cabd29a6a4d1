// The descriptions of programs, blocks, variables and ops, and the registry that they answer to.
#include <pybind11/numpy.h>

#include <algorithm>
#include <utility>

#include "framework/backward.h"
#include "framework/gradient_op.h"
#include "framework/kernel_listing.h"
#include "framework/registry.h"
#include "framework/serialization.h"
#include "pybind/bindings.h"

namespace oarlock::bindings {
namespace {

struct BlockHandle {
  Block* operator->() const { return &program->block(index); }

  std::shared_ptr<Program> program;
  int64_t index;
};

struct VarHandle {
  VarDesc& Change() const {
    program->Touch();
    return *desc;
  }

  std::shared_ptr<Program> program;
  std::shared_ptr<VarDesc> desc;
};

// NumPy's scalars and arrays as Python's own numbers and lists.
py::object Plain(py::handle value) {
  const bool is_numpy = PyType_Check(value.ptr()) == 0 && py::hasattr(value, "tolist");
  return is_numpy ? value.attr("tolist")() : py::reinterpret_borrow<py::object>(value);
}

std::optional<Attribute> ScalarAttribute(const py::object& value) {
  if (py::isinstance<py::bool_>(value)) return value.cast<bool>();
  if (py::isinstance<py::float_>(value)) return value.cast<double>();
  if (py::isinstance<py::str>(value) || py::isinstance<py::bytes>(value))
    return value.cast<std::string>();
  if (!py::isinstance<py::int_>(value)) return std::nullopt;
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  return overflow == 0 ? Attribute(number) : Attribute(static_cast<double>(py::float_(value)));
}

std::optional<Attribute> ListAttribute(const py::object& values) {
  Ints ints;
  Floats floats;
  Strings strings;
  for (const py::handle item : values) {
    const std::optional<Attribute> element = ScalarAttribute(Plain(item));
    if (!element) return std::nullopt;
    const Attribute::Variant& held = element->variant();
    if (const auto* text = std::get_if<std::string>(&held)) {
      strings.push_back(*text);
    } else if (const auto* real = std::get_if<double>(&held)) {
      floats.push_back(*real);
    } else {
      const auto* flag = std::get_if<bool>(&held);
      ints.push_back(flag != nullptr ? static_cast<int64_t>(*flag) : std::get<int64_t>(held));
      floats.push_back(static_cast<double>(ints.back()));
    }
  }
  if (!strings.empty()) return floats.empty() ? std::optional<Attribute>(strings) : std::nullopt;
  return ints.size() == floats.size() ? Attribute(ints) : Attribute(floats);
}

}  // namespace

std::optional<Attribute> AttributeFromPython(py::handle given) {
  const py::object value = Plain(given);
  if (std::optional<Attribute> scalar = ScalarAttribute(value)) return scalar;
  if (py::isinstance<py::list>(value) || py::isinstance<py::tuple>(value) ||
      PyRange_Check(value.ptr())) {
    return ListAttribute(value);
  }
  if (py::isinstance<py::dtype>(value)) return DataTypeFromNumpy(value);
  const py::object desc = py::getattr(value, "desc", value);
  if (py::isinstance<BlockHandle>(desc)) return BlockIndex{desc.cast<BlockHandle>().index};
  return std::nullopt;
}

namespace {

void SetAttribute(OpDesc& op, const std::string& name, py::handle value) {
  const OpDef& def = GetOp(op.type);
  if (value.is_none() || !AcceptsAttribute(def, name)) return;
  const AttrDef* declared = def.FindAttr(name);
  try {
    std::optional<Attribute> attribute = AttributeFromPython(value);
    if (attribute && declared != nullptr) attribute = attribute->As(declared->type);
    OARLOCK_CHECK_AS(
        kType, attribute, "attribute ", name, " must be ",
        declared != nullptr ? ToString(declared->type) : "a number, a string or a list of them",
        ", but got ", std::string(py::str(FromPackage("reprlib", "repr")(value))));
    op.attrs.insert_or_assign(name, std::move(*attribute));
  } catch (Error& error) {
    error.Blame(op.type, op.origin);
    throw;
  }
}

OpHandle MakeOp(const std::string& type, const NamesBySlot& inputs, const NamesBySlot& outputs,
                const py::dict& attrs, const std::string& origin) {
  OpDesc op{type, inputs, outputs, {}, origin};
  try {
    GetOp(type);
  } catch (Error& error) {
    error.Blame(type, origin);
    throw;
  }
  for (const auto& [name, value] : attrs) SetAttribute(op, py::str(name), value);
  return {nullptr, std::make_shared<OpDesc>(std::move(op))};
}

// With the defaults of those that were left out.
py::dict AllAttributes(const OpHandle& op) {
  py::dict all;
  if (const OpDef* def = FindOp(op.desc->type)) {
    for (const AttrDef& attr : def->attrs) {
      if (attr.default_value) all[py::str(attr.name)] = AttributeToPython(*attr.default_value);
    }
  }
  for (const auto& [name, value] : op.desc->attrs) all[py::str(name)] = AttributeToPython(value);
  return all;
}

void BindOp(py::module_& module) {
  using Self = const OpHandle&;
  const auto infer = [](Self self, const BlockHandle& block) { block->InferShape(*self.desc); };
  py::class_<OpHandle>(module, "OpDesc")
      .def(py::init(&MakeOp))
      .def("type", [](Self self) { return self.desc->type; })
      .def("origin", [](Self self) { return self.desc->origin; })
      .def("inputs", [](Self self) { return self.desc->inputs; })
      .def("outputs", [](Self self) { return self.desc->outputs; })
      .def("input", [](Self self, const std::string& slot) { return self.desc->Input(slot); })
      .def("output", [](Self self, const std::string& slot) { return self.desc->Output(slot); })
      .def("input_arg_names", [](Self self) { return self.desc->InputNames(); })
      .def("output_arg_names", [](Self self) { return self.desc->OutputNames(); })
      .def("attrs", AllAttributes)
      .def("_set_attr",
           [](Self self, const std::string& name, py::handle value) {
             SetAttribute(*self.desc, name, value);
             self.Touch();
           })
      .def("copy_from",
           [](Self self, Self other) {
             *self.desc = *other.desc;
             self.Touch();
           })
      .def("infer_shape", infer)
      .def("infer_var_type", infer);
}

// SelectedRows keep their height apart from their value's shape.
void SetLayout(VarDesc& var, VarKind kind, const Shape& shape) {
  var.meta.kind = kind;
  var.meta.shape = shape;
  if (var.meta.sparse() && !shape.empty())
    var.meta.height = std::exchange(var.meta.shape[0], kUnknown);
}

void BindVar(py::module_& module) {
  using Self = const VarHandle&;
  const auto var_type = [](auto code) {
    return FromPackage("oarlock._dtypes", "VarType")(static_cast<int>(code));
  };
  py::class_<VarHandle> var(module, "VarDesc");
  var.def("name", [](Self self) { return self.desc->name; })
      .def("has_shape", [](Self self) { return self.desc->has_shape; })
      .def("shape", [](Self self) { return self.desc->meta.dense_shape(); })
      .def("set_shape",
           [](Self self, const Shape& shape) {
             const auto valid = [](int64_t size) { return size >= kUnknown; };
             OARLOCK_CHECK(
                 std::ssize(shape) <= kMaxRank && std::all_of(shape.begin(), shape.end(), valid),
                 "the shape of '", self.desc->name, "' must be at most ", kMaxRank,
                 " sizes, each -1 or more, but got ", shape);
             SetLayout(self.Change(), self.desc->meta.kind, shape);
             self.desc->has_shape = true;
           })
      .def("dtype", [=](Self self) { return var_type(self.desc->meta.dtype); })
      .def("set_dtype",
           [](Self self, int64_t code) { self.Change().meta.dtype = DataTypeFromCode(code); })
      .def("type", [=](Self self) { return var_type(self.desc->meta.kind); })
      .def("set_type",
           [](Self self, int64_t code) {
             SetLayout(self.Change(), VarKindFromCode(code), self.desc->meta.dense_shape());
           })
      .def("lod_level", [](Self self) { return self.desc->meta.lod.sequences.size(); })
      .def("set_lod_level", [](Self self, int64_t levels) {
        OARLOCK_CHECK(0 <= levels && levels <= kMaxRank, "the lod_level of '", self.desc->name,
                      "' must be from 0 to ", kMaxRank, ", but got ", levels);
        self.Change().meta.lod.sequences.assign(levels, kUnknown);
      });
  for (const auto& [name, member] : {std::pair{"persistable", &VarDesc::persistable},
                                     {"stop_gradient", &VarDesc::stop_gradient},
                                     {"is_parameter", &VarDesc::is_parameter},
                                     {"need_check_feed", &VarDesc::need_check_feed}}) {
    var.def(name, [flag = member](Self self) { return *self.desc.*flag; });
    var.def(Join({"set_", name}).c_str(),
            [flag = member](Self self, bool value) { self.Change().*flag = value; });
  }
}

void BindBlock(py::module_& module) {
  using Self = const BlockHandle&;
  const auto found = [](Self self, std::shared_ptr<VarDesc> var) {
    return var ? std::optional(VarHandle{self.program, std::move(var)}) : std::nullopt;
  };
  py::class_<BlockHandle>(module, "BlockDesc")
      .def_readonly("id", &BlockHandle::index)
      .def_property_readonly("parent", [](Self self) { return self->parent(); })
      .def("var", [](Self self,
                     const std::string& name) { return VarHandle{self.program, self->Var(name)}; })
      .def(
          "find_var",
          [=](Self self, const std::string& name) { return found(self, self->FindLocalVar(name)); })
      .def("has_var",
           [](Self self, const std::string& name) { return self->FindLocalVar(name) != nullptr; })
      .def("var_names",
           [](Self self) {
             Strings names;
             for (const auto& var : self->vars()) names.push_back(var->name);
             return names;
           })
      .def("op_size", [](Self self) { return self->ops().size(); })
      .def("op",
           [](Self self, int64_t index) {
             OARLOCK_CHECK_AS(kIndex, 0 <= index && index < std::ssize(self->ops()),
                              "there is no op ", index, " in a block of ", self->ops().size());
             return OpHandle{self.program, self->ops()[index]};
           })
      .def("append_op",
           [](Self self) { return OpHandle{self.program, self->InsertOp(self->ops().size(), {})}; })
      .def("_insert_checked",
           [](Self self, size_t index, const OpHandle& op) {
             self->InferShape(*op.desc);
             return OpHandle{self.program, self->InsertOp(index, *op.desc)};
           })
      .def("_remove_op", [](Self self, size_t index) { self->RemoveOp(index); })
      .def("_remove_var", [](Self self, const std::string& name) { self->RemoveVar(name); })
      .def("_append_backward",
           [](Self self, const Strings& targets, const Strings& target_gradients,
              const Strings& sources, const Strings& blocked) {
             return AppendBackward(
                 self.program->block(self.index),
                 {targets, target_gradients, sources, {blocked.begin(), blocked.end()}});
           });
}

py::list SlotRecords(const std::vector<SlotDef>& slots) {
  py::list records;
  for (const SlotDef& slot : slots) {
    Strings dtypes;
    for (const DataType dtype : slot.dtypes.List()) dtypes.push_back(ToString(dtype));
    records.append(py::make_tuple(slot.name, py::tuple(py::cast(dtypes)), slot.Is(kOptional),
                                  slot.Is(kList), slot.Is(kIntermediate), slot.Is(kNoGrad)));
  }
  return records;
}

py::tuple SchemaRecord(const std::string& type) {
  const OpDef& def = GetOp(type);
  py::list attrs;
  for (const AttrDef& attr : def.attrs) {
    attrs.append(
        py::make_tuple(attr.name, ToString(attr.type),
                       attr.default_value ? AttributeToPython(*attr.default_value) : py::none()));
  }
  return py::make_tuple(def.doc, SlotRecords(def.inputs), SlotRecords(def.outputs), attrs,
                        FindOp(Join({type, kGradTypeSuffix})) != nullptr, def.random);
}

}  // namespace

py::object AttributeToPython(const Attribute& attribute) {
  return std::visit(
      []<class T>(const T& value) -> py::object {
        if constexpr (std::is_same_v<T, BlockIndex>) {
          return py::int_(value.index);
        } else if constexpr (std::is_same_v<T, std::string>) {
          return Text(value);
        } else if constexpr (std::is_same_v<T, Strings>) {
          py::list texts;
          for (const std::string& text : value) texts.append(Text(text));
          return texts;
        } else {
          return py::cast(value);
        }
      },
      attribute.variant());
}

void BindProgram(py::module_& module) {
  BindVar(module);
  BindBlock(module);
  BindOp(module);

  using Self = const std::shared_ptr<Program>&;
  py::class_<Program, std::shared_ptr<Program>>(module, "ProgramDesc")
      .def(py::init<>())
      .def(py::init([](const py::bytes& bytes) { return ParseProgram(bytes); }))
      .def_readwrite("random_seed", &Program::random_seed)
      .def("num_blocks", &Program::size, kSelfIsNotNone)
      .def(
          "block",
          [](Self self, int64_t index) { return BlockHandle{self, self->block(index).index()}; },
          kSelfIsNotNone)
      .def(
          "append_block",
          [](Self self, const BlockHandle& parent) {
            return BlockHandle{self, self->AppendBlock(parent->index()).index()};
          },
          kSelfIsNotNone)
      .def("_clone", [](const Program& self,
                        bool for_test) { return for_test ? self.CloneForTest() : self.Clone(); })
      .def("serialize_to_string",
           [](const Program& self) { return py::bytes(SerializeProgram(self)); });

  module.def("gradient_op", [](const OpHandle& op, const Strings& blocked) {
    return OpHandle{nullptr, std::make_shared<OpDesc>(
                                 MakeGradientOp(*op.desc, {blocked.begin(), blocked.end()}))};
  });
  module.def("op_types", OpTypes);
  module.def("schema", SchemaRecord);
  module.def("kernels", [](const std::string& type) {
    py::list records;
    for (const ListedKernel& kernel : ListKernels(GetOp(type))) {
      records.append(py::make_tuple(kernel.place, ToString(kernel.dtype), kernel.name));
    }
    return records;
  });
}

}  // namespace oarlock::bindings
