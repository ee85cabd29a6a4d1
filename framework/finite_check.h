#pragma once

#include "framework/graph.h"

namespace oarlock {

// For FLAGS_check_nan_inf: throws if a result of the op, which has just run, is not finite.
void CheckFinite(const Graph& graph, const GraphOp& op, std::span<const Variable> frame);

}  // namespace oarlock
