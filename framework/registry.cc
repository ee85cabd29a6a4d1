#include "framework/registry.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <set>

#include "framework/gradient_op.h"
#include "platform/errors.h"
#include "platform/logging.h"

namespace oarlock {
namespace {

struct OpTable {
  std::recursive_mutex mutex;
  std::map<std::string, OpDef, std::less<>> ops;
};

OpTable& Table() {
  static auto* table = new OpTable;
  return *table;
}

}  // namespace

OpDeclaration Op(std::string_view type) {
  const std::scoped_lock lock(Table().mutex);
  OARLOCK_CHECK(FindOp(type) == nullptr, "the op type '", type, "' is already registered");
  OpDef& def = Table().ops[std::string(type)];
  def.type = type;
  return OpDeclaration(def);
}

const OpDef* FindOp(std::string_view type) {
  const std::scoped_lock lock(Table().mutex);
  auto& ops = Table().ops;
  if (const auto found = ops.find(type); found != ops.end()) return &found->second;
  if (!type.ends_with(kGradTypeSuffix)) return nullptr;
  const OpDef* forward = FindOp(type.substr(0, type.size() - kGradTypeSuffix.size()));
  if (forward == nullptr || !CanDeriveGradientOp(*forward)) return nullptr;
  return &ops.emplace(type, DeriveGradientOp(*forward)).first->second;
}

const OpDef& GetOp(std::string_view type) {
  const OpDef* def = FindOp(type);
  OARLOCK_CHECK(def, "there is no op type '", type, "'.", SuggestNearest(type, OpTypes()));
  return *def;
}

Strings OpTypes() {
  const std::scoped_lock lock(Table().mutex);
  Strings types;
  for (const auto& [type, def] : Table().ops) {
    if (def.forward == nullptr) types.push_back(type);
  }
  return types;
}

void UndoOpsOnFailure(FunctionRef<void()> declare) {
  const std::scoped_lock lock(Table().mutex);
  std::set<const OpDef*> before;
  for (const auto& entry : Table().ops) before.insert(&entry.second);
  try {
    declare();
  } catch (...) {
    std::erase_if(Table().ops, [&](const auto& entry) { return !before.contains(&entry.second); });
    throw;
  }
}

bool IsPassiveAttribute(std::string_view name) {
  static constexpr std::array kNames = std::to_array<std::string_view>(
      {"use_cudnn", "use_mkldnn", "use_xpu", "use_npu", "use_mlu", "use_quantizer", "use_addto",
       "mkldnn_data_type", "exhaustive_search", "workspace_size_MB", "force_cpu",
       "force_fp32_output", "x_data_format", "y_data_format", "is_test", "op_role", "op_role_var",
       "op_namescope", "op_callstack", "op_device", "with_quant_attr", "skip_eager_deletion_vars",
       // Scales of int8 kernels, and switches of the parameter server.
       "Scale_in", "Scale_in_eltwise", "Scale_weights", "Scale_x", "Scale_y", "Scale_out",
       "scale_x", "scale_y", "scale_out", "is_distributed", "remote_prefetch", "trainer_id",
       "height_sections", "epmap", "table_names", "table_class", "entry", "entry_config",
       "grad_inplace"});
  return std::find(kNames.begin(), kNames.end(), name) != kNames.end();
}

bool AcceptsAttribute(const OpDef& def, std::string_view name) {
  if (def.FindAttr(name) != nullptr || IsPassiveAttribute(name)) return true;
  Strings names;
  for (const AttrDef& attr : def.attrs) names.push_back(attr.name);
  Warn({"op '", def.type, "' has no attribute '", name, "', so it is ignored.",
        SuggestNearest(name, names)});
  return false;
}

Attributes ResolveAttributes(const OpDef& def, const Attributes& given) {
  Attributes resolved;
  for (const AttrDef& attr : def.attrs) {
    const auto found = given.find(attr.name);
    const bool is_given = found != given.end();
    std::optional<Attribute> value = is_given ? found->second.As(attr.type) : attr.default_value;
    if (value) {
      resolved.emplace(attr.name, std::move(*value));
      continue;
    }
    OARLOCK_CHECK(is_given, "attribute ", attr.name, " (", attr.type, ") is missing");
    Fail(ErrorKind::kType, {"attribute ", attr.name, " must be ", attr.type, ", but got the ",
                            found->second.type(), " ", found->second});
  }
  return resolved;
}

}  // namespace oarlock
