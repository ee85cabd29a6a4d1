// The area under a classifier's curve, from histograms of its scores.
#include "operators/functions.h"
#include "operators/sequences.h"

namespace oarlock {
namespace {

int64_t Bins(const OpContext& ctx) { return AddSizes(IntAtLeast(ctx, "num_thresholds", 1), 1); }

void InferAuc(ShapeContext& ctx) {
  const TensorMeta& scores = ctx.InputOfRank("Predict", 2, 2);
  OARLOCK_CHECK(scores.shape[1] != 0 && scores.shape[1] <= 2,
                "input Predict must have 1 or 2 columns, but got ", scores);
  ctx.ExpectNumel("Label", scores.shape[0]);
  ctx.Choice("curve", {"ROC", "PR"});
  const int64_t steps = IntAtLeast(ctx, "slide_steps", 0);
  for (const std::string slot : {"StatPos", "StatNeg"}) {
    ctx.ExpectNumel(slot,
                    AddSizes(MultiplySizes(AddSizes(steps, 1), Bins(ctx)), steps > 0 ? 1 : 0));
    ctx.Set(slot + "Out", ctx.Input(slot));
  }
  ctx.Set("AUC", {DataType::kFloat64, {1}});
}

// Updates the state, and returns the histogram that counts. A sliding state holds a ring of the
// latest batches' histograms, their sum, and the number of batches so far.
Value Updated(Builder& b, const std::string& slot, Value bins, Value counted) {
  const int64_t size = Bins(b);
  const int64_t steps = b.Int("slide_steps");
  const Value fresh = ScatterAdd(Cast(counted, kInt64), bins, 0, size);
  const Value state = Flat(b.In(slot));
  Values parts{SliceAxis(state, 0, steps * size, size) + fresh};
  if (steps > 0) {
    const Value ring = Reshape(SliceAxis(state, 0, 0, steps * size), {steps, size});
    const Value batches = SliceAxis(state, 0, (steps + 1) * size, 1);
    const Value oldest = Call("prim.mod", {batches, Integer(b, steps)});
    parts = {Flat(Where(Equal(Counting(b, steps, 1), oldest), fresh, ring)),
             parts[0] - Flat(Gather(ring, oldest, 0)), batches + 1};
  }
  b.Set(slot + "Out", Reshape(Concat(parts, 0), b.Input(slot).shape));
  return Cast(parts[steps > 0 ? 1 : 0], DataType::kFloat64);
}

void DecomposeAuc(Builder& b) {
  const Value score = Flat(SliceAxis(b.In("Predict"), 1, b.Input("Predict").shape[1] - 1, 1));
  // A score that is no probability gets a bin that is out of range, and so raises.
  const Value bins = Where(Equal(Clamp(score, 0, 1), score),
                           Cast(score * static_cast<double>(b.Int("num_thresholds")), kInt64), -1);
  const Value label = FlatInts(b.In("Label"));
  const Value positives = Updated(b, "StatPos", bins, Above(label, 0));
  const Value negatives = Updated(b, "StatNeg", bins, Equal(label, 0));
  const Value found = Scan(positives, "sum", 0, true);
  if (b.String("curve") == "ROC") {
    return b.Set("AUC", Total(negatives * (found - positives / 2)) /
                            OneIfZero(Total(positives) * Total(negatives)));
  }
  const Value precision = found / OneIfZero(found + Scan(negatives, "sum", 0, true));
  b.Set("AUC", Total(positives * precision) / OneIfZero(Total(positives)));
}

}  // namespace

OARLOCK_REGISTER() {
  Op("auc")
      .Doc(
          "The area under the ROC curve of Predict's last column, or for PR the average precision, "
          "over the latest slide_steps batches, or with 0 over all.")
      .Input("Predict", kFloats)
      .Input("Label", kIntegers)
      .Input("StatPos", {kInt64})
      .Input("StatNeg", {kInt64})
      .Output("AUC")
      .Output("StatPosOut")
      .Output("StatNegOut")
      .Attr("curve", "ROC")
      .Attr("num_thresholds", 8191)
      .Attr("slide_steps", 1)
      .NotDifferentiable()
      .InferShape(InferAuc)
      .Decompose({"prim.scatter_rows", "prim.scan"}, DecomposeAuc);
}

}  // namespace oarlock
