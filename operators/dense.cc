// Small layers with weights, and single steps of recurrent ones.
#include <array>

#include "operators/activation.h"
#include "operators/recurrent.h"

namespace oarlock {
namespace {

// Every input that may be a float has the dtype of the first.
void ExpectOneFloatType(const ShapeContext& ctx) {
  for (const SlotDef& slot : ctx.def().inputs) {
    if (slot.dtypes.Has(DataType::kFloat32))
      ctx.ExpectSameType(slot.name, ctx.def().inputs[0].name);
  }
}

Value PlusBias(const Builder& b, Value x) {
  return b.Has("Bias") ? x + Reshape(b.In("Bias"), {x.shape().back()}) : x;
}

// W without the 4 rows and columns that padding_weights says it has to spare.
Shape WeightShape(const OpContext& ctx) {
  Shape shape = ctx.Input("W").shape;
  for (int64_t& size : shape) {
    if (!ctx.Bool("padding_weights") || size == kUnknown) continue;
    OARLOCK_CHECK(size >= 4, "input W must have 4 rows and columns of padding, but got ",
                  ctx.Input("W"));
    size -= 4;
  }
  return shape;
}

void InferFc(ShapeContext& ctx) {
  ExpectOneFloatType(ctx);
  ctx.Choice("activation_type", {"", "gelu", "gelu_erf", "gelu_tanh", "hard_swish", "mish", "relu",
                                 "sigmoid", "tanh"});
  const TensorMeta& x = ctx.Input("Input");
  const TensorMeta& w = ctx.InputOfRank("W", 2, 2);
  const Shape weights = WeightShape(ctx);
  const int64_t split = ctx.Int("in_num_col_dims");
  OARLOCK_CHECK(1 <= split && split < x.rank(),
                "in_num_col_dims must be at least 1 and below the rank of Input, but got ", split,
                " for ", x);
  OARLOCK_CHECK(MayEqual(Numel(x.shape, split, x.rank()), weights[0]), "cannot multiply Input, ", x,
                ", flattened after ", split, " axes, by W, ", w);
  ctx.ExpectNumel("Bias", weights[1]);
  ctx.Set("Out", x.WithShape(Concatenated(Dims(x.shape, 0, split), {weights[1]})));
}

void DecomposeFc(Builder& b) {
  const Value product = Call("mul", {b.In("Input"), Slice(b.In("W"), {0, 0}, WeightShape(b))},
                             {{"x_num_col_dims", b.Int("in_num_col_dims")}});
  b.Set("Out", FusedActivation(b.String("activation_type"), PlusBias(b, product)));
}

void InferBilinear(ShapeContext& ctx) {
  ExpectOneFloatType(ctx);
  const Shape& weight = ctx.InputOfRank("Weight", 3, 3).shape;
  ctx.ExpectShape("X", {kUnknown, weight[1]});
  const TensorMeta& x = ctx.Input("X");
  ctx.ExpectShape("Y", {x.shape[0], weight[2]});
  ctx.ExpectNumel("Bias", weight[0]);
  ctx.Set("Out", x.WithShape({x.shape[0], weight[0]}));
}

int64_t ChannelAxis(const OpContext& ctx) {
  return ChannelsAreLast(ctx, "data_layout") ? ctx.Input("X").rank() - 1 : 1;
}

void InferSpectralNorm(ShapeContext& ctx) {
  ExpectOneFloatType(ctx);
  const TensorMeta& weight = ctx.InputOfRank("Weight", 2, kMaxRank);
  const int64_t dim = NormalizeAxis(ctx.Int("dim"), weight.rank(), "dim");
  ctx.ExpectNumel("U", weight.shape[dim]);
  ctx.ExpectNumel("V", Numel(WithSize(weight.shape, dim, 1)));
  // Each iteration becomes ops of its own.
  const int64_t iterations = ctx.Int("power_iters");
  OARLOCK_CHECK(0 <= iterations && iterations <= 1000, "power_iters must be in [0, 1000], but got ",
                iterations);
  ctx.Set("Out", weight);
}

void DecomposeSpectralNorm(Builder& b) {
  const Value weight = b.In("Weight");
  Value u = Reshape(b.In("U"), {b.Input("U").numel(), 1});
  Value v = Reshape(b.In("V"), {b.Input("V").numel(), 1});
  const AxisSplit split(weight.shape(), b.Int("dim"));
  const Value rows_first =
      Transpose(Reshape(weight, {split.outer, split.size, split.inner}), {1, 0, 2});
  const Value matrix = Reshape(rows_first, {split.size, split.outer * split.inner});
  const auto unit = [&](Value x) {
    return x / (Call("frobenius_norm", {x}, {{"reduce_all", true}}) + b.Float("eps"));
  };
  for (int64_t i = 0; i < b.Int("power_iters"); ++i) {
    v = unit(Matmul(SwapLastAxes(matrix), u));
    u = unit(Matmul(matrix, v));
  }
  b.Set("Out", weight / Total(u * Matmul(matrix, v)));
}

void InferCenterLoss(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 2, kMaxRank);
  const Shape rows{x.shape[0], Numel(x.shape, 1, x.rank())};
  ctx.ExpectSameType("Centers", "X");
  OARLOCK_CHECK(ctx.Int("cluster_num") >= 1, "cluster_num must be at least 1, but got ",
                ctx.Int("cluster_num"));
  ctx.ExpectShape("Centers", {ctx.Int("cluster_num"), rows[1]});
  ctx.ExpectNumel("Label", rows[0]);
  ctx.ExpectNumel("CenterUpdateRate", 1);
  ctx.Set("CentersOut", ctx.Input("Centers"));
  ctx.Set("SampleCenterDiff", {x.dtype, rows});
  ctx.Set("Loss", x.WithShape({rows[0], 1}));
}

void DecomposeCenterLoss(Builder& b) {
  const Shape& rows = b.Output("SampleCenterDiff").shape;
  const Value centers = b.In("Centers");
  const Value label = Reshape(Cast(b.In("Label"), DataType::kInt64), {rows[0]});
  const Value gap = Reshape(b.In("X"), rows) - Call("prim.gather", {centers, label});
  b.Set("SampleCenterDiff", gap);
  b.Set("Loss", Sum(gap * gap, {1}) / 2);
  if (!b.Bool("need_update")) return b.Set("CentersOut", centers);
  const auto by_class = [&](Value x) {
    return Call("prim.scatter_rows", {x, label}, {{"height", b.Int("cluster_num")}});
  };
  const Value rate = Cast(Reshape(b.In("CenterUpdateRate"), {}), gap.dtype());
  b.Set("CentersOut",
        centers + rate * by_class(gap) / (by_class(Full(b, {rows[0], 1}, gap.dtype(), 1)) + 1));
}

std::string GruActivation(const OpContext& ctx, std::string_view attr) {
  constexpr std::array kNames{"", "sigmoid", "tanh", "relu"};
  const int64_t code = ctx.Int(attr);
  OARLOCK_CHECK(0 <= code && code < std::ssize(kNames), attr,
                " must be 0 (none), 1 (sigmoid), 2 (tanh) or 3 (relu), but got ", code);
  return kNames[code];
}

// Checks that the first input has this many gates for each element of the state, and returns what a
// new state is like.
TensorMeta CellState(const ShapeContext& ctx, std::string_view state, int64_t gates) {
  ExpectOneFloatType(ctx);
  const std::string& input = ctx.def().inputs[0].name;
  const Shape& shape = ctx.InputOfRank(state, 2, 2).shape;
  ctx.ExpectShape(input, {shape[0], MultiplySizes(gates, shape[1])});
  return ctx.Input(input).WithShape(shape);
}

void InferGruUnit(ShapeContext& ctx) {
  const TensorMeta hidden = CellState(ctx, "HiddenPrev", 3);
  const int64_t gates = ctx.Input("Input").shape[1];
  ctx.ExpectShape("Weight", {hidden.shape[1], gates});
  ctx.ExpectNumel("Bias", gates);
  for (const char* attr : {"activation", "gate_activation"}) GruActivation(ctx, attr);
  ctx.Set("Gate", ctx.Input("Input"));
  ctx.Set("ResetHiddenPrev", hidden);
  ctx.Set("Hidden", hidden);
}

void DecomposeGruUnit(Builder& b) {
  const GruStep step = StepGru(
      b, PlusBias(b, b.In("Input")), b.In("HiddenPrev"), b.In("Weight"),
      [&](std::string_view attr, Value x) { return FusedActivation(GruActivation(b, attr), x); });
  b.Set("Gate", Concat({step.gates, step.candidate}, 1));
  b.Set("ResetHiddenPrev", step.reset_state);
  b.Set("Hidden", step.hidden);
}

void DecomposeLstmUnit(Builder& b) {
  const Value old = b.In("C_prev");
  const Values gates = Split(b.In("X"), 1, Ints(4, old.shape()[1]));
  const Value cell = Sigmoid(gates[1] + b.Float("forget_bias")) * old +
                     Sigmoid(gates[0]) * Call("tanh", {gates[3]});
  b.Set("C", cell);
  b.Set("H", Sigmoid(gates[2]) * Call("tanh", {cell}));
}

}  // namespace

