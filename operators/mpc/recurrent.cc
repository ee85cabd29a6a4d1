// mpc_gru is made of other secure ops, from whose gradients its own follows.
#include "operators/recurrent.h"

#include "operators/mpc/declare.h"
#include "operators/sequences.h"

namespace oarlock::mpc {
namespace {

Value Sigmoid(Value x) { return CallAll("mpc_sigmoid_cross_entropy_with_logits", {x, x})[1]; }

Value Activated(const Builder& b, std::string_view attr, Value x) {
  const std::string& name = b.String(attr);
  if (name == "identity") return x;
  if (name == "relu") return Call("mpc_relu", {x});
  if (name == "tanh") return Call("mpc_scale", {Sigmoid(x + x)}, {{"scale", 2.0}, {"bias", -1.0}});
  return Sigmoid(x);
}

void InferGru(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("Input", 3, 3);
  SecretShape(ctx, "Input", 0, 1);
  const int64_t size = ctx.InputOfRank("Weight", 3, 3).shape[1];
  const int64_t width = MultiplySizes(3, size);
  ctx.ExpectShape("Weight", {2, size, width});
  ctx.ExpectShape("Input", {kUnknown, 2, width});
  ctx.ExpectShape("H0", {2, SequenceCount(ctx, "Input"), size});
  if (ctx.Has("Bias")) SecretShape(ctx, "Bias");
  ctx.ExpectNumel("Bias", MultiplySizes(2, width));
  for (const char* attr : {"activation", "gate_activation"}) {
    ctx.Choice(attr, {"identity", "relu", "tanh", "sigmoid", "sigmoid_enhanced",
                      "sigmoid_chebyshev", "sigmoid_high_precision"});
  }
  ctx.Set("Hidden", x.WithShape({x.shape[0], 2, size}));
  InferWorkspaces(ctx);
}

void DecomposeGru(Builder& b) {
  const Batch batch = Batch::Of(b, "Input");
  const int64_t size = b.Input("Weight").shape[1];
  // The weight is two matrices, one after the other in memory.
  const Values weights = Split(Reshape(b.In("Weight"), {2, 3 * size, size}), 1, {2 * size, size});
  const Value of_gates = Reshape(weights[0], {2, size, 2 * size});
  // Unroll takes a row for each sequence, which here holds both words.
  const auto as_rows = [&](Value shares) {
    return Reshape(Transpose(shares, {1, 0, 2}), {batch.count, 2 * size});
  };
  const auto as_shares = [&](Value rows, int64_t width) {
    return Transpose(Reshape(rows, {batch.count, 2, width}), {1, 0, 2});
  };
  const auto times = [](Value x, Value y) { return Call("mpc_elementwise_mul", {x, y}); };
  const Cell cell = [&](Value input, const Values& states) {
    const Value state = as_shares(states[0], size);
    const Values inputs = Split(as_shares(input, 3 * size), 2, {2 * size, size});
    const Values gates =
        Split(Activated(b, "gate_activation", inputs[0] + Call("mpc_mul", {state, of_gates})), 2,
              {size, size});
    const Value candidate = Activated(
        b, "activation", inputs[1] + Call("mpc_mul", {times(gates[1], state), weights[1]}));
    const Value change = times(gates[0], candidate - state);
    return Values{as_rows(b.Bool("origin_mode") ? candidate - change : state + change)};
  };
  const Value x =
      b.Has("Bias") ? b.In("Input") + Reshape(b.In("Bias"), {2, 3 * size}) : b.In("Input");
  Values states{b.Has("H0") ? as_rows(b.In("H0")) : Full(b, {batch.count, 2 * size}, kInt64, 0)};
  const Value hidden = Unroll(batch.live, batch.Align(x), states, b.Bool("is_reverse"), cell)[0];
  b.Set("Hidden", Reshape(batch.Restore(hidden), b.Output("Hidden").shape));
  SetWorkspaces(b);
}

}  // namespace

OARLOCK_REGISTER() {
  WithWorkspaces(SecureOp("mpc_gru",
                          "gru of secrets. Input and Hidden have their shares along axis 1, and "
                          "every name of a sigmoid gives the accurate one.",
                          DecomposeGru)
                     .Output("Hidden"),
                 {"BatchGate", "BatchResetHiddenPrev", "BatchHidden"})
      .Input("Input", kShares)
      .Input("H0", kShares, kOptional)
      .Input("Weight", kShares)
      .Input("Bias", kShares, kOptional)
      .Attr("activation", "relu")
      .Attr("gate_activation", "sigmoid")
      .Attr("is_reverse", false)
      .Attr("origin_mode", false)
      .InferShape(InferGru);
}

}  // namespace oarlock::mpc
