#pragma once

#include <string>
#include <string_view>

#include "framework/program.h"

namespace oarlock {

// Paddle's ProgramDesc. An attribute that 32 bits would change is written with 64.
std::string SerializeProgram(const Program& program);
std::shared_ptr<Program> ParseProgram(std::string_view bytes);

// Paddle's tensor stream. The reader takes one tensor off the front of `bytes`, and checks every
// size against what is there before it allocates.
std::string SerializeTensor(const Tensor& tensor);
Tensor ParseTensor(std::string_view& bytes);

}  // namespace oarlock
