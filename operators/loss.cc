#include "operators/declare.h"

namespace oarlock {
namespace {

bool IsSoft(const OpContext& ctx) { return ctx.HasAttr("soft_label") && ctx.Bool("soft_label"); }

// The loss has Label's shape for hard labels, which may come with or without the class axis.
TensorMeta ClassLoss(const ShapeContext& ctx, std::string_view scores, int64_t axis) {
  const TensorMeta& x = ctx.InputOfRank(scores, 1, kMaxRank);
  const TensorMeta& label = ctx.Input("Label");
  Shape shape = WithSize(x.shape, axis, 1);
  if (IsSoft(ctx)) {
    ctx.ExpectLike("Label", scores);
    return x.WithShape(shape);
  }
  OARLOCK_CHECK_AS(kType, kIntegers.Has(label.dtype),
                   "input Label must be integers unless soft_label is set, but got ", label);
  if (label.rank() == x.rank() - 1) shape.erase(shape.begin() + NormalizeAxis(axis, x.rank()));
  ctx.ExpectShape("Label", shape);
  return x.WithShape(shape);
}

// The element of each row at its label, or `otherwise` where the label is ignore_index.
Value AtLabel(const Builder& b, Value x, int64_t axis, double otherwise) {
  const Value label = Reshape(Cast(b.In("Label"), DataType::kInt64), WithSize(x.shape(), axis, 1));
  const Value ignored =
      Equal(label, Constant(b, {}, DataType::kInt64, Ints{b.Int("ignore_index")}));
  return Where(ignored, otherwise,
               Call("prim.take_along_axis", {x, Where(ignored, 0, label)}, {{"axis", axis}}));
}

// A class of weight 0 counts for nothing, even at a probability of 0.
Value CrossEntropy(const Builder& b, Value x, int64_t axis, bool x_is_log) {
  const double certain = x_is_log ? 0 : 1;
  const Value label = b.In("Label");
  const Value counted =
      IsSoft(b) ? Where(Equal(label, 0), certain, x) : AtLabel(b, x, axis, certain);
  const Value log = x_is_log ? counted : Log(counted);
  return -(IsSoft(b) ? Sum(label * log, {NormalizeAxis(axis, x.rank())}) : log);
}

void DecomposeCrossEntropy(Builder& b) {
  const Value x = b.In("X");
  b.Set("Y", Reshape(CrossEntropy(b, x, -1, false), b.Output("Y").shape));
  if (!b.HasOutput("MatchX")) return;
  b.Set("MatchX", AtLabel(b, x, -1, 0));
  b.Set("XShape", Full(b, b.Output("XShape").shape, x.dtype(), 0));
}

void DecomposeSoftmaxLoss(Builder& b) {
  const int64_t axis = b.Int("axis");
  const bool use_softmax = b.Bool("use_softmax");
  const Value x =
      use_softmax ? Call("log_softmax", {b.In("Logits")}, {{"axis", axis}}) : b.In("Logits");
  b.Set("Softmax", use_softmax ? Call("exp", {x}) : x);
  b.Set("Loss", Reshape(CrossEntropy(b, x, axis, use_softmax), b.Output("Loss").shape));
}

void DecomposeSigmoidLoss(Builder& b) {
  const Value x = b.In("X");
  const Value label = b.In("Label");
  const Value ignored = Equal(label, static_cast<double>(b.Int("ignore_index")));
  const Value loss = Where(ignored, 0, SigmoidCrossEntropy(x, label));
  const Value count = Total(1 - Cast(ignored, x.dtype()));
  b.Set("Out", b.Bool("normalize") ? loss / Reshape(Max(count, Scalar(x, 1)), {}) : loss);
}

// r^2 / 2 up to |r| = delta, and a straight line from there.
Value Huber(Value residual, double delta) {
  const Value size = Call("abs", {residual});
  return Where(Less(size, Scalar(size, delta)), residual * residual * 0.5,
               (size - delta / 2) * delta);
}

// A loss for each element of `first`, with a target of the same shape.
OpDeclaration Pointwise(std::string_view type, std::string_view doc, const char* first,
                        const char* second, const char* loss, unsigned second_flags = kNoGrad) {
  return Op(type)
      .Doc(doc)
      .Input(first, kFloats)
      .Input(second, kFloats, second_flags)
      .Output(loss)
      .InferShape([=](ShapeContext& ctx) {
        ctx.ExpectLike(second, first);
        for (const SlotDef& output : ctx.def().outputs) ctx.Set(output.name, ctx.Input(first));
      });
}

void DecomposeSmoothL1(Builder& b) {
  const double sigma2 = b.Float("sigma") * b.Float("sigma");
  Value diff = b.In("X") - b.In("Y");
  if (b.Has("InsideWeight")) diff = diff * b.In("InsideWeight");
  Value loss = Huber(diff, 1 / sigma2) * sigma2;
  if (b.Has("OutsideWeight")) loss = loss * b.In("OutsideWeight");
  b.Set("Diff", diff);
  b.Set("Out", Reshape(Sum(loss, Iota(1, loss.rank())), b.Output("Out").shape));
}

void DecomposeKlDivergence(Builder& b) {
  const Value x = b.In("X");
  const Value target = b.In("Target");
  const Value counts = Less(Scalar(x, 0), target);
  const Value loss = Where(counts, target * (Log(Where(counts, target, 1)) - x), 0);
  const std::string& reduction = b.String("reduction");
  if (reduction == "none") return b.Set("Loss", loss);
  const int64_t batch = reduction == "batchmean" ? AtLeastRankOne(x.shape())[0] : 1;
  b.Set("Loss", Total(loss) / static_cast<double>(reduction == "mean" ? x.meta().numel() : batch));
}

}  // namespace

OARLOCK_REGISTER() {
  Op("cross_entropy")
      .Doc(
          "The cross entropy of the probabilities X, along the last axis, with hard or soft "
          "labels.")
      .Input("X", kFloats)
      .Input("Label", kReals, kNoGrad)
      .Output("Y")
      .Attr("soft_label", false)
      .Attr("ignore_index", -100)
      .InferShape([](ShapeContext& ctx) { ctx.Set("Y", ClassLoss(ctx, "X", -1)); })
      .Decompose({"prim.take_along_axis"}, DecomposeCrossEntropy);

  Op("cross_entropy2")
      .Doc("cross_entropy with hard labels. MatchX is the probability of each label.")
      .Input("X", kFloats)
      .Input("Label", kIntegers, kNoGrad)
      .Output("Y")
      .Output("XShape", kIntermediate | kNoGrad)
      .Output("MatchX", kIntermediate | kNoGrad)
      .Attr("ignore_index", -100)
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.Input("X");
        ctx.Set("Y", ClassLoss(ctx, "X", -1));
        ctx.Set("XShape", {x.dtype, Concatenated(x.shape, {0})});
        ctx.Set("MatchX", {x.dtype, WithSize(x.shape, -1, 1)});
      })
      .Decompose({"prim.take_along_axis"}, DecomposeCrossEntropy);

  Op("softmax_with_cross_entropy")
      .Doc("The cross entropy of softmax(Logits) along `axis`, computed without underflow.")
      .Input("Logits", kFloats)
      .Input("Label", kReals, kNoGrad)
      .Output("Softmax", kIntermediate)
      .Output("Loss")
      .Attr("soft_label", false)
      .Attr("use_softmax", true)
      .Attr("numeric_stable_mode", true)
      .Attr("ignore_index", -100)
      .Attr("axis", -1)
      .InferShape([](ShapeContext& ctx) {
        ctx.Set("Softmax", ctx.Input("Logits"));
        ctx.Set("Loss", ClassLoss(ctx, "Logits", ctx.Int("axis")));
      })
      .Decompose({"log_softmax", "prim.take_along_axis"}, DecomposeSoftmaxLoss);

  Pointwise("sigmoid_cross_entropy_with_logits", "The binary cross entropy of sigmoid(X).", "X",
            "Label", "Out")
      .Attr("normalize", false)
      .Attr("ignore_index", -100)
      .Decompose({"softplus", "prim.mul"}, DecomposeSigmoidLoss);

  Pointwise("log_loss", "The binary cross entropy of probabilities, each moved by epsilon.",
            "Predicted", "Labels", "Loss")
      .RequiredAttr("epsilon", AttrType::kFloat)
      .Decompose({"log", "prim.mul"}, [](Builder& b) {
        const Value p = b.In("Predicted");
        const Value label = b.In("Labels");
        const double epsilon = b.Float("epsilon");
        b.Set("Loss", -(label * Log(p + epsilon) + (1 - label) * Log(1 - p + epsilon)));
      });

  Pointwise("hinge_loss", "max(1 - y * Logits, 0), where y is -1 for label 0 and 1 for label 1.",
            "Logits", "Labels", "Loss")
      .Decompose({"relu", "prim.mul"}, [](Builder& b) {
        b.Set("Loss", Call("relu", {1 - b.In("Logits") * (b.In("Labels") * 2 - 1)}));
      });

  Pointwise("huber_loss", "Half the square of Y - X up to delta, and linear beyond.", "X", "Y",
            "Out", 0)
      .Output("Residual", kIntermediate)
      .RequiredAttr("delta", AttrType::kFloat)
      .Decompose({"prim.mul"}, [](Builder& b) {
        const Value residual = b.In("Y") - b.In("X");
        b.Set("Residual", residual);
        b.Set("Out", Huber(residual, b.Float("delta")));
      });

  Pointwise("smooth_l1_loss", "Each row's sum of the smooth L1 loss of X - Y.", "X", "Y", "Out", 0)
      .Input("InsideWeight", kFloats, kOptional | kNoGrad)
      .Input("OutsideWeight", kFloats, kOptional | kNoGrad)
      .Output("Diff", kIntermediate)
      .Attr("sigma", 1.0)
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.InputOfRank("X", 1, kMaxRank);
        for (const char* slot : {"Y", "InsideWeight", "OutsideWeight"}) ctx.ExpectLike(slot, "X");
        OARLOCK_CHECK(ctx.Float("sigma") != 0, "sigma must not be 0");
        ctx.Set("Diff", x);
        ctx.Set("Out", x.WithShape({x.shape[0], 1}));
      })
      .Decompose({"prim.mul"}, DecomposeSmoothL1);

  Pointwise("kldiv_loss", "Target * (log(Target) - X) where Target > 0, then reduced.", "X",
            "Target", "Loss")
      .Attr("reduction", "mean")
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectLike("Target", "X");
        const bool whole = ctx.Choice("reduction", {"none", "mean", "sum", "batchmean"}) == "none";
        ctx.Set("Loss", whole ? ctx.Input("X") : TensorMeta{ctx.Input("X").dtype, {1}});
      })
      .Decompose({"prim.mul"}, DecomposeKlDivergence);
}

}  // namespace oarlock
