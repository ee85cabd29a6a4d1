#include "platform/cpu_features.h"

#include "platform/errors.h"
#include "platform/vector_targets.h"
// After the choice of targets.
#include <hwy/targets.h>

namespace oarlock {
namespace {

const std::vector<int64_t>& Targets() {
  static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

}  // namespace

std::vector<std::string> VectorTargets() {
  std::vector<std::string> names;
  for (const int64_t target : Targets()) names.emplace_back(hwy::TargetName(target));
  return names;
}

void SelectVectorTarget(const std::string& name) {
  int64_t chosen = 0;
  for (const int64_t target : Targets()) {
    if (name == hwy::TargetName(target)) chosen = target;
  }
  OARLOCK_CHECK(chosen != 0 || name.empty(), "the vector target must be one of ", VectorTargets(),
                ", but got '", name, "'");
  hwy::SetSupportedTargetsForTest(chosen);
}

}  // namespace oarlock
