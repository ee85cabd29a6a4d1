#pragma once

#include <filesystem>

#include "framework/executor.h"

// Paddle's inference models.
namespace oarlock {

// A program, and the names of its inputs and outputs in order.
struct Model {
  std::shared_ptr<Program> program;
  Strings feeds;
  Strings fetches;
};

// Takes out the feed and fetch ops. Throws, naming all of them, if there are ops that oarlock
// lacks.
Model ParseModel(std::string_view bytes);
std::string SerializeModel(const Model& model);

struct ModelFiles {
  // `path` is a folder that holds one model, a program's file, or the prefix of a `.pdmodel`.
  static ModelFiles Find(const std::filesystem::path& path);

  std::filesystem::path program;
  // One file of them all, or else a folder with a file for each.
  std::filesystem::path parameters;
};

// Reads the program, and puts its persistable values into the scope. If it throws, the scope is as
// it was.
Model LoadModel(const ModelFiles& files, Scope& scope, const Place& place);

// Runs a saved model. Threads may share it.
class Predictor {
 public:
  explicit Predictor(const std::filesystem::path& path, const Place& place = {})
      : executor_(place), model_(LoadModel(ModelFiles::Find(path), scope_, place)) {}

  const Model& model() const { return model_; }

  // Takes a tensor for each of the model's feeds, and gives one for each of its fetches.
  std::vector<Tensor> Run(const std::vector<Tensor>& inputs);

 private:
  Executor executor_;
  Scope scope_;
  Model model_;
};

}  // namespace oarlock
