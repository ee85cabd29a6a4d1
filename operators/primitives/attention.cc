#include "operators/declare.h"

namespace oarlock {
namespace {

void InferAttention(ShapeContext& ctx) {
  const Shape& query = ctx.InputOfRank("Q", 4, 4).shape;
  ctx.ExpectSameType("K", "Q");
  ctx.ExpectSameType("V", "Q");
  ctx.ExpectShape("K", WithSize(query, 2, kUnknown));
  ctx.ExpectShape("V", WithSize(ctx.Input("K").shape, 3, kUnknown));
  ctx.Set("Out", {ctx.Input("Q").dtype, WithSize(query, 3, ctx.Input("V").shape[3])});
}

}  // namespace

OARLOCK_REGISTER() {
  Op("prim.attention")
      .Doc("softmax(scale * Q K') V, for inputs of [batch, heads, steps, width].")
      .Input("Q", kFloats)
      .Input("K", kFloats)
      .Input("V", kFloats)
      .Output("Out")
      .Attr("scale", 1.0)
      .InferShape(InferAttention)
      .Decompose({"prim.matmul", "softmax"}, [](Builder& b) {
        const Value scores = Matmul(b.In("Q"), SwapLastAxes(b.In("K"))) * b.Float("scale");
        b.Set("Out", Matmul(Call("softmax", {scores}, {{"axis", -1}}), b.In("V")));
      });
}

}  // namespace oarlock
