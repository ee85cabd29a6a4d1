#include "operators/recurrent.h"

#include "operators/functions.h"
#include "operators/sequences.h"

namespace oarlock {
namespace {

void InferLstmSteps(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 3, 3);
  const int64_t size = ctx.InputOfRank("Weight", 2, 2).shape[1];
  const TensorMeta state{x.dtype, {x.shape[1], size}};
  for (const char* slot : {"Weight", "H0", "C0"}) ctx.ExpectSameType(slot, "X");
  ctx.ExpectShape("X", {kUnknown, kUnknown, MultiplySizes(4, size)});
  ctx.ExpectShape("Weight", {x.shape[2], size});
  ctx.ExpectShape("H0", state.shape);
  ctx.ExpectShape("C0", state.shape);
  ctx.ExpectShape("Live", Dims(x.shape, 0, 2));
  for (const char* slot : {"Hidden", "Cells"}) ctx.Set(slot, {x.dtype, WithSize(x.shape, 2, size)});
  for (const char* slot : {"LastHidden", "LastCell"}) ctx.Set(slot, state);
  ctx.Set("Gates", {x.dtype, x.shape});
}

void DecomposeLstmSteps(Builder& b) {
  const Value weight = SwapLastAxes(b.In("Weight"));
  const Value no_gates = Full(b, Dims(b.Input("X").shape, 1, 3), weight.dtype(), 0);
  Values states{b.In("H0"), b.In("C0"), no_gates};
  const Values results = Unroll(
      b.In("Live"), b.In("X"), states, b.Bool("reverse"), [&](Value x, const Values& before) {
        Values gates = Split(x + Matmul(before[0], weight), 1, Ints(4, weight.shape()[0]));
        for (size_t i = 0; i < 4; ++i) gates[i] = Call(i == 2 ? "tanh" : "sigmoid", {gates[i]});
        const Value cell = gates[1] * before[1] + gates[0] * gates[2];
        return Values{gates[3] * Call("tanh", {cell}), cell, Concat(gates, 1)};
      });
  b.Set("Hidden", results[0]);
  b.Set("LastHidden", states[0]);
  b.Set("LastCell", states[1]);
  b.Set("Cells", results[1]);
  b.Set("Gates", Where(Leading(b.In("Live"), 3), results[2], 0));
}

}  // namespace

OARLOCK_REGISTER() {
  Op("prim.lstm_steps")
      .Doc(
          "An LSTM over X, of [steps, batch, 4 * size]: the input's part of the sums for the "
          "input, "
          "forget, candidate and output gates. Where Live is false, a sequence keeps its states.")
      .Input("X", kFloats)
      .Input("Weight", kFloats)
      .Input("H0", kFloats)
      .Input("C0", kFloats)
      .Input("Live", kBools, kNoGrad)
      .Output("Hidden")
      .Output("LastHidden")
      .Output("LastCell")
      .Output("Cells", kIntermediate | kNoGrad)
      .Output("Gates", kIntermediate | kNoGrad)
      .Attr("reverse", false)
      .InferShape(InferLstmSteps)
      .GradientReads({"X", "Weight", "H0", "C0", "Live", "Hidden", "Cells", "Gates"})
      .Decompose({"prim.matmul"}, DecomposeLstmSteps);
}

}  // namespace oarlock
