// Lengths of vectors, and distances between them.
#include <cmath>

#include "operators/declare.h"
#include "operators/functions.h"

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

// Out has a number for each row of X, which meets that row of Y or its only one.
void InferRowPairs(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 1, kMaxRank);
  const Shape rows = AsRows(x);
  const Shape other = AsRows(ctx.InputOfRank("Y", 1, kMaxRank));
  ctx.ExpectSameType("Y", "X");
  OARLOCK_CHECK(MayEqual(rows[1], other[1]) && (other[0] == 1 || MayEqual(rows[0], other[0])),
                "input Y must have one row or all those of X, ", x, ", but got ", ctx.Input("Y"));
  ctx.Set("Out", x.WithShape({rows[0], 1}));
}

Value Rows(const Builder& b, std::string_view slot) {
  return Reshape(b.In(slot), AsRows(b.Input(slot)));
}

void DecomposeCosine(Builder& b) {
  const auto direction = [&](const char* slot) {
    const Value norm = PNorm(Rows(b, slot), {1}, 2);
    b.Set(Join({slot, "Norm"}), norm);
    return Where(Equal(norm, 0), 0, Rows(b, slot) / OneIfZero(norm));
  };
  const Value x = direction("X");
  b.Set("Out", Sum(x * direction("Y"), {1}));
}

void DecomposeClip(Builder& b) {
  const Value x = ToDense(b.In("X"));
  // The squares of an exploding gradient overflow float32.
  const Value norm = PNorm(Cast(x, DataType::kFloat64), Iota(0, x.rank()), 2);
  b.Set("Out", x * Cast(Call("reciprocal", {AtLeast(norm / b.Float("max_norm"), 1)}), x.dtype()));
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
      .InferShape([](ShapeContext& ctx) {
        InferRowPairs(ctx);
        ctx.Set("sub_result", {ctx.Input("X").dtype, AsRows(ctx.Input("X"))});
      })
      .Decompose({"prim.reduce_sum"}, [](Builder& b) {
        const Value difference = Rows(b, "X") - Rows(b, "Y");
        b.Set("sub_result", difference);
        b.Set("Out", Sum(difference * difference, {1}));
      });

  Op("cos_sim")
      .Doc(
          "The cosine between each row of X and that row of Y, or Y's only one; 0 for a row of "
          "zeros.")
      .Input("X", kFloats)
      .Input("Y", kFloats)
      .Output("Out")
      .Output("XNorm", kIntermediate | kNoGrad)
      .Output("YNorm", kIntermediate | kNoGrad)
      .Attr("@ALL_KERNELS_MUST_COMPUTE_RUNTIME_SHAPE@", true)
      .InferShape([](ShapeContext& ctx) {
        InferRowPairs(ctx);
        for (const char* slot : {"X", "Y"})
          ctx.Set(Join({slot, "Norm"}), {ctx.Input(slot).dtype, {ctx.Input(slot).shape[0], 1}});
      })
      .Decompose({"prim.reduce_sum"}, DecomposeCosine);

  Op("dist")
      .Doc("The p-norm of all of X - Y, which broadcast.")
      .Input("X", kFloats)
      .Input("Y", kFloats)
      .Output("Out")
      .Attr("p", 2.0)
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectSameType("Y", "X");
        ctx.Set("Out", {BroadcastXY(ctx).dtype, {1}});
      })
      .Decompose({"prim.reduce_sum"}, [](Builder& b) {
        const Value gap = b.In("X") - b.In("Y");
        b.Set("Out", Reshape(PNorm(gap, Iota(0, gap.rank()), b.Float("p")), {1}));
      });

  Op("clip_by_norm")
      .Doc("X, shortened to max_norm if it is longer. SelectedRows gives a tensor.")
      .Input("X", kFloats, kSparse)
      .Output("Out")
      .RequiredAttr("max_norm", AttrType::kFloat)
      .InferShape([](ShapeContext& ctx) {
        OARLOCK_CHECK(ctx.Float("max_norm") > 0, "max_norm must be positive, but got ",
                      ctx.Float("max_norm"));
        ctx.Set("Out", ctx.Input("X").WithShape(ctx.Input("X").dense_shape()));
      })
      .Decompose({"prim.reduce_sum"}, DecomposeClip);
}

}  // namespace oarlock
