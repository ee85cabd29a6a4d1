#pragma once

#include "framework/op_def.h"
#include "platform/function_ref.h"

namespace oarlock {

// Opens a block that declares ops or kernels when the library is loaded. One for each file.
#define OARLOCK_REGISTER()                                   \
  static void RegisterThisFile();                            \
  [[maybe_unused]] static const bool kRegistered =           \
      (::oarlock::RunRegistration(&RegisterThisFile), true); \
  static void RegisterThisFile()

// Runs the block now or, while LoadOpLibrary is at work, leaves it to that.
void RunRegistration(void (*block)());

// Declares a new op type.
OpDeclaration Op(std::string_view type);

// Null if there is none. A `<type>_grad` is derived from its forward op when first asked for.
const OpDef* FindOp(std::string_view type);
// Throws, with the nearest name, if there is none.
const OpDef& GetOp(std::string_view type);

// The declared types, sorted; not the derived ones.
Strings OpTypes();

// Forgets the ops that `declare` added if it throws. No other thread sees them before it ends.
void UndoOpsOnFailure(FunctionRef<void()> declare);

// Back-end switches and bookkeeping, which any op accepts and none declares.
bool IsPassiveAttribute(std::string_view name);

// False, with a warning, for an attribute that is neither declared nor passive.
bool AcceptsAttribute(const OpDef& def, std::string_view name);

// Exactly the declared attributes, each of its declared type, with defaults filled in.
Attributes ResolveAttributes(const OpDef& def, const Attributes& given);

}  // namespace oarlock
