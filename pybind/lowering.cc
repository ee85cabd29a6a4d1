// A Program as the primitives that it decomposes into, for writers of other formats.
#include "framework/passes/passes.h"
#include "pybind/bindings.h"

namespace oarlock::bindings {
namespace {

py::dict BySlot(const std::vector<SlotDef>& slots, const Slots<ValueId>& ids) {
  py::dict named;
  for (size_t i = 0; i < slots.size(); ++i) named[py::str(slots[i].name)] = ids[i];
  return named;
}

// `input` gives a tensor for a variable's name, or None. Only sizes are read from it.
py::tuple Lower(const Program& program, const py::function& input, const Strings& fetches,
                const Strings& kept) {
  const Graph graph = BuildGraph(program.block(0).ops(), {}, fetches);
  std::vector<Variable> frame(graph.values.size());
  for (const ValueId id : graph.inputs) {
    const py::object given = input(graph.values[id].name);
    if (!given.is_none()) frame[id] = given.cast<const TensorHandle&>().Get();
  }
  Segment segment = LowerSegment(
      graph, 0, graph.ops.size(), frame, {},
      [](const std::string&) { return "is neither an input nor in the scope"; }, kept);
  if (segment.end < graph.ops.size()) {
    const OpDesc& op = *graph.ops[segment.end].desc;
    Fail(ErrorKind::kUnimplemented,
         {"op '", op.type, "' (", op.origin,
          ") is control flow, or has or follows a shape that depends on data"});
  }
  DropDeadSteps(segment);

  py::list steps;
  for (const Step& step : segment.steps) {
    const OpDef& def = *step.call.def;
    py::dict attrs;
    for (const auto& [name, value] : step.call.attrs)
      attrs[py::str(name)] = AttributeToPython(value);
    steps.append(py::make_tuple(def.type, step.source->desc->type, attrs,
                                BySlot(def.inputs, step.call.inputs),
                                BySlot(def.outputs, step.call.outputs)));
  }
  py::list metas;
  for (const TensorMeta& meta : segment.metas)
    metas.append(py::make_tuple(static_cast<int>(meta.dtype), meta.shape));
  const auto named = [&](const auto& ports) {
    py::dict values;
    for (const auto& port : ports)
      values[py::str(graph.values[port.graph_value].name)] = port.value;
    return values;
  };
  Strings results;
  for (const ValueId id : graph.outputs) results.push_back(graph.values[id].name);
  Strings guarded;
  for (const auto& guard : segment.guards) guarded.push_back(graph.values[guard.graph_value].name);
  return py::make_tuple(steps, metas, named(segment.inputs), named(segment.outputs), results,
                        guarded);
}

}  // namespace

void BindLowering(py::module_& module) { module.def("lower", Lower); }

}  // namespace oarlock::bindings
