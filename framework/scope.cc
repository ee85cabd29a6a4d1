#include "framework/scope.h"

#include <utility>

#include "platform/errors.h"

namespace oarlock {
namespace {

// A chain of scopes is freed by recursion.
constexpr int kMaxDepth = 1000;

}  // namespace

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
  // Freeing a value may call its owner in Python, and that may use this scope.
  decltype(variables_)::node_type erased;
  const std::scoped_lock lock(mutex_);
  erased = variables_.extract(name);
}

std::vector<std::string> Scope::LocalNames() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> names;
  names.reserve(variables_.size());
  for (const auto& entry : variables_) names.push_back(entry.first);
  return names;
}

std::shared_ptr<Scope> Scope::NewScope() {
  int depth = 0;
  for (const Scope* scope = this; scope != nullptr; scope = scope->parent_.get()) ++depth;
  OARLOCK_CHECK(depth <= kMaxDepth, "scopes may nest at most ", kMaxDepth, " deep");
  auto kid = std::make_shared<Scope>();
  kid->parent_ = shared_from_this();
  const std::scoped_lock lock(mutex_);
  std::erase_if(kids_, [](const auto& weak) { return weak.expired(); });
  kids_.push_back(kid);
  return kid;
}

void Scope::DropKids() {
  std::unique_lock lock(mutex_);
  const auto kids = std::exchange(kids_, {});
  lock.unlock();
  for (const auto& weak : kids) {
    if (const auto kid = weak.lock()) {
      kid->DropKids();
      decltype(variables_) erased;
      const std::scoped_lock kid_lock(kid->mutex_);
      erased.swap(kid->variables_);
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
