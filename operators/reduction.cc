// Paddle's reductions. A result that would have rank 0 has shape [1].
#include <algorithm>

#include "operators/declare.h"
#include "operators/functions.h"

namespace oarlock {
namespace {

Ints ReducedAxes(const OpContext& ctx) {
  const int64_t rank = ctx.Input("X").rank();
  const char* attr = ctx.HasAttr("dim") ? "dim" : "axis";
  const Ints& dim = ctx.IntList(attr);
  if (ctx.Bool("reduce_all") || dim.empty()) return Iota(0, rank);
  const Ints axes = NormalizeAxes(dim, std::max<int64_t>(rank, 1), attr);
  return rank == 0 ? Ints{} : axes;
}

void InferReduction(ShapeContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  const std::string& type = ctx.def().type;
  const Ints axes = ReducedAxes(ctx);
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const bool reduced = std::binary_search(axes.begin(), axes.end(), axis);
    OARLOCK_CHECK(
        !reduced || x.shape[axis] != 0 || !(type.ends_with("max") || type.ends_with("min")),
        "axis ", axis, " must have an element to pick, but X is ", x);
    if (!reduced || ctx.Bool(ctx.HasAttr("keepdim") ? "keepdim" : "keep_dim"))
      shape.push_back(reduced ? 1 : x.shape[axis]);
  }
  DataType dtype = x.dtype == DataType::kBool && type == "reduce_sum" ? DataType::kInt64 : x.dtype;
  if (ctx.HasAttr("out_dtype") && ctx.Int("out_dtype") >= 0) dtype = ctx.Type("out_dtype");
  const bool keeps_rows = !axes.empty() && axes[0] != 0;
  ctx.Set("Out", {dtype, AtLeastRankOne(shape), keeps_rows ? x.lod : LoDMeta{}});
}

void Reduction(std::string_view type, std::string_view doc, DataTypes dtypes,
               std::string_view primitive) {
  Op(type)
      .Doc(doc)
      .Input("X", dtypes, dtypes.Has(DataType::kFloat32) ? 0 : kNoGrad)
      .Output("Out")
      .Attr("dim", Ints{0})
      .Attr("keep_dim", false)
      .Attr("reduce_all", false)
      .Attr("in_dtype", -1)
      .Attr("out_dtype", -1)
      .InferShape(InferReduction)
      .Decompose({primitive}, [primitive, is_mean = type == "reduce_mean"](Builder& b) {
        const TensorMeta& out = b.Output("Out");
        Value x = Cast(b.In("X"), kHalves.Has(out.dtype) ? DataType::kFloat32 : out.dtype);
        // A partial product may overflow or vanish in float32 where the whole one does not.
        if (primitive == "prim.reduce_prod" && x.dtype() == DataType::kFloat32)
          x = Cast(x, DataType::kFloat64);
        const Ints axes = ReducedAxes(b);
        const Value reduced = is_mean ? Mean(x, axes) : Call(primitive, {x}, {{"axes", axes}});
        b.Set("Out", Cast(Reshape(reduced, out.shape), out.dtype));
      });
}

// What to take from X so that its exponentials do not overflow.
Value FinitePeak(const Builder& b) {
  const Value peak = Call("prim.reduce_max", {b.In("X")}, {{"axes", ReducedAxes(b)}});
  return Where(IsFinite(peak), peak, 0);
}

}  // namespace

OARLOCK_REGISTER() {
  Reduction("reduce_sum", "The sum over `dim`. Bools are counted, as int64.", kAnyType,
            "prim.reduce_sum");
  Reduction("reduce_mean", "The mean over `dim`.", kNumbers, "prim.reduce_sum");
  Reduction("reduce_prod", "The product over `dim`.", kNumbers, "prim.reduce_prod");
  Reduction("reduce_max", "The maximum over `dim`. Ties share the gradient.", kReals,
            "prim.reduce_max");
  Reduction("reduce_min", "The minimum over `dim`. Ties share the gradient.", kReals,
            "prim.reduce_min");
  Reduction("reduce_amax", "The same as reduce_max.", kReals, "prim.reduce_max");
  Reduction("reduce_amin", "The same as reduce_min.", kReals, "prim.reduce_min");
  Reduction("reduce_all", "Whether all are true over `dim`.", kBools, "prim.reduce_prod");
  Reduction("reduce_any", "Whether any is true over `dim`.", kBools, "prim.reduce_sum");

  Op("logsumexp")
      .Doc("log(sum(exp(X))) over `axis`, without overflow.")
      .Input("X", kFloats)
      .Output("Out")
      .Attr("axis", Ints{0})
      .Attr("keepdim", false)
      .Attr("reduce_all", false)
      .InferShape(InferReduction)
      .Decompose({"prim.reduce_sum", "prim.reduce_max"},
                 [](Builder& b) {
                   const Value peak = FinitePeak(b);
                   b.Set("Out", Reshape(Log(Sum(Exp(b.In("X") - peak), ReducedAxes(b))) + peak,
                                        b.Output("Out").shape));
                 })
      .Gradient([](Builder& b) {
        const Value terms = Exp(b.In("X") - FinitePeak(b));
        const Value sum = Sum(terms, ReducedAxes(b));
        b.SetGrad("X", terms * (Reshape(b.Grad("Out"), sum.shape()) / OneIfZero(sum)));
      });

  Op("mean")
      .Doc("The mean of all elements.")
      .Input("X", kFloats | kComplexes)
      .Output("Out")
      .InferShape([](ShapeContext& ctx) { ctx.Set("Out", {ctx.Input("X").dtype, {1}}); })
      .Decompose({"prim.reduce_sum"}, [](Builder& b) {
        b.Set("Out", Total(b.In("X")) / static_cast<double>(b.Input("X").numel()));
      });
}

}  // namespace oarlock
