#pragma once

#include <string>
#include <vector>

namespace oarlock {

// The instruction sets that this CPU has and the vector loops were compiled for, best first.
std::vector<std::string> VectorTargets();

// Makes the vector loops use one of those, so that a test can reach each. "" restores the best.
void SelectVectorTarget(const std::string& name);

}  // namespace oarlock
