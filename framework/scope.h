#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "framework/variable.h"

namespace oarlock {

// Variables by name. A child also sees its parent's. Handles to variables and children stay valid
// after the scope is gone.
class Scope : public std::enable_shared_from_this<Scope> {
 public:
  // Finds the variable in this scope itself, or makes it.
  std::shared_ptr<Variable> Var(const std::string& name);
  // Searches the parents too; null if there is none.
  std::shared_ptr<Variable> FindVar(const std::string& name) const;
  void Erase(const std::string& name);
  std::vector<std::string> LocalNames() const;

  // The scope must be owned by a shared_ptr, which the child then shares.
  std::shared_ptr<Scope> NewScope();
  // Empties every child.
  void DropKids();

  // Counts the runs of a seeded program here, so that each draws new numbers and a fresh scope
  // repeats them.
  uint64_t NextRandomStep(uint64_t program_id);
  // For checkpoints.
  uint64_t RandomStep(uint64_t program_id);
  void SetRandomStep(uint64_t program_id, uint64_t step);

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Variable>> variables_;
  std::shared_ptr<Scope> parent_;
  std::vector<std::weak_ptr<Scope>> kids_;
  std::map<uint64_t, uint64_t> random_steps_;
};

}  // namespace oarlock
