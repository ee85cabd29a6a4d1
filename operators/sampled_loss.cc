// Classifiers that score only a few of many classes, and a differentiable sample of one.
#include <bit>
#include <cmath>

#include "operators/functions.h"
#include "operators/sequences.h"

namespace oarlock {
namespace {

Value Uniform(const Builder& b, const Shape& shape, DataType dtype, int64_t seed) {
  return CallAll(b.emitter(), "prim.random", {},
                 {{"distribution", "uniform"},
                  {"shape", shape},
                  {"dtype", dtype},
                  {"seed", seed},
                  {"seeded", seed != 0}})[0];
}

// Returns the number of samples.
int64_t CheckClassifier(const ShapeContext& ctx, const char* input, const char* weight) {
  const TensorMeta& x = ctx.InputOfRank(input, 2, 2);
  for (const char* slot : {weight, "Bias"}) ctx.ExpectSameType(slot, input);
  ctx.ExpectShape(weight, {kUnknown, x.shape[1]});
  ctx.ExpectNumel("Bias", ctx.Input(weight).shape[0]);
  return x.shape[0];
}

// For each sample, the scores of the rows of `weight` that its row of `classes` names.
Value ChosenLogits(const Builder& b, Value x, Value weight, Value classes) {
  const Value logits = Reshape(Matmul(Gather(weight, classes, 0), Leading(x, 3)), classes.shape());
  return b.Has("Bias") ? logits + Gather(Flat(b.In("Bias")), classes, 0) : logits;
}

enum Sampler : uint8_t { kUniform, kLogUniform, kCustom };

int64_t TrueCount(const OpContext& ctx) {
  return Numel(ctx.Input("Label").shape, 1, ctx.Input("Label").rank());
}

void InferNce(ShapeContext& ctx) {
  const int64_t count = CheckClassifier(ctx, "Input", "Weight");
  const int64_t classes = IntAtLeast(ctx, "num_total_classes", 1);
  const int64_t negatives = IntAtLeast(ctx, "num_neg_samples", 1);
  const int64_t fixed = std::ssize(ctx.IntList("custom_neg_classes"));
  OARLOCK_CHECK(fixed == 0 || fixed == negatives, "custom_neg_classes must list ", negatives,
                " classes, but lists ", fixed);
  OARLOCK_CHECK(IntAtLeast(ctx, "sampler", 0) <= kCustom, "sampler must be 0, 1 or 2, but got ",
                ctx.Int("sampler"));
  OARLOCK_CHECK(ctx.Int("sampler") != kCustom || ctx.Has("CustomDistProbs"),
                "sampler 2 needs the input CustomDistProbs");
  ctx.ExpectShape("Label", WithSize(ctx.InputOfRank("Label", 1, 2).shape, 0, count));
  ctx.ExpectShape("Weight", {classes, kUnknown});
  ctx.ExpectNumel("SampleWeight", count);
  ctx.ExpectNumel("CustomDistProbs", classes);
  const Shape samples{count, AddSizes(TrueCount(ctx), negatives)};
  ctx.Set("Cost", ctx.Input("Input").WithShape({count, 1}));
  ctx.Set("SampleLogits", {ctx.Input("Input").dtype, samples});
  ctx.Set("SampleLabels", {kInt64, samples});
}

Value Negatives(const Builder& b) {
  const Shape shape{b.Input("Input").shape[0], b.Int("num_neg_samples")};
  const Ints& fixed = b.IntList("custom_neg_classes");
  if (!fixed.empty()) return Broadcast(Constant(b, {shape[1]}, kInt64, fixed), shape);
  const int64_t classes = b.Int("num_total_classes");
  const auto size = static_cast<double>(classes);
  Value drawn = Uniform(b, {1, Numel(shape)}, DataType::kFloat64, b.Int("seed"));
  if (b.Int("sampler") == kCustom) {
    const Value ends =
        Scan(Reshape(Cast(b.In("CustomDistProbs"), drawn.dtype()), {1, classes}), "sum", 1);
    drawn = Call("prim.search_sorted", {ends, drawn * SliceAxis(ends, 1, classes - 1, 1)},
                 {{"right", true}});
  } else {
    drawn = b.Int("sampler") == kUniform ? drawn * size : Exp(drawn * std::log1p(size)) - 1;
  }
  return Reshape(Min(Cast(drawn, kInt64), Integer(b, classes - 1)), shape);
}

// The log-odds that each of `classes` is true rather than noise.
Value Odds(const Builder& b, Value logits, Value classes) {
  const auto size = static_cast<double>(b.Int("num_total_classes"));
  Value chance = Scalar(logits, 1 / size);
  if (b.Int("sampler") == kCustom) chance = Gather(Flat(b.In("CustomDistProbs")), classes, 0);
  if (b.Int("sampler") == kLogUniform) {
    const Value rank = Cast(classes, DataType::kFloat64) + 1;
    chance = Log((rank + 1) / rank) / std::log1p(size);
  }
  return -Softplus(-logits) -
         Log(Cast(chance, logits.dtype()) * static_cast<double>(b.Int("num_neg_samples")));
}

// -1 for the true classes, and 1 for the noise.
Value Signs(const Builder& b, Value odds) {
  return Where(Less(Counting(b, odds.shape()[1]), Integer(b, TrueCount(b))), -1, Scalar(odds, 1));
}

Value Weighted(const Builder& b, Value column) {
  return b.Has("SampleWeight")
             ? column * Reshape(Cast(b.In("SampleWeight"), column.dtype()), column.shape())
             : column;
}

void DecomposeNce(Builder& b) {
  const Value labels =
      Reshape(Cast(b.In("Label"), kInt64), {b.Input("Input").shape[0], TrueCount(b)});
  const Value classes = Concat({labels, Negatives(b)}, 1);
  const Value logits = ChosenLogits(b, b.In("Input"), b.In("Weight"), classes);
  const Value odds = Odds(b, logits, classes);
  b.Set("Cost", Weighted(b, Sum(Softplus(Signs(b, odds) * odds), {1})));
  b.Set("SampleLogits", Sigmoid(logits));
  b.Set("SampleLabels", classes);
}

void NceGradient(Builder& b) {
  OARLOCK_CHECK(b.Has("SampleLabels"), "input SampleLabels is missing");
  const Value x = b.In("Input");
  const Value classes = b.In("SampleLabels");
  const Value logits = ChosenLogits(b, x, b.In("Weight"), classes);
  const Value odds = Odds(b, logits, classes);
  const Value signs = Signs(b, odds);
  const Value slopes =
      Weighted(b, b.Grad("Cost")) * signs * Sigmoid(signs * odds) * Sigmoid(-logits);
  const int64_t height = b.Int("num_total_classes");
  b.SetGrad("Input",
            Reshape(Sum(Leading(slopes, 3) * Gather(b.In("Weight"), classes, 0), {1}), x.shape()));
  const Value rows = Leading(slopes, 3) * Reshape(x, Spliced(x.shape(), 1, 0, {1}));
  b.SetGrad("Weight", Call(b.Bool("is_sparse") ? "prim.select_rows" : "prim.scatter_rows",
                           {Reshape(rows, {classes.meta().numel(), x.shape()[1]}), Flat(classes)},
                           {{"height", height}}));
  if (b.Has("Bias"))
    b.SetGrad("Bias", Reshape(ScatterAdd(slopes, classes, 0, height), b.Input("Bias").shape));
}

void InferHierarchy(ShapeContext& ctx) {
  const int64_t count = CheckClassifier(ctx, "X", "W");
  ctx.ExpectNumel("Label", count);
  OARLOCK_CHECK(ctx.Has("PathTable") == ctx.Has("PathCode"),
                "PathTable and PathCode must come together, but got only one");
  int64_t depth = 0;
  if (ctx.Has("PathTable")) {
    ctx.ExpectShape("PathTable", {count, kUnknown});
    ctx.ExpectShape("PathCode", ctx.Input("PathTable").shape);
    depth = ctx.Input("PathTable").shape[1];
  } else {
    const int64_t nodes = IntAtLeast(ctx, "num_classes", 2) - 1;
    const int64_t rows = ctx.Input("W").shape[0];
    OARLOCK_CHECK(rows == kUnknown || rows >= nodes, "input W must have a row for each of the ",
                  nodes, " inner nodes, but got ", ctx.Input("W"));
    depth = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(nodes)));
  }
  ctx.Set("Out", ctx.Input("X").WithShape({count, 1}));
  ctx.Set("PreOut", {ctx.Input("X").dtype, {count, depth}});
  ctx.Set("W_Out", ctx.Input("W"));
}

