// Logarithms, the gamma function's relatives and inverses of distributions.
#include <numbers>

#include "operators/activation.h"

namespace oarlock {
namespace {

Value Polygamma(Value x, double order) { return Call("prim.polygamma", {x}, {{"order", order}}); }

Value Logit(const Builder& b, Value x) {
  const double eps = b.Float("eps");
  // Each is held on its own, since 1 - eps may round to 1.
  const auto held = [eps](Value chance) { return eps == 0 ? chance : Clamp(chance, eps, 1 - eps); };
  return Log(held(x) / held(1 - x));
}

}  // namespace

OARLOCK_REGISTER() {
  using B = const Builder&;
  using V = Value;
  Activation("expm1", "exp(x) - 1, accurate near 0.", "X", [](B, V g, V x) { return g * Exp(x); });
  Activation("log2", "The logarithm to base 2.", "X",
             [](B, V g, V x) { return g / x * std::numbers::log2e; });
  Activation("log10", "The logarithm to base 10.", "X",
             [](B, V g, V x) { return g / x * std::numbers::log10e; });
  Activation("erfinv", "The inverse of the error function.", "Out",
             [](B, V g, V y) { return g * Exp(y * y) / (2 * std::numbers::inv_sqrtpi); });
  Activation("lgamma", "The logarithm of the gamma function's magnitude.", "X",
             [](B, V g, V x) { return g * Polygamma(x, 0); });

  Activation("prim.polygamma", "The derivative of digamma of `order` 0, 1 or 2.", "X",
             [](B b, V g, V x) { return g * Polygamma(x, b.Float("order") + 1); })
      .Attr("order", 0.0)
      .GradientInferShape([](ShapeContext& ctx) {
        OARLOCK_CHECK_AS(kUnimplemented, ctx.Float("order") == 0 || ctx.Float("order") == 1,
                         "only order 0 and 1 have a gradient, but got ", ctx.Float("order"));
      })
      .InferShape([](ShapeContext& ctx) {
        const double order = ctx.Float("order");
        OARLOCK_CHECK(order == 0 || order == 1 || order == 2, "order must be 0, 1 or 2, but got ",
                      order);
        ctx.Set("Out", ctx.Input("X"));
      });
  Formula("digamma", "The derivative of lgamma.", "prim.polygamma",
          [](B, V x) { return Polygamma(x, 0); });

  Formula("logit", "log(x / (1 - x)), with x held to [eps, 1 - eps] unless eps is 0.", "log", Logit)
      .Attr("eps", 1e-6)
      .InferShape([](ShapeContext& ctx) {
        const double eps = ctx.Float("eps");
        OARLOCK_CHECK(0 <= eps && eps <= 0.5, "eps must be in [0, 0.5], but got ", eps);
        ctx.Set("Out", ctx.Input("X"));
      });
}

}  // namespace oarlock
