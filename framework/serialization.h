#pragma once

#include <string>
#include <string_view>

#include "framework/program.h"

namespace oarlock {

// Paddle's ProgramDesc. A float attribute that 32 bits would change is also written with 64, in a
// field that Paddle skips.
std::string SerializeProgram(const Program& program);
std::shared_ptr<Program> ParseProgram(std::string_view bytes);

// Paddle's tensor stream. The reader takes one tensor off the front of `bytes`, and checks every
// size against what is there before it allocates.
std::string SerializeTensor(const Tensor& tensor);
Tensor ParseTensor(std::string_view& bytes);

}  // namespace oarlock
