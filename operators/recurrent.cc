// Recurrent layers, unrolled over the steps of their longest sequence.
#include "operators/recurrent.h"

#include "framework/gradient_op.h"
#include "operators/functions.h"
#include "operators/sequences.h"

namespace oarlock {
namespace {

Value Tanh(Value x) { return Call("tanh", {x}); }
Values Gates(Value x, int64_t count) { return Split(x, 1, Ints(count, x.shape()[1] / count)); }

Value Activated(const Builder& b, std::string_view attr, Value x) {
  const std::string& name = b.String(attr);
  if (name == "sigmoid") return Sigmoid(Min(x, Scalar(x, kLargestLogit)));
  return name == "identity" ? x : Call(name, {x});
}

Value Clipped(const Builder& b, std::string_view attr, Value x) {
  return b.HasAttr(attr) && b.Float(attr) > 0 ? Clamp(x, -b.Float(attr), b.Float(attr)) : x;
}

// The fused ops multiply their input by WeightX themselves.
const char* InputSlot(const OpContext& ctx) { return ctx.Has("WeightX") ? "X" : "Input"; }
const char* WeightSlot(const OpContext& ctx) { return ctx.Has("WeightX") ? "WeightH" : "Weight"; }
const char* HiddenSlot(const OpContext& ctx) {
  return ctx.Has("ProjWeight") ? "Projection" : "Hidden";
}

void InferLayer(ShapeContext& ctx, int64_t gates) {
  const TensorMeta& x = ctx.InputOfRank(InputSlot(ctx), 2, 2);
  const int64_t count = SequenceCount(ctx, InputSlot(ctx));
  for (const SlotDef& slot : ctx.def().inputs) ctx.ExpectSameType(slot.name, InputSlot(ctx));
  for (const AttrDef& attr : ctx.def().attrs) {
    if (attr.name.ends_with("activation"))
      ctx.Choice(attr.name, {"identity", "sigmoid", "tanh", "relu"});
  }
  const int64_t hidden = ctx.InputOfRank(WeightSlot(ctx), 2, 2).shape[0];
  const int64_t cells =
      ctx.Has("ProjWeight") ? ctx.InputOfRank("ProjWeight", 2, 2).shape[0] : hidden;
  const int64_t width = MultiplySizes(gates, cells);
  ctx.ExpectShape(WeightSlot(ctx), {hidden, width});
  ctx.ExpectShape("ProjWeight", {cells, hidden});
  ctx.ExpectShape("WeightX", {x.shape[1], width});
  ctx.ExpectShape("Input", {kUnknown, width});
  ctx.ExpectNumel("Bias",
                  gates == 4 && ctx.Bool("use_peepholes") ? MultiplySizes(7, cells) : width);
  ctx.ExpectShape("H0", {count, hidden});
  ctx.ExpectShape("C0", {count, cells});
  const bool widens = ctx.Has("WeightX") && ctx.Bool("force_fp32_output");
  ctx.Set(HiddenSlot(ctx), {widens ? Widened(x.dtype) : x.dtype, {x.shape[0], hidden}, x.lod});
  if (gates == 4) ctx.Set("Cell", x.WithShape({x.shape[0], cells}));
  InferWorkspaces(ctx);
}

// Runs `cell` over the sequences. Each pair names the initial and the resulting slot of a state.
void RunLayer(Builder& b, const std::vector<std::pair<const char*, const char*>>& slots,
              const Cell& cell) {
  const Batch batch = Batch::Of(b, InputSlot(b));
  Value x = b.In(InputSlot(b));
  if (b.Has("WeightX")) x = Matmul(x, b.In("WeightX"));
  if (b.Has("Bias")) x = x + SliceAxis(Flat(b.In("Bias")), 0, 0, x.shape()[1]);
  Values states;
  for (const auto& [initial, result] : slots) {
    states.push_back(b.Has(initial)
                         ? b.In(initial)
                         : Full(b, {batch.count, b.Output(result).shape[1]}, x.dtype(), 0));
  }
  const Values results = Unroll(batch.live, batch.Align(x), states, b.Bool("is_reverse"), cell);
  for (size_t k = 0; k < slots.size(); ++k) b.Set(slots[k].second, batch.Restore(results[k]));
  SetWorkspaces(b);
}

void DecomposeLstm(Builder& b) {
  const Values biases = b.Bool("use_peepholes")
                            ? Gates(Reshape(b.In("Bias"), {1, b.Input("Bias").numel()}), 7)
                            : Values{};
  RunLayer(b, {{"H0", HiddenSlot(b)}, {"C0", "Cell"}}, [&](Value x, const Values& states) {
    const Values sums = Gates(x + Matmul(states[0], b.In(WeightSlot(b))), 4);
    const auto gate = [&](size_t i, Value cell) {
      return Activated(b, "gate_activation",
                       biases.empty() ? sums[i] : sums[i] + biases[3 + i] * cell);
    };
    const Value fresh = gate(1, states[1]) * Activated(b, "candidate_activation", sums[0]);
    const Value cell = Clipped(b, "cell_clip", fresh + gate(2, states[1]) * states[1]);
    const Value hidden = gate(3, cell) * Activated(b, "cell_activation", cell);
    if (!b.Has("ProjWeight")) return Values{hidden, cell};
    const Value projection = Activated(b, "proj_activation", Matmul(hidden, b.In("ProjWeight")));
    return Values{Clipped(b, "proj_clip", projection), cell};
  });
}

void DecomposeGru(Builder& b) {
  const auto activate = [&](std::string_view attr, Value x) { return Activated(b, attr, x); };
  RunLayer(b, {{"H0", "Hidden"}}, [&](Value x, const Values& states) {
    return Values{StepGru(b, x, states[0], b.In(WeightSlot(b)), activate).hidden};
  });
}

OpDeclaration Layer(std::string_view type, std::string_view doc, const SlotNames& inputs) {
  OpDeclaration op = Op(type).Doc(doc).Attr("is_reverse", false).Attr("gate_activation", "sigmoid");
  for (const std::string_view slot : inputs) {
    const bool is_optional = slot.ends_with('0') || (slot == "Bias" && type.ends_with("gru"));
    op.Input(slot, kFloats, is_optional ? kOptional : 0);
  }
  if (!type.starts_with("fusion")) return op;
  // The scales describe 8-bit inputs, which these ops refuse.
  return op.Attr("use_seq", true)
      .Attr("Scale_data", 1.0)
      .Attr("Shift_data", 0.0)
      .Attr("Scale_weights", Floats{1.0})
      .Attr("force_fp32_output", false);
}

OpDeclaration Lstm(OpDeclaration op, const char* hidden, const SlotNames& workspaces) {
  return WithWorkspaces(op.Output(hidden).Output("Cell"), workspaces)
      .Attr("use_peepholes", true)
      .Attr("cell_activation", "tanh")
      .Attr("candidate_activation", "tanh")
      .InferShape([](ShapeContext& ctx) { InferLayer(ctx, 4); })
      .Decompose({"prim.matmul", "prim.lod_offsets"}, DecomposeLstm);
}

OpDeclaration Gru(OpDeclaration op, const SlotNames& workspaces) {
  return WithWorkspaces(op, workspaces)
      .Output("Hidden")
      .Attr("activation", "tanh")
      .Attr("origin_mode", false)
      .InferShape([](ShapeContext& ctx) { InferLayer(ctx, 3); })
      .Decompose({"prim.matmul", "prim.lod_offsets"}, DecomposeGru);
}

int64_t Directions(const OpContext& ctx) { return ctx.Bool("is_bidirec") ? 2 : 1; }

// Of the mask between each layer and the next; empty where nothing is dropped.
Shape DropoutShape(const OpContext& ctx) {
  if (ctx.Bool("is_test") || ctx.Float("dropout_prob") == 0) return {0};
  const Shape& x = ctx.Input("Input").shape;
  return {ctx.Int("num_layers") - 1, x[0], x[1], Directions(ctx) * ctx.Int("hidden_size")};
}

void InferStack(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("Input", 3, 3);
  const std::string& mode = ctx.Choice("mode", {"LSTM", "GRU", "RNN_TANH", "RNN_RELU"});
  const int64_t hidden = IntAtLeast(ctx, "hidden_size", 1);
  const int64_t gates = MultiplySizes(mode == "LSTM" ? 4 : mode == "GRU" ? 3 : 1, hidden);
  const int64_t width = MultiplySizes(Directions(ctx), hidden);
  const int64_t cells = MultiplySizes(Directions(ctx), IntAtLeast(ctx, "num_layers", 1));
  const double rate = ctx.Float("dropout_prob");
  OARLOCK_CHECK(0 <= rate && rate <= 1, "dropout_prob must be from 0 to 1, but got ", rate);
  ctx.ExpectNumel("SequenceLength", x.shape[1]);
  const auto expect = [&](const char* slot, int64_t count, const auto& shape_of) {
    OARLOCK_CHECK(static_cast<int64_t>(ctx.Count(slot)) == count, "input ", slot, " must list ",
                  count, " tensors, but lists ", ctx.Count(slot));
    ctx.ExpectSameType(slot, "Input");
    for (int64_t i = 0; i < count; ++i) {
      OARLOCK_CHECK(MayEqual(ctx.Input(slot, i).shape, shape_of(i)), "tensor ", i, " of ", slot,
                    " must have shape ", shape_of(i), ", but got ", ctx.Input(slot, i));
    }
  };
  expect("WeightList", MultiplySizes(4, cells), [&](int64_t i) {
    if (i >= 2 * cells) return Shape{gates};
    return Shape{gates, i % 2 == 1 ? hidden : i < 2 * Directions(ctx) ? x.shape[2] : width};
  });
  const TensorMeta state{x.dtype, {cells, x.shape[1], hidden}};
  expect("PreState", mode == "LSTM" ? 2 : 1, [&](int64_t /*i*/) { return state.shape; });
  ctx.ExpectShape("Keep", DropoutShape(ctx));
  ctx.Set("Out", {x.dtype, WithSize(x.shape, 2, width)});
  for (size_t i = 0; i < ctx.Count("PreState"); ++i) ctx.Append("State", state);
}

Values StackStep(const std::string& mode, Value x, Value recurrent, const Values& states) {
  if (mode == "RNN_TANH") return {Tanh(x + recurrent)};
  if (mode == "RNN_RELU") return {Call("relu", {x + recurrent})};
  const Values now = Gates(x, 3);
  const Values past = Gates(recurrent, 3);
  const Value update = Sigmoid(now[1] + past[1]);
  return {update * states[0] + (1 - update) * Tanh(now[2] + Sigmoid(now[0] + past[0]) * past[2])};
}

// Runs one direction of one layer, and appends its last states to `finals`.
Value RunCell(const Builder& b, const Batch& batch, Value x, int64_t cell,
              std::vector<Values>& finals) {
  const Values& weights = b.Ins("WeightList");
  const size_t first_bias = weights.size() / 2 + 2 * cell;
  const Value rows = Reshape(x, {batch.steps * batch.count, x.shape()[2]});
  const bool is_lstm = b.String("mode") == "LSTM";
  const Value bias = is_lstm ? weights[first_bias] + weights[first_bias + 1] : weights[first_bias];
  const Value sums = Matmul(rows, SwapLastAxes(weights[2 * cell])) + bias;
  const Value inputs = Reshape(sums, WithSize(x.shape(), 2, sums.shape()[1]));
  const bool reverse = cell % Directions(b) == 1;
  Values states;
  for (const Value& all : b.Ins("PreState")) states.push_back(Unstacked(all)[cell]);
  Values results;
  if (is_lstm) {
    results = CallAll("prim.lstm_steps",
                      {inputs, weights[2 * cell + 1], states[0], states[1], batch.live},
                      {{"reverse", reverse}});
    states = {results[1], results[2]};
  } else {
    const Value recurrent = SwapLastAxes(weights[2 * cell + 1]);
    results = Unroll(batch.live, inputs, states, reverse, [&](Value step, const Values& before) {
      return StackStep(b.String("mode"), step,
                       Matmul(before[0], recurrent) + weights[first_bias + 1], before);
    });
  }
  for (size_t k = 0; k < states.size(); ++k) finals[k].push_back(states[k]);
  return results[0];
}

void DecomposeStack(Builder& b) {
  const Batch batch = Batch::OfPadded(b, b.In("Input"), b.In("SequenceLength"), 0);
  const Values keep = b.Has("Keep") ? Unstacked(b.In("Keep")) : Values{};
  const double share = 1 - b.Float("dropout_prob");
  std::vector<Values> finals(b.Count("PreState"));
  Value x = batch.Masked(b.In("Input"));
  for (int64_t layer = 0; layer < b.Int("num_layers"); ++layer) {
    if (layer > 0 && !keep.empty()) x = Where(keep[layer - 1], x / (share > 0 ? share : 1), 0);
    Values sides;
    for (int64_t side = 0; side < Directions(b); ++side)
      sides.push_back(RunCell(b, batch, x, layer * Directions(b) + side, finals));
    x = batch.Masked(Concat(sides, 2));
  }
  b.Set("Out", x);
  Values states;
  for (const Values& last : finals) states.push_back(Stacked(last, last[0]));
  b.Set("State", states);
}

// Applies prim.rnn or its gradient to the slots of the same names, and sets those that it gives.
void Delegate(Builder& b, const OpDef& def, Value keep) {
  Slots<Value> inputs;
  for (const SlotDef& slot : def.inputs) {
    inputs.push_back(b.Count(slot.name) > 0 ? b.Ins(slot.name) : Values{});
    if (slot.name == "Keep" && keep) inputs.back() = {keep};
  }
  const Slots<Value> results = b.emitter().Apply(def, b.call().attrs, std::move(inputs));
  for (size_t i = 0; i < results.size(); ++i) b.Set(def.outputs[i].name, results[i]);
}

void DecomposeRnn(Builder& b) {
  const Value keep = CallAll(b.emitter(), "prim.random", {},
                             {{"distribution", "keep"},
                              {"shape", DropoutShape(b)},
                              {"dtype", DataType::kBool},
                              {"a", b.Float("dropout_prob")},
                              {"seed", b.Int("seed")},
                              {"seeded", b.Int("seed") != 0}})[0];
  b.Set("Reserve", Cast(keep, DataType::kUInt8));
  b.Set("DropoutState", Full(b, {0}, DataType::kUInt8, 0));
  Delegate(b, GetOp("prim.rnn"), keep);
}

OpDeclaration Stack(OpDeclaration op) {
  return op.Input("Input", kFloats)
      .Input("PreState", kFloats, kList)
      .Input("WeightList", kFloats, kList)
      .Input("SequenceLength", kIntegers, kSizes)
      .Output("Out")
      .Output("State", kList)
      .Attr("dropout_prob", 0.0)
      .Attr("is_bidirec", false)
      .Attr("input_size", 10)
      .Attr("hidden_size", 100)
      .Attr("num_layers", 1)
      .RequiredAttr("mode", AttrType::kString)
      .Attr("seed", 0)
      .Attr("is_test", false);
}

}  // namespace

Values Unroll(Value is_live, Value inputs, Values& states, bool reverse, const Cell& cell) {
  const Values steps = Unstacked(inputs);
  const Values live = Unstacked(Leading(is_live, 3));
  std::vector<Values> history(states.size(), Values(steps.size()));
  for (size_t i = 0; i < steps.size(); ++i) {
    const size_t t = reverse ? steps.size() - 1 - i : i;
    const Values next = cell(steps[t], states);
    for (size_t k = 0; k < states.size(); ++k)
      history[k][t] = states[k] = Where(live[t], next[k], states[k]);
  }
  Values stacks;
  for (size_t k = 0; k < states.size(); ++k) stacks.push_back(Stacked(history[k], states[k]));
  return stacks;
}

GruStep StepGru(const Builder& b, Value input, Value state, Value weight,
                FunctionRef<Value(std::string_view, Value)> activate) {
  const int64_t size = state.shape()[1];
  const Values inputs = Split(input, 1, {2 * size, size});
  // The weight is two matrices, one after the other in memory.
  const Values weights = Split(Reshape(weight, {3 * size, size}), 0, {2 * size, size});
  const Value gates =
      activate("gate_activation", inputs[0] + Matmul(state, Reshape(weights[0], {size, 2 * size})));
  const Values update_and_reset = Gates(gates, 2);
  const Value update = update_and_reset[0];
  const Value reset = update_and_reset[1] * state;
  const Value candidate = activate("activation", inputs[1] + Matmul(reset, weights[1]));
  return {gates, reset, candidate,
          b.Bool("origin_mode") ? update * state + (1 - update) * candidate
                                : update * candidate + (1 - update) * state};
}

OARLOCK_REGISTER() {
  Lstm(Layer("lstm",
             "An LSTM over each sequence. Input holds the gates for candidate, input, forget and "
             "output; the peephole weights of the last three follow the bias.",
             {"Input", "H0", "C0", "Weight", "Bias"}),
       "Hidden", {"BatchGate", "BatchCellPreAct"})
      .Attr("is_test", false);

  Lstm(Layer("lstmp", "An lstm whose output and state is proj_activation(hidden @ ProjWeight).",
             {"Input", "H0", "C0", "Weight", "ProjWeight", "Bias"}),
       "Projection", {"BatchGate", "BatchCellPreAct", "BatchHidden"})
      .Attr("cell_clip", 0.0)
      .Attr("proj_clip", 0.0)
      .Attr("proj_activation", "tanh");

  Lstm(Layer("fusion_lstm", "An lstm of X @ WeightX.",
             {"X", "WeightX", "WeightH", "Bias", "H0", "C0"}),
       "Hidden",
       {"XX", "BatchedInput", "BatchedHidden", "BatchedCell", "ReorderedH0", "ReorderedC0",
        "CheckedCell"});

  Gru(Layer("gru", "The steps of gru_unit over each sequence.", {"Input", "H0", "Weight", "Bias"}),
      {"BatchGate", "BatchResetHiddenPrev", "BatchHidden"})
      .Attr("is_test", false);

  Gru(Layer("fusion_gru", "A gru of X @ WeightX.", {"X", "H0", "WeightX", "WeightH", "Bias"}),
      {"ReorderedH0", "XX", "BatchedInput", "BatchedOut"});

  Stack(Op("prim.rnn")
            .Doc("rnn, with its dropout given as the mask Keep, so that it can be replayed."))
      .Input("Keep", kBools, kOptional | kNoGrad)
      .InferShape(InferStack)
      .Decompose({"prim.matmul"}, DecomposeStack);

  Stack(
      Op("rnn")
          .Doc(
              "Layers of LSTM, GRU or plain cells over [time, batch, width], with PyTorch's gates. "
              "WeightList has the input and hidden weights of each layer and direction, then their "
              "biases.")
          .Output("DropoutState", kOptional | kNoGrad)
          .Output("Reserve", kIntermediate | kNoGrad))
      .Random()
      .InferShape([](ShapeContext& ctx) {
        InferStack(ctx);
        ctx.Set("Reserve", {DataType::kUInt8, DropoutShape(ctx)});
        ctx.Set("DropoutState", {DataType::kUInt8, {0}});
      })
      .Decompose({"prim.matmul"}, DecomposeRnn)
      .Gradient([](Builder& b) {
        const bool drops = Numel(DropoutShape(b)) > 0;
        OARLOCK_CHECK(!drops || b.Has("Reserve"),
                      "input Reserve, which holds the dropout, is missing");
        Delegate(b, GradientOpOf(GetOp("prim.rnn")),
                 drops ? Cast(b.In("Reserve"), DataType::kBool) : Value{});
      });
}

}  // namespace oarlock