// The nodes on each sample's path, negative past its end, and the branch taken at each.
std::pair<Value, Value> Paths(const Builder& b) {
  if (b.Has("PathTable")) return {Cast(b.In("PathTable"), kInt64), b.In("PathCode")};
  // In a heap that counts from 1, the leaves come from num_classes on.
  const int64_t classes = b.Int("num_classes");
  Ints powers;
  for (int64_t j = 0; j < b.Output("PreOut").shape[1]; ++j) powers.push_back(int64_t{1} << j);
  const Value leaves = Leading(Checked(Flat(b.In("Label")), classes), 2) + Integer(b, classes);
  const Value children = Quotient(leaves, Constant(b, {std::ssize(powers)}, kInt64, powers));
  const Value parents = Quotient(children, Integer(b, 2));
  return {parents - 1, children - parents * 2};
}

void DecomposeHierarchy(Builder& b) {
  const auto [nodes, branches] = Paths(b);
  const Value on_path = Equal(Scan(Cast(Below(nodes, 0), kInt64), "sum", 1), 0);
  const Value logits =
      Where(on_path, ChosenLogits(b, b.In("X"), b.In("W"), Where(on_path, nodes, 0)), 0);
  b.Set("Out", Sum(Where(on_path, Softplus(Where(Equal(branches, 0), logits, -logits)), 0), {1}));
  b.Set("PreOut", Where(on_path, Softplus(logits), 0));
  b.Set("W_Out", b.In("W"));
}

