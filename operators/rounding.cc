// Functions that move in steps, so that their gradient is 0.
#include "operators/activation.h"

namespace oarlock {
namespace {

void Rounding(std::string_view type, std::string_view doc) {
  Activation(
      type, doc, "Out",
      [](const Builder& b, Value /*grad*/, Value out) {
        return Full(b, out.shape(), out.dtype(), 0);
      },
      kReals);
}

Value Sign(const Builder& /*b*/, Value x) {
  const Value sign = Cast(Above(x, 0), x.dtype()) - Cast(Below(x, 0), x.dtype());
  return Where(IsNumber(x), sign, x);
}

}  // namespace

OARLOCK_REGISTER() {
  Rounding("floor", "x rounded down.");
  Rounding("ceil", "x rounded up.");
  Rounding("trunc", "x rounded towards zero.");
  Rounding("round", "The nearest whole number; halves go away from zero.");
  Rounding("prim.rint", "The nearest whole number; halves go to the even one.");
  Formula("sign", "-1, 0 or 1 by the sign of x; NaN for NaN.", "prim.less", Sign, kReals);
}

}  // namespace oarlock
