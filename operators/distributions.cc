// Random numbers of the distributions other than the uniform and the normal one.
#include "operators/declare.h"
#include "operators/functions.h"
#include "operators/moves.h"

namespace oarlock {
namespace {

// A seed of 0 draws new numbers on each run.
OpDeclaration Distribution(std::string_view type, std::string_view doc) {
  return Op(type).Doc(doc).Output("Out").Attr("seed", 0).Random();
}

// float64 in [0, 1).
Value Uniform(const Builder& b, const Shape& shape) {
  return CallAll(b.emitter(), "prim.random", {},
                 {{"distribution", "uniform"},
                  {"shape", shape},
                  {"dtype", DataType::kFloat64},
                  {"seed", b.Int("seed")},
                  {"seeded", b.Int("seed") != 0}})[0];
}

Value Exponential(const Builder& b, const Shape& shape) {
  return -Call("log1p", {-Uniform(b, shape)});
}
Value WideX(const Builder& b) { return Cast(b.In("X"), DataType::kFloat64); }

void InferRandint(ShapeContext& ctx) {
  const GivenInts shape = IntsFrom(ctx, {"ShapeTensor", "ShapeTensorList"}, "shape");
  OARLOCK_CHECK(!shape.known || IsKnown(shape.values), "shape must have no negative size, but got ",
                shape.values);
  const DataType dtype = TypeAmong(ctx, {DataType::kInt32, DataType::kInt64});
  const int64_t low = ctx.Int("low");
  const int64_t high = ctx.Int("high");
  OARLOCK_CHECK(
      low < high && (dtype == DataType::kInt64 || (INT32_MIN <= low && high - 1 <= INT32_MAX)),
      "low must be below high, and both within ", dtype, ", but got ", low, " and ", high);
  ctx.Set("Out", {dtype, shape.values});
}

void DecomposeRandint(Builder& b) {
  const TensorMeta& out = b.Output("Out");
  const auto bound = [&](const char* attr) {
    return Cast(Integer(b, b.Int(attr)), DataType::kUInt64);
  };
  // A double has too few bits for a wide range, so two draws give 32 each.
  const Values halves =
      Split(Cast(Uniform(b, {2, out.numel()}) * 0x1p32, DataType::kUInt64), 0, {1, 1});
  const Value offset =
      Call("prim.mod", {halves[0] * 0x1p32 + halves[1], bound("high") - bound("low")});
  b.Set("Out", Reshape(Cast(bound("low") + offset, out.dtype), out.shape));
}

void InferMultinomial(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 1, 2);
  const int64_t count = IntAtLeast(ctx, "num_samples", 1);
  const int64_t least = ctx.Bool("replacement") ? 1 : count;
  OARLOCK_CHECK(x.shape.back() == kUnknown || x.shape.back() >= least, "input X must have ", least,
                " or more categories, but got ", x);
  ctx.Set("Out", {DataType::kInt64, WithSize(x.shape, -1, count)});
}

void InferSamplingId(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 2, 2);
  OARLOCK_CHECK(x.shape[1] != 0, "input X must have a category, but got ", x);
  OARLOCK_CHECK(ctx.Float("min") < ctx.Float("max"), "min must be below max, but got ",
                ctx.Float("min"), " and ", ctx.Float("max"));
  ctx.Set("Out", {DataType::kInt64, {x.shape[0]}, x.lod});
}

void DecomposeSamplingId(Builder& b) {
  const Shape& shape = b.Input("X").shape;
  const Value drawn =
      Uniform(b, {shape[0], 1}) * (b.Float("max") - b.Float("min")) + b.Float("min");
  const Value passed = Call("prim.less_equal", {Scan(WideX(b), "sum", 1), drawn});
  b.Set("Out", Flat(Min(Sum(Cast(passed, DataType::kInt64), {1}), Integer(b, shape[1] - 1))));
}

}  // namespace

OARLOCK_REGISTER() {
  Distribution("randint", "Uniform integers in [low, high).")
      .Input("ShapeTensor", kIntegers, kSizes)
      .Input("ShapeTensorList", kIntegers, kSizes | kList)
      .Attr("shape", Ints{})
      .RequiredAttr("low", AttrType::kInt)
      .RequiredAttr("high", AttrType::kInt)
      .Attr("dtype", DataType::kInt64)
      .InferShape(InferRandint)
      .Decompose({"prim.random"}, DecomposeRandint);

  Distribution("randperm", "The numbers from 0 to n - 1, in a random order.")
      .RequiredAttr("n", AttrType::kInt)
      .Attr("dtype", DataType::kInt64)
      .InferShape([](ShapeContext& ctx) {
        const DataTypes allowed = kWideFloats | DataTypes{DataType::kInt32, DataType::kInt64};
        ctx.Set("Out", {TypeAmong(ctx, allowed), {IntAtLeast(ctx, "n", 0)}});
      })
      .Decompose({"prim.random", "prim.arg_top_k"}, [](Builder& b) {
        b.Set("Out",
              Cast(ArgSort(Uniform(b, {b.Int("n")}), 0, b.Int("n"), false), b.Type("dtype")));
      });

  Distribution("bernoulli", "1 with chance X, else 0. A chance outside [0, 1] gives NaN.")
      .Input("X", kFloats, kNoGrad)
      .InferShape(SameAs("X"))
      .Decompose({"prim.random"}, [](Builder& b) {
        const Value x = b.In("X");
        const Value drawn = Cast(Less(Uniform(b, x.shape()), WideX(b)), x.dtype());
        b.Set("Out",
              Where(Equal(Clamp(x, 0, 1), x), drawn, std::numeric_limits<double>::quiet_NaN()));
      });

  Distribution("exponential", "Exponential numbers of the rate `lambda`, in a tensor like X.")
      .Input("X", kFloats, kNoGrad)
      .Attr("lambda", 1.0)
      .InferShape([](ShapeContext& ctx) {
        OARLOCK_CHECK(ctx.Float("lambda") > 0, "lambda must be positive, but got ",
                      ctx.Float("lambda"));
        ctx.Set("Out", ctx.Input("X"));
      })
      .Decompose({"prim.random"}, [](Builder& b) {
        const TensorMeta& x = b.Input("X");
        b.Set("Out", Cast(Exponential(b, x.shape) / b.Float("lambda"), x.dtype));
      });

  Distribution("sampling_id", "For each row, where its running sum passes a number in [min, max).")
      .Input("X", kFloats, kNoGrad)
      .Attr("min", 0.0)
      .Attr("max", 1.0)
      .InferShape(InferSamplingId)
      .Decompose({"prim.random", "prim.scan"}, DecomposeSamplingId);

  Distribution("multinomial", "For each row of weights, num_samples categories drawn by them.")
      .Input("X", kFloats, kNoGrad)
      .Attr("num_samples", 1)
      .Attr("replacement", false)
      .InferShape(InferMultinomial);

  Distribution("poisson", "Poisson numbers of the rates X.")
      .Input("X", kFloats, kNoGrad)
      .InferShape(SameAs("X"));

  Distribution("dirichlet", "Shares that add up to 1 along the last axis, of concentrations Alpha.")
      .Input("Alpha", kFloats, kNoGrad)
      .InferShape([](ShapeContext& ctx) { ctx.Set("Out", ctx.InputOfRank("Alpha", 1, kMaxRank)); });
}

}  // namespace oarlock
