#include "framework/scope.h"

#include <utility>

namespace oarlock {

std::shared_ptr<Variable> Scope::Var(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  auto& variable = variables_[name];
  if (!variable) variable = std::make_shared<Variable>();
  return variable;
}

std::shared_ptr<Variable> Scope::FindVar(const std::string& name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->parent_.get()) {
    const std::scoped_lock lock(scope->mutex_);
    const auto found = scope->variables_.find(name);
    if (found != scope->variables_.end()) return found->second;
  }
  return nullptr;
}

void Scope::Erase(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  variables_.erase(name);
}

std::vector<std::string> Scope::LocalNames() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> names;
  names.reserve(variables_.size());
  for (const auto& entry : variables_) names.push_back(entry.first);
  return names;
}

std::shared_ptr<Scope> Scope::NewScope() {
  auto kid = std::make_shared<Scope>();
  kid->parent_ = shared_from_this();
  const std::scoped_lock lock(mutex_);
  std::erase_if(kids_, [](const auto& weak) { return weak.expired(); });
  kids_.push_back(kid);
  return kid;
}

void Scope::DropKids() {
  const std::scoped_lock lock(mutex_);
  for (const auto& weak : std::exchange(kids_, {})) {
    if (const auto kid = weak.lock()) {
      kid->DropKids();
      const std::scoped_lock kid_lock(kid->mutex_);
      kid->variables_.clear();
    }
  }
}

uint64_t Scope::NextRandomStep(uint64_t program_id) {
  const std::scoped_lock lock(mutex_);
  return random_steps_[program_id]++;
}

uint64_t Scope::RandomStep(uint64_t program_id) {
  const std::scoped_lock lock(mutex_);
  return random_steps_[program_id];
}

void Scope::SetRandomStep(uint64_t program_id, uint64_t step) {
  const std::scoped_lock lock(mutex_);
  random_steps_[program_id] = step;
}

}  // namespace oarlock
