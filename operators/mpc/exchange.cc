// Where parties meet, and where values become secret or known.
#include <cmath>

#include "framework/control_context.h"
#include "operators/mpc/declare.h"

namespace oarlock::mpc {
namespace {

// The op's bit, from the difference X - Y.
using Comparison = Value (*)(const Secret&);

// At most one of the two holds.
Value IsNonZero(const Secret& x) {
  const Secret one = Reshape(x, Concatenated({1}, x.shape()));
  const Value both = IsNegative(Concat({one, -one}, 0));
  const Values sides = Split(both, 1, {1, 1});
  return Reshape(Call("prim.bitwise_xor", {sides[0], sides[1]}), x.words.shape());
}

void Compare(std::string_view type, std::string_view relation, Comparison compare, bool negates) {
  const auto decompose = [compare, negates](Builder& b) {
    const Value bit = compare(In(b, "X") - Public(b.In("Y")));
    b.Set("Out", RevealedBits(negates ? Not(bit) : bit));
  };
  SecureOp(type, Join({"Tells all parties where X ", relation, " Y, as 0 or 1. Y is public."}),
           decompose)
      .Input("X", kShares)
      .Input("Y", kWideFloats)
      .Output("Out", kNoGrad)
      .NotDifferentiable()
      .InferShape([](ShapeContext& ctx) {
        ctx.Set("Out",
                {DataType::kInt64, BroadcastShapes(SecretShape(ctx, "X"), ctx.Input("Y").shape)});
      });
}

void DecomposeShare(Builder& b) {
  b.Set("Out",
        Call("prim.mpc_input", {Cast(b.In("X"), DataType::kFloat64)}, {{"party", b.Int("party")}}));
}

void DecomposeReveal(Builder& b) {
  const Value words = Cast(RevealedWords(In(b, "X")), DataType::kFloat64);
  b.Set("Out", Cast(words * std::ldexp(1.0, -kFractionBits), DataType::kFloat32));
}

}  // namespace

OARLOCK_REGISTER() {
  Op("mpc_init")
      .Doc("Connects this process to the other two parties, unless it is connected.")
      .Attr("protocol_name", "aby3")
      .Attr("role", 0)
      .Attr("local_addr", "localhost")
      .Attr("net_server_addr", "localhost")
      .Attr("net_server_port", 6539)
      .Attr("endpoints", "")
      .Attr("network_mode", "gloo")
      .Effects()
      .NotDifferentiable()
      .InferShape([](ShapeContext& /*ctx*/) {})
      .Control([](ControlContext& ctx) { OtherParties().Connect(ctx.call().attrs); });

  SecureOp("mpc_share", "Shares of the X that `party` has. The others' X gives only the shape.",
           DecomposeShare)
      .Input("X", kWideFloats, kNoGrad)
      .Output("Out")
      .Attr("party", 0)
      .InferShape([](ShapeContext& ctx) {
        OARLOCK_CHECK(0 <= ctx.Int("party") && ctx.Int("party") < 3,
                      "party must be 0, 1 or 2, but got ", ctx.Int("party"));
        ctx.Set("Out", SharesOf(ctx.Input("X").shape));
      });

  SecureOp("mpc_reveal", "Tells all parties the secret, as float32.", DecomposeReveal)
      .Input("X", kShares, kNoGrad)
      .Output("Out", kNoGrad)
      .InferShape(
          [](ShapeContext& ctx) { ctx.Set("Out", {DataType::kFloat32, SecretShape(ctx, "X")}); });

  Compare("mpc_less_than", "<", IsNegative, false);
  Compare("mpc_greater_equal", ">=", IsNegative, true);
  Compare("mpc_greater_than", ">", IsPositive, false);
  Compare("mpc_less_equal", "<=", IsPositive, true);
  Compare("mpc_not_equal", "!=", IsNonZero, false);
  Compare("mpc_equal", "==", IsNonZero, true);
}

}  // namespace oarlock::mpc
