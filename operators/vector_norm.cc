// Lengths of vectors, and distances between them.
#include <cmath>

#include "operators/declare.h"

namespace oarlock {
namespace {

// The p-norm over `axes`, which stay with size 1. Its gradient at the origin is 0.
Value PNorm(Value x, const Ints& axes, double p) {
  if (p == 0) return Sum(Where(Equal(x, x), 1 - Cast(Equal(x, 0), x.dtype()), x), axes);
  const Value size = p == 2 ? x : Call("abs", {x});
  if (std::isinf(p)) {
    const Value extreme =
        Call(p > 0 ? "prim.reduce_max" : "prim.reduce_min", {size}, {{"axes", axes}});
    return p > 0 ? Max(Scalar(x, 0), extreme) : extreme;
  }
  if (p == 1) return Sum(size, axes);
  const Value sum = Sum(p == 2 ? x * x : Call("prim.pow", {size, Scalar(x, p)}), axes);
  const Value vanishes = p > 0 ? Equal(sum, 0) : Less(sum, sum);
  const Value safe = Where(vanishes, 1, sum);
  return Where(vanishes, 0,
               p == 2 ? Call("sqrt", {safe}) : Call("prim.pow", {safe, Scalar(x, 1 / p)}));
}

Ints NormedAxes(const OpContext& ctx) {
  const int64_t rank = ctx.Input("X").rank();
  const bool by_list = ctx.HasAttr("dim");
  const Ints given = by_list ? ctx.IntList("dim") : Ints{ctx.Int("axis")};
  if (rank == 0 || given.empty() || ctx.Bool(by_list ? "reduce_all" : "asvector"))
    return Iota(0, rank);
  return NormalizeAxes(given, rank, by_list ? "dim" : "axis");
}

OpDeclaration AlongAxes(std::string_view type, std::string_view doc, const char* keep) {
  return Op(type)
      .Doc(doc)
      .Input("X", kFloats)
      .Output("Out")
      .Attr(keep, false)
      .InferShape([keep](ShapeContext& ctx) {
        Shape shape = ctx.Input("X").shape;
        const Ints axes = NormedAxes(ctx);
        for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
          shape[*axis] = 1;
          if (!ctx.Bool(keep)) shape.erase(shape.begin() + *axis);
        }
        ctx.Set("Out", {ctx.Input("X").dtype, AtLeastRankOne(shape)});
      })
      .Decompose({"prim.reduce_sum"}, [](Builder& b) {
        const double p = b.HasAttr("porder") ? b.Float("porder") : 2;
        b.Set("Out", Reshape(PNorm(b.In("X"), NormedAxes(b), p), b.Output("Out").shape));
      });
}

void OfAll(std::string_view type, std::string_view doc, std::string_view term) {
  Op(type)
      .Doc(doc)
      .Input("X", kFloats)
      .Output("Out")
      .InferShape([](ShapeContext& ctx) { ctx.Set("Out", {ctx.Input("X").dtype, {1}}); })
      .Decompose({"prim.reduce_sum"},
                 [term](Builder& b) { b.Set("Out", Total(Call(term, {b.In("X")}))); });
}

Shape AsRows(const TensorMeta& meta) { return {meta.shape[0], Numel(meta.shape, 1, meta.rank())}; }

void InferDistance(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 1, kMaxRank);
  const Shape rows = AsRows(x);
  const Shape other = AsRows(ctx.InputOfRank("Y", 1, kMaxRank));
  ctx.ExpectSameType("Y", "X");
  OARLOCK_CHECK(MayEqual(rows[1], other[1]) && (other[0] == 1 || MayEqual(rows[0], other[0])),
                "input Y must have one row or all those of X, ", x, ", but got ", ctx.Input("Y"));
  ctx.Set("Out", x.WithShape({rows[0], 1}));
  ctx.Set("sub_result", {x.dtype, rows});
}

}  // namespace

OARLOCK_REGISTER() {
  OfAll("l1_norm", "The sum of all magnitudes.", "abs");
  OfAll("squared_l2_norm", "The sum of all squares.", "square");

  AlongAxes("frobenius_norm", "The root of the sum of squares over `dim`. The dtypes are not read.",
            "keep_dim")
      .Attr("dim", Ints{0})
      .Attr("reduce_all", false)
      .Attr("in_dtype", -1)
      .Attr("out_dtype", -1);
  AlongAxes("p_norm",
            "The norm of order porder along `axis`, or of all if asvector. epsilon is not read.",
            "keepdim")
      .Attr("porder", 2.0)
      .Attr("axis", -1)
      .Attr("epsilon", 1e-12)
      .Attr("asvector", false);

  Op("norm")
      .Doc("X / Norm, where Norm is sqrt(epsilon + the sum of squares along `axis`).")
      .Input("X", kFloats)
      .Output("Out")
      .Output("Norm", kIntermediate | kNoGrad)
      .RequiredAttr("axis", AttrType::kInt)
      .Attr("epsilon", 1e-10)
      .Attr("is_test", false)
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.Input("X");
        OARLOCK_CHECK(ctx.Float("epsilon") >= 0, "epsilon must not be negative, but got ",
                      ctx.Float("epsilon"));
        ctx.Set("Out", x);
        ctx.Set("Norm", {x.dtype, WithSize(x.shape, ctx.Int("axis"), 1)});
      })
      .Decompose({"prim.reduce_sum"}, [](Builder& b) {
        const Value x = b.In("X");
        const Value norm = Call(
            "sqrt", {Sum(x * x, {NormalizeAxis(b.Int("axis"), x.rank())}) + b.Float("epsilon")});
        b.Set("Norm", norm);
        b.Set("Out", x / norm);
      });

  Op("squared_l2_distance")
      .Doc("For each row of X, its squared distance from that row of Y, or from Y's only one.")
      .Input("X", kFloats)
      .Input("Y", kFloats)
      .Output("Out")
      .Output("sub_result", kIntermediate)
      .InferShape(InferDistance)
      .Decompose({"prim.reduce_sum"}, [](Builder& b) {
        const Value difference =
            Reshape(b.In("X"), AsRows(b.Input("X"))) - Reshape(b.In("Y"), AsRows(b.Input("Y")));
        b.Set("sub_result", difference);
        b.Set("Out", Sum(difference * difference, {1}));
      });
}

}  // namespace oarlock
