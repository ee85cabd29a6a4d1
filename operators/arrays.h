#pragma once

#include "framework/control_context.h"
#include "operators/declare.h"

// What the ops on whole variables share.
namespace oarlock {

inline constexpr unsigned kAnything = kAnyKind | kOptional;

// On the host. For an array it is an empty one, and for nothing it is nothing.
Variable ZerosLike(const Variable& value);
// An array that nothing has written is empty.
const TensorArray& ArrayOf(const Variable& value);
bool HasElement(const TensorArray& array, size_t index);
// The one element of an input, which must not be negative.
size_t IndexIn(const ControlContext& ctx, std::string_view slot);

}  // namespace oarlock
