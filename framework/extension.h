#pragma once

#include "framework/kernel.h"
#include "platform/function_ref.h"

// Ops and places that come from outside the library. After any failure the registry is as it was.
namespace oarlock {

// Calls `declare`, which may register ops and kernels, and checks them. Returns the new op types.
Strings RegisterAtomically(FunctionRef<void()> declare);

// Runs the OARLOCK_REGISTER blocks of a shared library, once. Returns the op types that it
// declares.
Strings LoadOpLibrary(const std::string& path);

// Adds the place of a plug-in (platform/plugin.h), under its own name if `name` is empty. Returns
// the name. Loading the same plug-in under the same name again does nothing.
std::string LoadPlugin(const std::string& path, const std::string& name);
// Likewise, but a plug-in that cannot start is no error until its place is used. Its kernels are
// listed all the same.
void OfferPlugin(const std::string& path, const std::string& name);

}  // namespace oarlock
