#pragma once

namespace oarlock {

class Builder;

// The decomposition of every derived gradient op. It applies the forward op's gradient rule, or
// else replays the forward decomposition and walks it backwards. What the replay repeats is merged
// with the forward pass, and what the gradient does not need is dropped.
void DecomposeGradient(Builder& builder);

}  // namespace oarlock