int64_t SampleAxis(const OpContext& ctx) {
  return NormalizeAxis(ctx.Int("axis"), ctx.Input("X").rank());
}

void DecomposeGumbel(Builder& b) {
  const Value x = b.In("X");
  const int64_t axis = SampleAxis(b);
  const Value noise = -Log(-Log(AtLeast(Uniform(b, x.shape(), x.dtype(), b.Int("seed")), 1e-30)));
  const Value soft = Call("softmax", {(x + noise) / b.Float("temperature")}, {{"axis", axis}});
  b.Set("Soft", soft);
  if (!b.Bool("hard") || x.meta().numel() == 0) return b.Set("Out", soft);
  const Value chosen =
      Equal(ArgSort(soft, axis, 1, true), Counting(b, x.shape()[axis], x.rank() - 1 - axis));
  b.Set("Out", Where(IsNumber(soft), Cast(chosen, x.dtype()), soft));
}

// A parameter server's attributes, which change nothing in one process.
OpDeclaration Classifier(std::string_view type, std::string_view doc) {
  return Op(type)
      .Doc(doc)
      .Attr("is_sparse", false)
      .Attr("remote_prefetch", false)
      .Attr("trainer_id", 0)
      .Attr("height_sections", Ints{})
      .Attr("epmap", Strings{})
      .Attr("table_names", Strings{});
}

}  // namespace

OARLOCK_REGISTER() {
  Classifier("nce",
             "The noise-contrastive loss of Label against classes that `sampler` draws: 0 "
             "uniformly, 1 log-uniformly, 2 by CustomDistProbs.")
      .Input("Input", kFloats)
      .Input("Label", kIntegers, kNoGrad)
      .Input("Weight", kFloats)
      .Input("Bias", kFloats, kOptional)
      .Input("SampleWeight", kFloats, kOptional | kNoGrad)
      .Input("CustomDistProbs", kFloats, kOptional | kNoGrad)
      .Input("CustomDistAlias", kIntegers, kOptional | kNoGrad)
      .Input("CustomDistAliasProbs", kFloats, kOptional | kNoGrad)
      .Output("Cost")
      .Output("SampleLogits", kIntermediate | kNoGrad)
      .Output("SampleLabels", kIntermediate | kNoGrad)
      .RequiredAttr("num_total_classes", AttrType::kInt)
      .Attr("num_neg_samples", 10)
      .Attr("sampler", 0)
      .Attr("seed", 0)
      .Attr("custom_neg_classes", Ints{})
      .Attr("is_test", false)
      .Random()
      .InferShape(InferNce)
      .Decompose({"prim.matmul", "prim.random"}, DecomposeNce)
      .GradientInferShape([](ShapeContext& ctx) {
        if (!ctx.Bool("is_sparse")) return;
        SetSparseGradient(ctx, "Weight",
                          MultiplySizes(ctx.Input("Input").shape[0],
                                        AddSizes(TrueCount(ctx), ctx.Int("num_neg_samples"))));
      })
      .Gradient(NceGradient);

  Classifier("hierarchical_sigmoid",
             "The summed cross entropy of the branches on the way to Label, in a "
             "complete binary tree or along PathTable and PathCode, which end at a negative node.")
      .Input("X", kFloats)
      .Input("W", kFloats)
      .Input("Label", kIntegers, kNoGrad)
      .Input("PathTable", kIntegers, kOptional | kNoGrad)
      .Input("PathCode", kIntegers, kOptional | kNoGrad)
      .Input("Bias", kFloats, kOptional)
      .Output("Out")
      .Output("PreOut", kIntermediate | kNoGrad)
      .Output("W_Out", kIntermediate | kNoGrad)
      .Attr("num_classes", 2)
      .InferShape(InferHierarchy)
      .Decompose({"prim.matmul", "prim.gather"}, DecomposeHierarchy);

  Op("gumbel_softmax")
      .Doc(
          "Soft is softmax((X + Gumbel noise) / temperature). Out is that, or if `hard` the "
          "one-hot "
          "of its largest, with the gradient of Soft.")
      .Input("X", kFloats)
      .Output("Out")
      .Output("Soft", kIntermediate | kNoGrad)
      .Attr("temperature", 1.0)
      .Attr("hard", false)
      .Attr("axis", -1)
      .Attr("seed", 0)
      .Random()
      .InferShape([](ShapeContext& ctx) {
        SampleAxis(ctx);
        OARLOCK_CHECK(ctx.Float("temperature") > 0, "temperature must be positive, but got ",
                      ctx.Float("temperature"));
        for (const char* slot : {"Out", "Soft"}) ctx.Set(slot, ctx.Input("X"));
      })
      .Decompose({"softmax", "prim.random"}, DecomposeGumbel)
      .Gradient([](Builder& b) {
        const char* slot = b.Bool("hard") ? "Soft" : "Out";
        OARLOCK_CHECK(b.Has(slot), "input ", slot, " is missing");
        const Value soft = b.In(slot);
        const Value grad = b.Grad("Out") / b.Float("temperature");
        b.SetGrad("X", soft * (grad - Sum(soft * grad, {SampleAxis(b)})));
      });
}

}  // namespace oarlock
