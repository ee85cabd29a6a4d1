// The circular and hyperbolic functions, and their inverses.
#include "operators/activation.h"

namespace oarlock {
namespace {

// 1 - x * x, which does not cancel near 1.
Value Complement(Value x) { return (1 - x) * (x + 1); }

}  // namespace

OARLOCK_REGISTER() {
  using B = const Builder&;
  using V = Value;
  Activation("sin", "The sine.", "X", [](B, V g, V x) { return g * Call("cos", {x}); });
  Activation("cos", "The cosine.", "X", [](B, V g, V x) { return -(g * Call("sin", {x})); });
  Activation("tan", "The tangent.", "Out", [](B, V g, V y) { return g * (y * y + 1); });
  Activation("asin", "The inverse sine.", "X", [](B, V g, V x) { return g / Sqrt(Complement(x)); });
  Activation("acos", "The inverse cosine.", "X",
             [](B, V g, V x) { return -g / Sqrt(Complement(x)); });
  Activation("atan", "The inverse tangent.", "X", [](B, V g, V x) { return g / (x * x + 1); });
  Activation("sinh", "The hyperbolic sine.", "X",
             [](B, V g, V x) { return g * Call("cosh", {x}); });
  Activation("cosh", "The hyperbolic cosine.", "X",
             [](B, V g, V x) { return g * Call("sinh", {x}); });
  Activation("asinh", "The inverse hyperbolic sine.", "X",
             [](B, V g, V x) { return g / Sqrt(x * x + 1); });
  Activation("acosh", "The inverse hyperbolic cosine.", "X",
             [](B, V g, V x) { return g / (Sqrt(x - 1) * Sqrt(x + 1)); });
  Activation("atanh", "The inverse hyperbolic tangent.", "X",
             [](B, V g, V x) { return g / Complement(x); });

  Op("atan2")
      .Doc("The angle of the point (X2, X1), in [-pi, pi]. Integers give float64.")
      .Input("X1", kReals)
      .Input("X2", kReals)
      .Output("Out")
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectSameType("X2", "X1");
        const TensorMeta& x = ctx.Input("X1");
        ctx.Set("Out", {kFloats.Has(x.dtype) ? x.dtype : DataType::kFloat64,
                        BroadcastShapes(x.shape, ctx.Input("X2").shape)});
      })
      .Decompose({"prim.atan2"}, [](Builder& b) {
        const DataType dtype = b.Output("Out").dtype;
        b.Set("Out", Call("prim.atan2", {Cast(b.In("X1"), dtype), Cast(b.In("X2"), dtype)}));
      });
}

}  // namespace oarlock
