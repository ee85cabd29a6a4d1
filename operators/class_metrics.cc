// Metrics that count hits and misses for each class.
#include "operators/declare.h"
#include "operators/functions.h"

namespace oarlock {
namespace {

constexpr DataTypes kCounts{DataType::kInt32, DataType::kInt64};

int64_t ClassCount(const OpContext& ctx, std::string_view attr) {
  OARLOCK_CHECK(ctx.Int(attr) >= 1, attr, " must be at least 1, but got ", ctx.Int(attr));
  return ctx.Int(attr);
}

// For each class, the summed weights of its true positives, false positives and false negatives.
struct Confusion {
  Confusion(const Builder& b, std::string_view predictions, Value weights, int64_t classes) {
    const auto flat = [&](std::string_view slot) {
      return Reshape(Cast(b.In(slot), DataType::kInt64), weights.shape());
    };
    const auto by_class = [&](Value counted, std::string_view slot) {
      return Call("prim.scatter_rows", {counted, flat(slot)}, {{"height", classes}});
    };
    const Value right = Equal(flat(predictions), flat("Labels"));
    hits = by_class(Where(right, weights, 0), "Labels");
    false_alarms = by_class(Where(right, 0, weights), predictions);
    misses = by_class(Where(right, 0, weights), "Labels");
  }

  Value hits;
  Value false_alarms;
  Value misses;
};

void InferMeanIou(ShapeContext& ctx) {
  const int64_t classes = ClassCount(ctx, "num_classes");
  ctx.ExpectNumel("Labels", ctx.Input("Predictions").numel());
  for (const std::string_view slot : {"InWrongs", "InCorrects", "InMeanIou"}) {
    const int64_t numel = slot == "InMeanIou" ? 1 : classes;
    for (size_t i = 0; i < ctx.Count(slot); ++i) {
      OARLOCK_CHECK(MayEqual(ctx.Input(slot, i).numel(), numel), "each of ", slot, " must have ",
                    numel, " elements, but got ", ctx.Input(slot, i));
    }
  }
  ctx.Set("OutMeanIou", {DataType::kFloat32, {1}});
  for (const char* slot : {"OutWrong", "OutCorrect"}) ctx.Set(slot, {DataType::kInt32, {classes}});
}

void DecomposeMeanIou(Builder& b) {
  const auto plus_earlier = [&](Value sum, std::string_view slot) {
    for (const Value& part : b.Ins(slot)) sum = sum + Cast(Reshape(part, sum.shape()), sum.dtype());
    return sum;
  };
  const Confusion counts(b, "Predictions",
                         Full(b, {b.Input("Labels").numel()}, DataType::kInt32, 1),
                         b.Int("num_classes"));
  const Value wrong = plus_earlier(counts.false_alarms + counts.misses, "InWrongs");
  const Value correct = plus_earlier(counts.hits, "InCorrects");
  b.Set("OutWrong", wrong);
  b.Set("OutCorrect", correct);
  const Value overlap = Cast(correct, DataType::kFloat32);
  const Value either = overlap + Cast(wrong, DataType::kFloat32);
  const Value seen = Total(Cast(Above(either, 0), DataType::kFloat32));
  b.Set("OutMeanIou",
        plus_earlier(Total(overlap / OneIfZero(either)) / OneIfZero(seen), "InMeanIou"));
}

void InferPrecisionRecall(ShapeContext& ctx) {
  const Shape states{ClassCount(ctx, "class_number"), 4};
  for (const char* slot : {"MaxProbs", "Labels", "Weights"})
    ctx.ExpectNumel(slot, ctx.Input("Indices").numel());
  ctx.ExpectShape("StatesInfo", states);
  for (const char* slot : {"BatchMetrics", "AccumMetrics"})
    ctx.Set(slot, {DataType::kFloat64, {6}});
  ctx.Set("AccumStatesInfo", {ctx.Input("MaxProbs").dtype, states});
}

// Precision, recall and F1: of the classes' mean ratios, and then of their summed counts.
Value Metrics(Value states) {
  const auto averaged = [](Value rows) {
    const Values counts = Split(rows, 1, {1, 1, 1, 1});
    const auto share = [&](Value errors) {
      const Value all = counts[0] + errors;
      return Mean(Where(Equal(all, 0), 1, counts[0] / all), {0});
    };
    const Value precision = share(counts[1]);
    const Value recall = share(counts[3]);
    return Concat({precision, recall, precision * recall * 2 / OneIfZero(precision + recall)}, 0);
  };
  return Reshape(Concat({averaged(states), averaged(Sum(states, {0}))}, 0), {6});
}

void DecomposePrecisionRecall(Builder& b) {
  const Shape samples{b.Input("Indices").numel()};
  const int64_t classes = b.Int("class_number");
  const Value weights = b.Has("Weights")
                            ? Cast(Reshape(b.In("Weights"), samples), DataType::kFloat64)
                            : Full(b, samples, DataType::kFloat64, 1);
  const auto [hits, false_alarms, misses] = Confusion(b, "Indices", weights, classes);
  const Value rest = Total(weights) - hits - false_alarms - misses;
  const Value batch =
      SwapLastAxes(Reshape(Concat({hits, false_alarms, rest, misses}, 0), {4, classes}));
  const Value all =
      b.Has("StatesInfo") ? batch + Cast(b.In("StatesInfo"), DataType::kFloat64) : batch;
  b.Set("BatchMetrics", Metrics(batch));
  b.Set("AccumMetrics", Metrics(all));
  b.Set("AccumStatesInfo", Cast(all, b.Output("AccumStatesInfo").dtype));
}

}  // namespace

OARLOCK_REGISTER() {
  Op("mean_iou")
      .Doc(
          "The mean, over the classes that occur, of intersection over union. The lists are added "
          "to the outputs.")
      .Input("Predictions", kIntegers)
      .Input("Labels", kIntegers)
      .Input("InWrongs", kCounts, kList | kOptional)
      .Input("InCorrects", kCounts, kList | kOptional)
      .Input("InMeanIou", kFloats, kList | kOptional)
      .Output("OutMeanIou")
      .Output("OutWrong")
      .Output("OutCorrect")
      .RequiredAttr("num_classes", AttrType::kInt)
      .NotDifferentiable()
      .InferShape(InferMeanIou)
      .Decompose({"prim.scatter_rows"}, DecomposeMeanIou);

  Op("precision_recall")
      .Doc(
          "Precision, recall and F1, macro- and then micro-averaged. A class's state is its true "
          "and false positives, then true and false negatives.")
      .Input("MaxProbs", kFloats)
      .Input("Indices", kIntegers)
      .Input("Labels", kIntegers)
      .Input("Weights", kFloats, kOptional)
      .Input("StatesInfo", kFloats, kOptional)
      .Output("BatchMetrics")
      .Output("AccumMetrics")
      .Output("AccumStatesInfo")
      .RequiredAttr("class_number", AttrType::kInt)
      .NotDifferentiable()
      .InferShape(InferPrecisionRecall)
      .Decompose({"prim.scatter_rows"}, DecomposePrecisionRecall);
}

}  // namespace oarlock
