// Losses of binary, weighted and ranking classifiers.

#include "operators/declare.h"

namespace oarlock {
namespace {

// The outputs are like the first input, whose dtype and number of elements the others share.
OpDeclaration PerElement(std::string_view type, std::string_view doc) {
  return Op(type).Doc(doc).Output("Out").InferShape([](ShapeContext& ctx) {
    const std::string& first = ctx.def().inputs[0].name;
    for (const SlotDef& slot : ctx.def().inputs) {
      ctx.ExpectSameType(slot.name, first);
      ctx.ExpectNumel(slot.name, ctx.Input(first).numel());
      // Only a vector may meet a column; any other difference of shapes is a mistake.
      if (ctx.Input(slot.name).rank() > 1 && ctx.Input(first).rank() > 1)
        ctx.ExpectLike(slot.name, first);
    }
    for (const SlotDef& slot : ctx.def().outputs) ctx.Set(slot.name, ctx.Input(first));
  });
}

Value Element(const Builder& b, std::string_view slot) {
  return Reshape(b.In(slot), b.Output("Out").shape);
}

// A term of weight 0 counts for nothing, even at a probability of 0.
Value WeightedLog(Value weight, Value x) { return weight * Log(Where(Equal(weight, 0), 1, x)); }

void InferNll(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 2, kMaxRank);
  const Shape labels = Concatenated({x.shape[0]}, Dims(x.shape, 2, x.rank()));
  ctx.ExpectShape("Label", labels);
  ctx.ExpectSameType("Weight", "X");
  ctx.ExpectNumel("Weight", x.shape[1]);
  ctx.Set("Out", {x.dtype,
                  ctx.Choice("reduction", {"none", "mean", "sum"}) == "none" ? labels : Shape{1}});
  ctx.Set("Total_weight", {x.dtype, {1}});
}

void DecomposeNll(Builder& b) {
  const Value x = b.In("X");
  const Shape shape = WithSize(x.shape(), 1, 1);
  const Value label = Reshape(Cast(b.In("Label"), DataType::kInt64), shape);
  const Value ignored =
      Equal(label, Constant(b, {}, DataType::kInt64, Ints{b.Int("ignore_index")}));
  const Value index = Where(ignored, 0, label);
  Value weight = Scalar(x, 1);
  if (b.Has("Weight")) {
    const Value weights = Reshape(b.In("Weight"), {x.shape()[1]});
    weight = Reshape(Call("prim.gather", {weights, Reshape(index, {Numel(shape)})}), shape);
  }
  const Value loss =
      Where(ignored, 0, -(weight * Call("prim.take_along_axis", {x, index}, {{"axis", 1}})));
  const std::string& reduction = b.String("reduction");
  const Value total =
      reduction == "none" ? Full(b, {1}, x.dtype(), 0) : Total(Where(ignored, 0, weight));
  b.Set("Total_weight", total);
  if (reduction == "none") return b.Set("Out", Reshape(loss, b.Output("Out").shape));
  b.Set("Out", reduction == "sum" ? Total(loss) : Total(loss) / Where(Equal(total, 0), 1, total));
}

void InferLabelPerRow(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 2, 2);
  ctx.ExpectNumel("Label", x.shape[0]);
  ctx.ExpectNumel("FgNum", 1);
  const std::string& output = ctx.def().outputs[0].name;
  ctx.Set(output, output == "Y" ? x.WithShape({x.shape[0], 1}) : x);
}

Value LabelColumn(const Builder& b) {
  return Reshape(Cast(b.In("Label"), DataType::kInt64), {b.Input("X").shape[0], 1});
}

// Whether each column of X is the row's label, where the first column is class `first`.
Value IsLabel(const Builder& b, int64_t first) {
  const int64_t classes = b.Input("X").shape[1];
  return Equal(LabelColumn(b),
               Constant(b, {classes}, DataType::kInt64, Iota(first, first + classes)));
}

void DecomposeFocal(Builder& b) {
  const Value x = b.In("X");
  const Value positive = IsLabel(b, 1);
  const Value wrongness = Where(positive, -x, x);
  // sigmoid(wrongness)^gamma, by way of its logarithm so that its slope stays finite.
  const Value focus = b.Float("gamma") == 0
                          ? Scalar(x, 1)
                          : Call("exp", {Softplus(-wrongness) * -b.Float("gamma")});
  const Value weight = Where(positive, Scalar(x, b.Float("alpha")), 1 - b.Float("alpha"));
  const Value count = Max(Cast(Reshape(b.In("FgNum"), {}), x.dtype()), Scalar(x, 1));
  b.Set("Out", Where(Equal(LabelColumn(b), -1), 0, weight * focus * Softplus(wrongness) / count));
}

