// Finds a model's files, and reads its parameters.
#include "framework/model.h"

#include <algorithm>
#include <fstream>
#include <sstream>

#include "framework/serialization.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

bool IsFile(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool IsFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

fs::path Suffixed(fs::path prefix, const char* suffix) { return prefix += suffix; }

// Calls `read` with the file's content, and names the file in what that throws.
void Reading(const fs::path& path, FunctionRef<void(std::string_view)> read) {
  try {
    std::ifstream file;
    if (IsFile(path)) file.open(path, std::ios::binary);
    OARLOCK_CHECK(file.is_open(), "there is no such file, or it may not be read");
    std::ostringstream content;
    content << file.rdbuf();
    read(content.view());
  } catch (const Error& error) {
    Fail(error.kind(), {"cannot load ", path.string(), ": ", error.what()});
  }
}

Tensor ParseValue(const VarDesc& var, std::string_view& bytes) {
  try {
    OARLOCK_CHECK_AS(kUnimplemented, var.meta.kind == VarKind::kTensor,
                     "a model's parameters must be tensors, but this is ", var.meta);
    Tensor value = ParseTensor(bytes);
    OARLOCK_CHECK(!var.has_shape ||
                      (value.dtype() == var.meta.dtype && MayEqual(value.shape(), var.meta.shape)),
                  "expected ", var.meta, ", but got ", MetaOf(value));
    return value;
  } catch (const Error& error) {
    Fail(error.kind(), {"'", var.name, "': ", error.what()});
  }
}

using Declarations = std::map<std::string, std::shared_ptr<VarDesc>>;

void ReadValues(const fs::path& path, const Declarations& vars, NamedValues& values) {
  Reading(path, [&](std::string_view bytes) {
    for (const auto& [name, var] : vars) values[name] = ParseValue(*var, bytes);
    OARLOCK_CHECK(bytes.empty(), "expected it to end after '", vars.rbegin()->first, "', but ",
                  bytes.size(), " bytes follow");
  });
}

fs::path FileWithin(const fs::path& folder, const std::string& name) {
  const fs::path relative(name);
  OARLOCK_CHECK(name.find('\0') == std::string::npos && relative.is_relative() &&
                    std::ranges::count(relative, fs::path("..")) == 0,
                "the name '", name, "' is not a path within ", folder.string());
  return folder / relative;
}

fs::path ProgramIn(const fs::path& folder) {
  for (const char* name : {"__model__", "model"}) {
    if (IsFile(folder / name)) return folder / name;
  }
  Strings found;
  for (const char* extension : {".pdmodel", ".json"}) {
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(folder, ignored)) {
      if (entry.path().extension() == extension) found.push_back(entry.path().filename());
    }
    if (!found.empty()) break;
  }
  OARLOCK_CHECK(found.size() == 1, "expected ", folder.string(),
                " to hold __model__ or one .pdmodel file, but it has ", found);
  return folder / found[0];
}

}  // namespace

ModelFiles ModelFiles::Find(const fs::path& path) {
  fs::path program = path;
  if (IsFile(Suffixed(path, ".pdmodel"))) {
    program += ".pdmodel";
  } else if (IsFolder(path)) {
    program = ProgramIn(path);
  } else if (!IsFile(path)) {
    program += IsFile(Suffixed(path, ".json")) ? ".json" : ".pdmodel";
  }
  if (program.extension() == ".pdmodel")
    return {program, fs::path(program).replace_extension(".pdiparams")};
  const fs::path folder = program.has_parent_path() ? program.parent_path() : ".";
  for (const char* name : {"__params__", "params"}) {
    if (IsFile(folder / name)) return {program, folder / name};
  }
  return {program, folder};
}

Model LoadModel(const ModelFiles& files, Scope& scope, const Place& place) {
  Model model;
  Reading(files.program, [&](std::string_view bytes) { model = ParseModel(bytes); });
  Declarations vars;
  for (int64_t index = 0; index < std::ssize(*model.program); ++index) {
    for (const auto& var : model.program->block(index).vars()) {
      if (var->persistable) vars.emplace(var->name, var);
    }
  }
  NamedValues values;
  if (IsFolder(files.parameters)) {
    for (const auto& entry : vars)
      ReadValues(FileWithin(files.parameters, entry.first), {entry}, values);
  } else if (!vars.empty()) {
    ReadValues(files.parameters, vars, values);
  }
  for (auto& [name, value] : values) {
    const auto held = scope.FindVar(name);
    OARLOCK_CHECK_AS(kType,
                     !held || held->kind() == VarKind::kNone || held->kind() == VarKind::kTensor,
                     "cannot load '", name, "', which the scope holds as ", held->kind());
    value.MoveTo(DeviceOf(place));
  }
  for (auto& [name, value] : values) {
    const auto held = scope.FindVar(name);
    (held ? held : scope.Var(name))->Assign(std::move(value));
  }
  return model;
}

std::vector<Tensor> Predictor::Run(const std::vector<Tensor>& inputs) {
  OARLOCK_CHECK(inputs.size() == model_.feeds.size(), "the model takes the inputs ", model_.feeds,
                ", but got ", inputs.size());
  NamedValues feeds;
  for (size_t i = 0; i < inputs.size(); ++i) feeds[model_.feeds[i]] = inputs[i];
  std::vector<Tensor> outputs;
  for (const Variable& value :
       executor_.Run(*model_.program, scope_, feeds, model_.fetches).fetched)
    outputs.push_back(value.tensor());
  return outputs;
}

}  // namespace oarlock
