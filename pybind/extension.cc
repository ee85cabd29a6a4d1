// Ops written in Python, and the loading of op libraries and plug-ins.
#include "framework/extension.h"

#include "framework/control_context.h"
#include "framework/gradient_op.h"
#include "framework/storage.h"
#include "pybind/bindings.h"

namespace oarlock::bindings {
namespace {

py::dict AttributesOf(const OpContext& ctx) {
  py::dict attrs;
  for (const auto& [name, value] : ctx.call().attrs)
    attrs[py::str(name)] = AttributeToPython(value);
  return attrs;
}

py::tuple Describe(const TensorMeta& meta) {
  return py::make_tuple(static_cast<int>(meta.dtype), meta.shape);
}

// An output has the first input's LoD if it may have as many rows.
void InferShape(py::handle infer, ShapeContext& ctx) {
  py::dict inputs;
  for (const SlotDef& slot : ctx.def().inputs)
    inputs[py::str(slot.name)] = Describe(ctx.Input(slot.name));
  const py::object outputs = Call(infer, py::make_tuple(inputs, AttributesOf(ctx)));
  const TensorMeta first =
      ctx.def().inputs.empty() ? TensorMeta{} : ctx.Input(ctx.def().inputs[0].name);
  for (const SlotDef& slot : ctx.def().outputs) {
    const auto [code, shape] = outputs[py::str(slot.name)].cast<std::pair<int, Shape>>();
    const bool keeps_rows = !shape.empty() && first.rank() > 0 && shape[0] == first.shape[0];
    ctx.Set(slot.name, {DataTypeFromCode(code), shape, keeps_rows ? first.lod : LoDMeta{}});
  }
}

// `run` fills the arrays of the outputs. Only in an audit, which catches it, may it write to
// inputs.
void RunKernel(py::handle run, const KernelContext& ctx) {
  py::dict inputs;
  for (const SlotDef& slot : ctx.def().inputs) {
    if (!ctx.Has(slot.name)) continue;
    const py::object array = ArrayView(ctx.InputTensor(slot.name));
    if (!ctx.is_audit()) array.attr("flags").attr("writeable") = false;
    inputs[py::str(slot.name)] = array;
  }
  py::dict outputs;
  for (const SlotDef& slot : ctx.def().outputs) {
    if (ctx.HasOutput(slot.name))
      outputs[py::str(slot.name)] = ArrayView(ctx.OutputTensor(slot.name));
  }
  Call(run, py::make_tuple(inputs, outputs, AttributesOf(ctx)));
}

// 16-bit floats are left out, so that they are computed in float32.
void RegisterPythonKernel(const std::string& type, py::handle run) {
  const DataTypes dtypes =
      DataTypes{DataType::kFloat32, DataType::kFloat64} | kIntegers | kComplexes | kBools;
  RegisterKernel(type, kCpu, dtypes, "python", [run](PrepareContext& /*ctx*/) {
    return [run](const KernelContext& ctx) { InPython([&] { RunKernel(run, ctx); }); };
  });
}

// The registry never forgets an op, so `callbacks` gets a reference that is never given back.
void RegisterPythonOp(const std::string& type, const std::string& doc, const Strings& inputs,
                      const Strings& outputs, const py::dict& attrs, const py::tuple& callbacks) {
  const py::handle infer = callbacks[0];
  const py::handle forward = callbacks[1];
  const py::handle backward = callbacks[2];
  RegisterAtomically([&] {
    OpDeclaration op = Op(type).Doc(doc);
    op.InferShape([infer](ShapeContext& ctx) { InPython([&] { InferShape(infer, ctx); }); });
    for (const std::string& slot : inputs) op.Input(slot);
    for (const std::string& slot : outputs) op.Output(slot);
    for (const auto& [key, value] : attrs) {
      const std::string name = py::str(key);
      const std::optional<Attribute> default_value = AttributeFromPython(value);
      OARLOCK_CHECK_AS(kType, default_value, "op '", type, "': the default of attribute ", name,
                       " must be a number, a string or a list of them, but got ",
                       std::string(py::repr(value)));
      op.Attr(name, *default_value);
    }
    RegisterPythonKernel(type, forward);
    if (backward.is_none()) return;
    for (const Strings* slots : {&inputs, &outputs}) {
      for (const std::string& slot : *slots) op.GradientReads({slot});
    }
    RegisterPythonKernel(Join({type, kGradTypeSuffix}), backward);
  });
  callbacks.inc_ref();
}

// Hands copies of the tensors, by slot, to `runner` of fluid.layers, which returns those of
// `output`.
void RunFunction(ControlContext& ctx, const char* runner, std::string_view output) {
  InPython([&] {
    py::dict inputs;
    for (const SlotDef& slot : ctx.def().inputs) {
      const Strings& names = ctx.desc().Input(slot.name);
      py::list tensors;
      for (size_t i = 0; i < names.size(); ++i) {
        const Variable& value = ctx.In(slot.name, i);
        OARLOCK_CHECK_AS(kState, value.kind() == VarKind::kTensor || slot.name != "X",
                         "input X must hold tensors, but '", names[i], "' holds none");
        tensors.append(value.kind() == VarKind::kTensor && value.initialized()
                           ? py::cast(TensorHandle(value.tensor().On(nullptr).Clone()))
                           : py::none());
      }
      inputs[py::str(slot.name)] = tensors;
    }
    const py::list results = Call(FromPackage("oarlock.fluid.layers.effects", runner),
                                  py::make_tuple(inputs, AttributesOf(ctx)));
    OARLOCK_CHECK(ctx.OutputCount(output) == results.size(), "output ", output, " must have ",
                  results.size(), " variables, but got ", ctx.OutputCount(output));
    for (size_t i = 0; i < results.size(); ++i)
      ctx.Set(output, i, Initialized(results[i].cast<TensorHandle>()).Clone());
  });
}

OpDeclaration FunctionOp(std::string_view type, std::string_view doc) {
  return Op(type)
      .Doc(doc)
      .Input("X", kAnyType, kList | kOptional)
      .Attr("forward_callable_id", 0)
      .Attr("backward_callable_id", -1)
      .Attr("backward_skip_vars", Strings{});
}

void DeclareFunctionOps() {
  FunctionOp("py_func", "Calls a Python function that fluid.layers.py_func was given.")
      .Effects()
      .Output("Out", kList | kOptional)
      .Control([](ControlContext& ctx) { RunFunction(ctx, "_run_forward", "Out"); });
  FunctionOp("py_func_grad", "The gradient of py_func.")
      .Input("Out", kAnyType, kList | kOptional)
      .Input("Out@GRAD", kAnyType, kList | kOptional)
      .Output("X@GRAD", kList | kOptional)
      .Control([](ControlContext& ctx) { RunFunction(ctx, "_run_backward", "X@GRAD"); });
}

}  // namespace

void BindExtensions(py::module_& module) {
  DeclareFunctionOps();
  module.def("register_python_op", RegisterPythonOp);
  module.def("load_op_library", LoadOpLibrary);
  module.def("load_plugin", LoadPlugin);
  module.def("offer_plugin", OfferPlugin);
  module.def("register_absent_place", RegisterAbsentPlace);
}

}  // namespace oarlock::bindings