OARLOCK_REGISTER() {
  Op("fc")
      .Doc("activation_type of Input @ W + Bias, with Input flattened after in_num_col_dims axes.")
      .Input("Input", kFloats)
      .Input("W", kFloats)
      .Input("Bias", kFloats, kOptional)
      .Output("Out")
      .Attr("in_num_col_dims", 1)
      .Attr("activation_type", "")
      .Attr("padding_weights", false)
      .Attr("@ALL_KERNELS_MUST_COMPUTE_RUNTIME_SHAPE@", true)
      .InferShape(InferFc)
      .Decompose({"prim.matmul"}, DecomposeFc);

  Op("bilinear_tensor_product")
      .Doc("Out[i, k] is X[i] @ Weight[k] @ Y[i] + Bias[k].")
      .Input("X", kFloats)
      .Input("Y", kFloats)
      .Input("Weight", kFloats)
      .Input("Bias", kFloats, kOptional)
      .Output("Out")
      .InferShape(InferBilinear)
      .Decompose({"prim.matmul"}, [](Builder& b) {
        b.Set("Out", PlusBias(b, Call("einsum", {b.In("X"), b.In("Weight"), b.In("Y")},
                                      {{"equation", "bi,kij,bj->bk"}})));
      });

  Formula("affine_channel", "X * Scale + Bias, which have a number for each channel.", "prim.mul",
          [](const Builder& b, Value x) {
            const Shape shape =
                WithSize(Shape(x.rank(), 1), ChannelAxis(b), x.shape()[ChannelAxis(b)]);
            return x * Reshape(b.In("Scale"), shape) + Reshape(b.In("Bias"), shape);
          })
      .Input("Scale", kFloats)
      .Input("Bias", kFloats)
      .Attr("data_layout", "AnyLayout")
      .InferShape([](ShapeContext& ctx) {
        ExpectOneFloatType(ctx);
        const TensorMeta& x = ctx.InputOfRank("X", 2, kMaxRank);
        for (const char* slot : {"Scale", "Bias"}) ctx.ExpectNumel(slot, x.shape[ChannelAxis(ctx)]);
        ctx.Set("Out", x);
      });

  Formula(
      "label_smooth",
      "(1 - epsilon) * X + epsilon * PriorDist, which by default is uniform over the last axis.",
      "prim.mul",
      [](const Builder& b, Value x) {
        const int64_t classes = x.shape().back();
        const Value prior = b.Has("PriorDist") ? Reshape(b.In("PriorDist"), {classes})
                                               : Scalar(x, 1 / static_cast<double>(classes));
        return x * (1 - b.Float("epsilon")) + prior * b.Float("epsilon");
      })
      .Input("PriorDist", kFloats, kOptional)
      .Attr("epsilon", 0.0)
      .InferShape([](ShapeContext& ctx) {
        ExpectOneFloatType(ctx);
        ctx.ExpectNumel("PriorDist", ctx.InputOfRank("X", 1, kMaxRank).shape.back());
        ctx.Set("Out", ctx.Input("X"));
      });

  Op("spectral_norm")
      .Doc("Weight over its largest singular value, as power_iters steps from U and V estimate it.")
      .Input("Weight", kFloats)
      .Input("U", kFloats, kNoGrad)
      .Input("V", kFloats, kNoGrad)
      .Output("Out")
      .Attr("dim", 0)
      .Attr("power_iters", 1)
      .Attr("eps", 1e-12)
      .InferShape(InferSpectralNorm)
      .Decompose({"prim.matmul"}, DecomposeSpectralNorm);

  Op("center_loss")
      .Doc(
          "Half of each row's squared distance from its class's center. With need_update, the "
          "centers move towards their rows.")
      .Input("X", kFloats)
      .Input("Label", kIntegers, kNoGrad)
      .Input("Centers", kFloats, kNoGrad)
      .Input("CenterUpdateRate", kFloats, kNoGrad)
      .Output("CentersOut", kNoGrad)
      .Output("SampleCenterDiff")
      .Output("Loss")
      .RequiredAttr("cluster_num", AttrType::kInt)
      .RequiredAttr("need_update", AttrType::kBool)
      .InferShape(InferCenterLoss)
      .Decompose({"prim.gather"}, DecomposeCenterLoss);

  Op("gru_unit")
      .Doc(
          "A GRU step, with gates for update, reset and candidate. In memory, Weight is a [D, 2D] "
          "block and then a [D, D] one.")
      .Input("Input", kFloats)
      .Input("HiddenPrev", kFloats)
      .Input("Weight", kFloats)
      .Input("Bias", kFloats, kOptional)
      .Output("Gate", kIntermediate)
      .Output("ResetHiddenPrev", kIntermediate)
      .Output("Hidden")
      .Attr("activation", 2)
      .Attr("gate_activation", 1)
      .Attr("origin_mode", false)
      .InferShape(InferGruUnit)
      .Decompose({"prim.matmul"}, DecomposeGruUnit);

  Op("lstm_unit")
      .Doc("An LSTM step, where X holds the gates for input, forget, output and candidate.")
      .Input("X", kFloats)
      .Input("C_prev", kFloats)
      .Output("C")
      .Output("H")
      .Attr("forget_bias", 0.0)
      .InferShape([](ShapeContext& ctx) {
        for (const char* slot : {"C", "H"}) ctx.Set(slot, CellState(ctx, "C_prev", 4));
      })
      .Decompose({"sigmoid", "tanh"}, DecomposeLstmUnit);
}

}  // namespace oarlock
