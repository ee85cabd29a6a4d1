// What passes between the ranks of a job.
#include "operators/collective.h"

#include "framework/communicator.h"
#include "operators/declare.h"
#include "operators/moves.h"

namespace oarlock {
namespace {

void InferCollective(ShapeContext& ctx) {
  const std::string& kind =
      ctx.Choice("kind", {"sum", "max", "min", "broadcast", "gather", "scatter_sum", "exchange"});
  const TensorMeta& x = ctx.Input("X");
  const int64_t ranks = IntAtLeast(ctx, "nranks", 1);
  OARLOCK_CHECK(IntAtLeast(ctx, "root", 0) < ranks, "the root must be one of ", ranks,
                " ranks, but got ", ctx.Int("root"));
  OARLOCK_CHECK_AS(kType, !kComplexes.Has(x.dtype) || (kind != "max" && kind != "min"),
                   "input X must be real for a ", kind, ", but got ", x);
  if (kind == "gather") return ctx.Set("Out", {x.dtype, TimesRanks(x, 0, ranks)});
  if (kind == "scatter_sum") return ctx.Set("Out", {x.dtype, OverRanks(x, 0, ranks)});
  if (kind == "exchange") OverRanks(x, 0, ranks);
  ctx.Set("Out", {x.dtype, x.shape});
}

// Of the sum of all ranks' losses.
Value CollectiveGradient(const Builder& b) {
  const std::string& kind = b.String("kind");
  const Value grad = b.Grad("Out");
  if (kind == "gather") return AcrossRanks(grad, "scatter_sum");
  if (kind == "scatter_sum") return AcrossRanks(grad, "gather");
  if (kind == "exchange") return AcrossRanks(grad, "exchange");
  const Value total = AcrossRanks(grad, "sum");
  if (kind == "sum") return total;
  if (kind == "broadcast") {
    // Every rank differentiates the same ops again, and so takes part in the same exchanges.
    return Where(Full(b, {}, DataType::kBool, OwnRank() == b.Int("root") ? 1 : 0), total, 0);
  }
  const Value wins = Equal(b.In("X"), b.In("Out"));
  return Where(wins, total / AcrossRanks(Cast(wins, grad.dtype()), "sum"), 0);
}

OpDeclaration HalfOfSum(std::string_view type, std::string_view doc) {
  return Op(type)
      .Doc(doc)
      .Input("X", kWideFloats)
      .Output("Out")
      .InPlace("X", "Out")
      .Effects()
      .NotDifferentiable()
      .InferShape(SameAs("X"));
}

}  // namespace

Value AcrossRanks(Value x, const char* kind, int64_t root) {
  return Call("prim.collective", {x}, {{"kind", kind}, {"root", root}, {"nranks", WorldSize()}});
}

Shape TimesRanks(const TensorMeta& x, int64_t axis, int64_t ranks) {
  OARLOCK_CHECK(x.rank() > 0, "input X must have an axis, but got ", x);
  const int64_t size = x.shape[axis];
  return WithSize(x.shape, axis, size == kUnknown ? kUnknown : Numel(Shape{size, ranks}));
}

Shape OverRanks(const TensorMeta& x, int64_t axis, int64_t ranks) {
  OARLOCK_CHECK(x.rank() > 0, "input X must have an axis, but got ", x);
  const int64_t size = x.shape[axis];
  OARLOCK_CHECK(size == kUnknown || size % ranks == 0, "axis ", axis, " of X must divide among ",
                ranks, " ranks, but got ", x);
  return WithSize(x.shape, axis, size == kUnknown ? kUnknown : size / ranks);
}

OARLOCK_REGISTER() {
  Op("prim.collective")
      .Doc(
          "Over all ranks' X: the sum, max or min; the root's (broadcast); all along the first "
          "axis (gather); this rank's part of the sum (scatter_sum), or of each (exchange).")
      .Input("X")
      .Output("Out")
      .RequiredAttr("kind", AttrType::kString)
      .Attr("root", 0)
      .Attr("nranks", 1)
      .Effects()
      .InferShape(InferCollective)
      .Gradient([](Builder& b) { b.SetGrad("X", CollectiveGradient(b)); });

  HalfOfSum("prim.start_sum",
            "Starts the sum of X over all ranks. Only prim.await_sum may read Out. A checkpoint "
            "adds up the ranks' values of the variables `partial_sums`.")
      .Attr("in_background", true)
      .Attr("partial_sums", Strings{});
  HalfOfSum("prim.await_sum", "The sum that prim.start_sum began, once it is whole.");

  Op("prim.gather_rows")
      .Doc("The rows of all ranks' SelectedRows, which is their sum.")
      .Input("X", kFloats, kSparse | kNoGrad)
      .Output("Out")
      .Effects()
      .DataDependentShape()
      .InferShape([](ShapeContext& ctx) {
        TensorMeta out = ctx.Input("X");
        OARLOCK_CHECK_AS(kType, out.sparse(), "input X must be SelectedRows, but got ", out);
        out.shape = WithSize(out.shape, 0, kUnknown);
        ctx.Set("Out", out);
      });
}

}  // namespace oarlock
