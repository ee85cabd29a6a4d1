#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "framework/op_context.h"

namespace oarlock {

struct VarDesc {
  std::string name;
  TensorMeta meta;         // Of a tensor array: that of its elements, but for the kind.
  bool has_shape = false;  // Until then, the ops that read it are checked only when they run.
  bool persistable = false;
  bool stop_gradient = false;
  bool is_parameter = false;
  bool need_check_feed = false;
};

using NamesBySlot = std::map<std::string, Strings, std::less<>>;

// Values of the attribute `op_role`, as in Paddle.
enum OpRole : uint16_t {
  kForward = 0,
  kBackward = 1,
  kOptimize = 2,
  kLearningRate = 16,
  kLoss = 256
};

struct OpDesc {
  std::string type;
  NamesBySlot inputs;
  NamesBySlot outputs;
  Attributes attrs;
  std::string origin;  // The user's line that made the op, for error messages.

  const Strings& Input(std::string_view slot) const;
  const Strings& Output(std::string_view slot) const;
  // Every name but kEmptyName.
  Strings InputNames() const;
  Strings OutputNames() const;
  // A bool or int attribute that need not be declared; 0 if absent.
  int64_t Flag(std::string_view name) const;
};

// Checks the op's slots and attributes against its declaration. The call has no values yet.
OpCall ResolveOp(const OpDesc& op);

class Program;

// Whoever changes an OpDesc or a VarDesc in place must call Program::Touch.
class Block {
 public:
  Block(Program& program, int index, int parent)
      : program_(&program), index_(index), parent_(parent) {}

  Program& program() const { return *program_; }
  int index() const { return index_; }
  int parent() const { return parent_; }

  const std::vector<std::shared_ptr<OpDesc>>& ops() const { return ops_; }
  const std::vector<std::shared_ptr<VarDesc>>& vars() const { return vars_; }

  // Finds the variable in this block itself, or makes it.
  std::shared_ptr<VarDesc> Var(const std::string& name);
  std::shared_ptr<VarDesc> FindLocalVar(const std::string& name) const;
  // Searches the enclosing blocks too.
  std::shared_ptr<VarDesc> FindVar(const std::string& name) const;
  void RemoveVar(const std::string& name);

  // Checks the op, and describes its outputs in their VarDescs. If it throws, nothing has changed.
  void InferShape(const OpDesc& op);
  // Neither checks the op.
  std::shared_ptr<OpDesc> InsertOp(size_t position, OpDesc op);
  void RemoveOp(size_t position);

  std::shared_ptr<OpDesc> AppendOp(OpDesc op);

 private:
  Program* program_;
  int index_;
  int parent_;
  std::vector<std::shared_ptr<OpDesc>> ops_;
  std::vector<std::shared_ptr<VarDesc>> vars_;
  std::map<std::string, std::shared_ptr<VarDesc>> vars_by_name_;
};

class Program {
 public:
  Program();
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  size_t size() const { return blocks_.size(); }
  Block& block(int64_t index) const;
  Block& AppendBlock(int parent);

  std::shared_ptr<Program> Clone() const;
  // Without the backward and optimizer ops, and with `is_test` set wherever it is declared.
  std::shared_ptr<Program> CloneForTest() const;

  // Together they tell whether a Plan is still true.
  uint64_t id() const { return id_; }
  uint64_t revision() const { return revision_; }
  void Touch() { ++revision_; }

  // 0 means unseeded.
  int64_t random_seed = 0;

 private:
  uint64_t id_;
  uint64_t revision_ = 0;
  std::vector<std::unique_ptr<Block>> blocks_;
};

}  // namespace oarlock