void DecomposeBpr(Builder& b) {
  const Value x = b.In("X");
  const Value preferred = Call("prim.take_along_axis", {x, LabelColumn(b)}, {{"axis", 1}});
  b.Set("Y", Sum(Where(IsLabel(b, 0), 0, Softplus(x - preferred)), {1}) /
                 static_cast<double>(x.shape()[1] - 1));
}

}  // namespace

OARLOCK_REGISTER() {
  PerElement("bce_loss", "The binary cross entropy of the probabilities X.")
      .Input("X", kFloats)
      .Input("Label", kFloats, kNoGrad)
      .Decompose({"log", "prim.mul"}, [](Builder& b) {
        const Value label = Element(b, "Label");
        b.Set("Out", -(WeightedLog(label, b.In("X")) + WeightedLog(1 - label, 1 - b.In("X"))));
      });

  PerElement("modified_huber_loss",
             "max(1 - z, 0)^2, or -4 * z below -1, where z is X * (2 * Y - 1).")
      .Input("X", kFloats)
      .Input("Y", kFloats, kNoGrad)
      .Output("IntermediateVal", kIntermediate)
      .Decompose({"relu", "prim.mul"}, [](Builder& b) {
        const Value z = b.In("X") * (Element(b, "Y") * 2 - 1);
        b.Set("IntermediateVal", z);
        b.Set("Out",
              Where(Less(z, Scalar(z, -1)), z * -4, Call("square", {Call("relu", {1 - z})})));
      });

  PerElement("rank_loss",
             "The cross entropy of sigmoid(Left - Right), the chance that Left ranks higher.")
      .Input("Label", kFloats, kNoGrad)
      .Input("Left", kFloats)
      .Input("Right", kFloats)
      .Decompose({"softplus", "prim.mul"}, [](Builder& b) {
        const Value lead = Element(b, "Left") - Element(b, "Right");
        b.Set("Out", SigmoidCrossEntropy(lead, b.In("Label")));
      });

  PerElement("margin_rank_loss", "max(margin - Label * (X1 - X2), 0), for labels of -1 and 1.")
      .Input("X1", kFloats)
      .Input("X2", kFloats)
      .Input("Label", kFloats, kNoGrad)
      .Output("Activated", kIntermediate | kNoGrad)
      .Attr("margin", 0.0)
      .Decompose({"relu", "prim.mul"}, [](Builder& b) {
        const Value loss = Call(
            "relu", {b.Float("margin") - Element(b, "Label") * (b.In("X1") - Element(b, "X2"))});
        b.Set("Out", loss);
        b.Set("Activated", Cast(Less(Scalar(loss, 0), loss), loss.dtype()));
      });

  Op("nll_loss")
      .Doc(
          "Minus the log-probability X at each Label along axis 1, weighted by class, then "
          "reduced.")
      .Input("X", kFloats)
      .Input("Label", kIntegers, kNoGrad)
      .Input("Weight", kFloats, kOptional | kNoGrad)
      .Output("Out")
      .Output("Total_weight", kNoGrad)
      .Attr("ignore_index", -100)
      .Attr("reduction", "mean")
      .InferShape(InferNll)
      .Decompose({"prim.take_along_axis"}, DecomposeNll);

  Op("sigmoid_focal_loss")
      .Doc(
          "The focal loss of each logit, over FgNum. Label 0 is the background, and -1 is ignored.")
      .Input("X", kFloats)
      .Input("Label", kIntegers, kNoGrad)
      .Input("FgNum", kIntegers, kNoGrad)
      .Output("Out")
      .Attr("gamma", 2.0)
      .Attr("alpha", 0.25)
      .InferShape(InferLabelPerRow)
      .Decompose({"softplus", "prim.mul"}, DecomposeFocal);

  Op("bpr_loss")
      .Doc("The mean, over the other classes, of -log(sigmoid(the label's score less theirs)).")
      .Input("X", kFloats)
      .Input("Label", kIntegers, kNoGrad)
      .Output("Y")
      .InferShape(InferLabelPerRow)
      .Decompose({"softplus", "prim.take_along_axis"}, DecomposeBpr);

  Op("identity_loss")
      .Doc("X summed, averaged or as it is, for a reduction of 0, 1 or 2.")
      .Input("X", kFloats)
      .Output("Out")
      .Attr("reduction", 1)
      .InferShape([](ShapeContext& ctx) {
        const int64_t reduction = ctx.Int("reduction");
        OARLOCK_CHECK(0 <= reduction && reduction <= 2, "reduction must be 0, 1 or 2, but got ",
                      reduction);
        ctx.Set("Out", reduction == 2 ? ctx.Input("X") : TensorMeta{ctx.Input("X").dtype, {1}});
      })
      .Decompose({"prim.reduce_sum"}, [](Builder& b) {
        const Value x = b.In("X");
        const int64_t reduction = b.Int("reduction");
        b.Set("Out", reduction == 2 ? x : reduction == 1 ? Call("mean", {x}) : Total(x));
      });
}

}  // namespace oarlock
