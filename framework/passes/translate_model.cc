// Between a Model and the program that Paddle saves for it.
#include <algorithm>
#include <set>

#include "framework/model.h"
#include "framework/passes/op_names.h"
#include "framework/serialization.h"

namespace oarlock {
namespace {

constexpr const char* kFeed = "feed";
constexpr const char* kFetch = "fetch";

void RefuseJson(std::string_view bytes) {
  const bool is_pir = bytes.starts_with('{') && bytes.find("\"pir\"") != std::string_view::npos;
  OARLOCK_CHECK(!is_pir,
                "expected a ProgramDesc, but this is the JSON of Paddle 3's PIR, which is another "
                "language. Export the model again as .pdmodel: with Paddle 2.6, or with "
                "FLAGS_enable_pir_api=0 set before Python starts");
}

bool IsValue(const Block& block, const std::string& name) {
  const auto var = block.FindVar(name);
  return var && var->meta.kind != VarKind::kFeedList && var->meta.kind != VarKind::kFetchList;
}

// Takes these ops out, and returns their variables in the order of `col`.
Strings TakePorts(Block& block, const std::string& type) {
  std::map<int64_t, std::string> by_column;
  for (size_t i = block.ops().size(); i-- > 0;) {
    const OpDesc& op = *block.ops()[i];
    if (op.type != type) continue;
    const Strings& names = type == kFeed ? op.Output("Out") : op.Input("X");
    OARLOCK_CHECK(names.size() == 1 && IsValue(block, names[0]) &&
                      by_column.emplace(op.Flag("col"), names[0]).second,
                  "each ", type, " op must have a variable of the program and a col of its own, ",
                  "but got ", names, " at ", op.Flag("col"));
    block.RemoveOp(i);
  }
  Strings names;
  for (const auto& [column, name] : by_column) names.push_back(name);
  return names;
}

void AddOnce(Strings& names, const std::string& name) {
  if (std::ranges::count(names, name) == 0) names.push_back(name);
}

// Paddle's ops change variables in place, and so do not list all that they depend on.
void ListDependences(const Block& block, OpDesc& op) {
  if (op.type == op_names::kWriteToArray && op.Input("Array").empty())
    op.inputs["Array"] = op.Output("Out");
  if (op.type == op_names::kReadFromArray) op.inputs.erase("X_W");
  if (op.type != op_names::kWhile && op.type != op_names::kBranch) return;
  const OpCall call = ResolveOp(op);
  const Block& body =
      block.program().block(std::get<BlockIndex>(call.attrs.at("sub_block").variant()).index);
  OARLOCK_CHECK(body.parent() == block.index(), "the sub_block of a '", op.type, "' in block ",
                block.index(), " must be its child, but is block ", body.index());
  Strings& reads = op.inputs[call.def->inputs[0].name];
  Strings& writes = op.outputs["Out"];
  for (const auto& inner : body.ops()) {
    for (const std::string& name : inner->InputNames()) {
      if (!body.FindLocalVar(name)) AddOnce(reads, name);
    }
    for (const std::string& name : inner->OutputNames()) {
      if (!body.FindLocalVar(name)) AddOnce(writes, name);
    }
  }
  for (const std::string& name : writes) AddOnce(reads, name);
}

void AddPorts(Block& block, const char* type, VarKind kind, const Strings& names) {
  OARLOCK_CHECK(!block.FindVar(type), "a model's variable cannot be named '", type, "'");
  *block.Var(type) = {.name = type, .meta = {.kind = kind}, .persistable = true};
  const bool feeds = kind == VarKind::kFeedList;
  for (int64_t column = 0; column < std::ssize(names); ++column) {
    block.InsertOp(feeds ? column : block.ops().size(), {type,
                                                         {{"X", {feeds ? type : names[column]}}},
                                                         {{"Out", {feeds ? names[column] : type}}},
                                                         {{"col", column}}});
  }
}

}  // namespace

Model ParseModel(std::string_view bytes) {
  RefuseJson(bytes);
  Model model{ParseProgram(bytes)};
  Block& main = model.program->block(0);
  model.feeds = TakePorts(main, kFeed);
  model.fetches = TakePorts(main, kFetch);
  OARLOCK_CHECK(!model.fetches.empty(),
                "expected an inference model, but the program fetches nothing");
  std::set<std::string> unknown;
  for (int64_t index = 0; index < std::ssize(*model.program); ++index) {
    for (const auto& op : model.program->block(index).ops()) {
      if (FindOp(op->type) == nullptr) unknown.insert(op->type);
    }
  }
  OARLOCK_CHECK_AS(kUnimplemented, unknown.empty(), "the model uses ops that oarlock lacks: ",
                   Strings(unknown.begin(), unknown.end()));
  // A block comes after its parent, and must be complete first.
  for (int64_t index = std::ssize(*model.program) - 1; index >= 0; --index) {
    Block& block = model.program->block(index);
    for (const auto& var : std::vector(block.vars())) {
      const VarKind kind = var->meta.kind;
      if (kind == VarKind::kFeedList || kind == VarKind::kFetchList) block.RemoveVar(var->name);
    }
    for (const auto& op : block.ops()) {
      try {
        ListDependences(block, *op);
        ResolveOp(*op);
      } catch (Error& error) {
        error.Blame(op->type, op->origin);
        throw;
      }
    }
  }
  return model;
}

std::string SerializeModel(const Model& model) {
  const std::shared_ptr<Program> program = model.program->Clone();
  // Paddle's defaults differ between its versions.
  for (int64_t index = 0; index < std::ssize(*program); ++index) {
    for (const auto& op : program->block(index).ops()) op->attrs.merge(ResolveOp(*op).attrs);
  }
  AddPorts(program->block(0), kFeed, VarKind::kFeedList, model.feeds);
  AddPorts(program->block(0), kFetch, VarKind::kFetchList, model.fetches);
  return SerializeProgram(*program);
}

}  // namespace oarlock
