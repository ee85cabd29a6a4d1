// A complex number is its two parts side by side in memory, on any device.
#include "framework/kernel.h"

namespace oarlock::cpu {

OARLOCK_REGISTER() {
  for (const char* type : {"as_real", "as_complex"})
    RegisterView(type, [](PrepareContext& ctx) { return ctx.ViewOf("X"); });
}

}  // namespace oarlock::cpu
