// The steps of the three-party protocol. The secure ops do the rest with primitives on int64.
#include "operators/moves.h"
#include "operators/mpc/declare.h"

namespace oarlock::mpc {
namespace {

OpDeclaration Step(std::string_view type, std::string_view doc) {
  return Op(type).Doc(doc).OnShares().Output("Out");
}

void CheckBits(const OpContext& ctx) {
  OARLOCK_CHECK(IntAtLeast(ctx, "bits", 0) <= kMagnitudeBits, "bits must be at most ",
                kMagnitudeBits, ", but got ", ctx.Int("bits"));
}

}  // namespace

OARLOCK_REGISTER() {
  constexpr DataTypes kDoubles{DataType::kFloat64};

  Step("prim.mpc_encode", "X * 2^bits, cut to an integer. All parties must have the same X.")
      .Input("X", kDoubles, kNoGrad)
      .Attr("bits", kFractionBits)
      .InferShape([](ShapeContext& ctx) {
        CheckBits(ctx);
        ctx.Set("Out", {DataType::kInt64, ctx.Input("X").shape});
      });

  Step("prim.mpc_first_word", "This party's shares of the integer 1, which is all in word 0.")
      .InferShape([](ShapeContext& ctx) { ctx.Set("Out", SharesOf({})); });

  Step("prim.mpc_input", "Shares of the X that `party` has.")
      .Input("X", kDoubles, kNoGrad)
      .Attr("party", 0)
      .InferShape([](ShapeContext& ctx) {
        OARLOCK_CHECK(0 <= ctx.Int("party") && ctx.Int("party") < 3,
                      "party must be 0, 1 or 2, but got ", ctx.Int("party"));
        ctx.Set("Out", SharesOf(ctx.Input("X").shape));
      });

  Step("prim.mpc_open", "The sum of X's three words, if the parties' shares agree.")
      .Input("X", kShares, kNoGrad)
      .InferShape(
          [](ShapeContext& ctx) { ctx.Set("Out", {DataType::kInt64, SecretShape(ctx, "X")}); });

  Step("prim.mpc_reshare", "Fresh shares of the sum of all parties' X, divided by 2^bits.")
      .Input("X", kShares)
      .Attr("bits", 0)
      .InferShape([](ShapeContext& ctx) {
        CheckBits(ctx);
        const Shape& shape = ctx.InputOfRank("X", 1, kMaxRank).shape;
        ctx.ExpectShape("X", WithSize(shape, 0, 1));
        ctx.Set("Out", {DataType::kInt64, WithSize(shape, 0, 2)});
      });

  Step("prim.mpc_sign", "Shares under XOR of the bit X < 0.")
      .Input("X", kShares, kNoGrad)
      .InferShape([](ShapeContext& ctx) { ctx.Set("Out", SharesOf(SecretShape(ctx, "X"))); });

  Step("prim.mpc_select", "This party's term of Bit * X, where Bit is shared under XOR.")
      .Input("Bit", kShares, kNoGrad)
      .Input("X", kShares)
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectLike("Bit", "X");
        ctx.Set("Out", {DataType::kInt64, Concatenated({1}, SecretShape(ctx, "X"))});
      });
}

}  // namespace oarlock::mpc
