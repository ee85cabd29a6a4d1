#include "framework/kernel.h"

#include <algorithm>
#include <mutex>

namespace oarlock {
namespace {

struct KernelTable {
  std::recursive_mutex mutex;
  std::map<std::string, std::vector<KernelDef>, std::less<>> kernels;
};

KernelTable& Table() {
  static auto* table = new KernelTable;
  return *table;
}

}  // namespace

const Variable& KernelContext::InputVariable(std::string_view slot, size_t index) const {
  return values_[InputId(slot, index)];
}

const Tensor& KernelContext::InputTensor(std::string_view slot, size_t index) const {
  return InputVariable(slot, index).tensor();
}

const Ints& KernelContext::InputRows(std::string_view slot, size_t index) const {
  const SelectedRows& input = InputVariable(slot, index).selected_rows();
  const TensorMeta& meta = Input(slot, index);
  OARLOCK_CHECK(std::ssize(input.rows) == meta.shape[0], "input ", slot,
                " must name a row for each of its value's ", meta.shape[0], ", but names ",
                input.rows.size());
  for (const int64_t row : input.rows) {
    OARLOCK_CHECK_AS(kIndex, 0 <= row && row < input.height, "the rows of input ", slot,
                     " must be in [0, ", input.height, "), but got ", row);
  }
  return input.rows;
}

Variable& KernelContext::OutputVariable(std::string_view slot, size_t index) const {
  return values_[OutputId(slot, index)];
}

Tensor& KernelContext::OutputTensor(std::string_view slot, size_t index) const {
  return OutputVariable(slot, index).mutable_tensor();
}

Tensor& KernelContext::AllocateOutput(std::string_view slot, Shape shape, size_t index) const {
  const TensorMeta& meta = Output(slot, index);
  OARLOCK_CHECK_AS(kState, !IsKnown(meta.shape) && MayEqual(meta.shape, shape), "its kernel gives ",
                   slot, " the shape ", shape, ", but InferShape said ", meta.shape);
  return OutputTensor(slot, index) = is_audit() ? (*audit_)(OutputId(slot, index), shape)
                                                : Tensor(meta.dtype, std::move(shape), meta.device);
}

void PrepareContext::RequireLayout(std::string_view slot, Layout layout) {
  choices_.input_layouts[def().InputIndex(slot)] = std::move(layout);
}

const Layout& PrepareContext::KeepLayout(std::string_view slot) {
  RequireLayout(slot, Input(slot).layout);
  return Input(slot).layout;
}

void PrepareContext::KeepLayouts(std::string_view slot) {
  choices_.input_layouts[def().InputIndex(slot)] = std::nullopt;
}

void PrepareContext::SetOutputLayout(std::string_view slot, Layout layout) {
  choices_.output_layouts[def().OutputIndex(slot)] = std::move(layout);
}

Kernel PrepareContext::ViewOf(std::string_view slot) {
  choices_.viewed_input = static_cast<int>(def().InputIndex(slot));
  return [](const KernelContext& /*ctx*/) {};
}

void PrepareContext::AllowInPlace(std::string_view input, std::string_view output) {
  choices_.in_place.emplace_back(input, output);
}

void PrepareContext::RequireScratch(size_t bytes) {
  choices_.scratch_bytes = std::max(choices_.scratch_bytes, bytes);
}

void RegisterKernel(std::string_view op_type, std::string_view place, DataTypes dtypes,
                    std::string_view name, Prepare prepare) {
  const std::scoped_lock lock(Table().mutex);
  Table().kernels[std::string(op_type)].push_back(
      {std::string(place), dtypes, std::string(name), std::move(prepare)});
}

void RegisterKernel(std::string_view op_type, std::string_view place, DataTypes dtypes,
                    std::string_view name, void (*run)(const KernelContext&)) {
  RegisterKernel(op_type, place, dtypes, name,
                 [run](PrepareContext& /*ctx*/) { return Kernel(run); });
}

void RegisterShortcut(std::string_view op_type, DataTypes dtypes, std::string_view name,
                      Prepare prepare) {
  const std::scoped_lock lock(Table().mutex);
  Table().kernels[std::string(op_type)].push_back(
      {std::string(kCpu), dtypes, std::string(name), std::move(prepare), false, true});
}

void RegisterTuned(std::string_view op_type, std::string_view place, DataTypes dtypes,
                   std::string_view name, Prepare prepare) {
  const std::scoped_lock lock(Table().mutex);
  Table().kernels[std::string(op_type)].push_back(
      {std::string(place), dtypes, std::string(name), std::move(prepare), false, false, true});
}

void RegisterView(std::string_view op_type, Prepare prepare) {
  const std::scoped_lock lock(Table().mutex);
  Table().kernels[std::string(op_type)].push_back(
      {std::string(kCpu), kAnyType, "view", std::move(prepare), true});
}

Strings DevicePlaces() {
  const std::scoped_lock lock(Table().mutex);
  Strings places;
  for (const auto& entry : Table().kernels) {
    for (const KernelDef& kernel : entry.second) {
      if (kernel.place == kCpu || kernel.place == kMkldnn) continue;
      if (std::count(places.begin(), places.end(), kernel.place) == 0)
        places.push_back(kernel.place);
    }
  }
  return places;
}

std::vector<KernelDef> KernelsOf(std::string_view op_type) {
  const std::scoped_lock lock(Table().mutex);
  const auto found = Table().kernels.find(op_type);
  return found == Table().kernels.end() ? std::vector<KernelDef>{} : found->second;
}

void UndoKernelsOnFailure(FunctionRef<void()> declare) {
  const std::scoped_lock lock(Table().mutex);
  auto before = Table().kernels;
  try {
    declare();
    for (const auto& entry : Table().kernels) {
      OARLOCK_CHECK(before.contains(entry.first) || FindOp(entry.first),
                    "a kernel is registered for '", entry.first, "', but there is no such op type.",
                    SuggestNearest(entry.first, OpTypes()));
    }
  } catch (...) {
    Table().kernels = std::move(before);
    throw;
  }
}

DataType KernelTypeOf(const OpCall& call, const ValueTable& table) {
  for (const Slots<ValueId>* side : {&call.inputs, &call.outputs}) {
    for (const auto& ids : *side) {
      if (!ids.empty() && ids.front() != kNoValue) return table.Meta(ids.front()).dtype;
    }
  }
  return DataType::kFloat32;
}

}  // namespace oarlock
