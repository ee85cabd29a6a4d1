// Running sums, products and log-sum-exps.
#include "operators/complex.h"
#include "operators/declare.h"
#include "operators/moves.h"

namespace oarlock {
namespace {

// Solves r[i] = terms[i] + factors[i] * r[i + ahead], where `ahead` is 1 or -1, by doubling the
// reach of each element. Nothing is divided, so zeros among the factors need no care.
Value Recurrence(Value terms, Value factors, int64_t axis, int64_t ahead) {
  for (int64_t reach = 1; reach < terms.shape()[axis]; reach *= 2) {
    // Elements that have reached the end are left alone, since their factors may be infinite.
    const Value open = Shifted(Trues(terms, terms.shape()), axis, -ahead * reach);
    terms = terms + Where(open, factors, 0) * Shifted(terms, axis, -ahead * reach);
    factors = factors * Shifted(factors, axis, -ahead * reach);
  }
  return terms;
}

// exp(a - b), which is 1 for equal infinities too.
Value ExpRatio(Value a, Value b) { return Call("exp", {Where(Equal(a, b), 0, a - b)}); }

void ScanGradient(Builder& b) {
  const Value x = Conj(b.In("X"));
  const Value out = Conj(b.In("Out"));
  const Value grad = b.Grad("Out");
  const int64_t axis = NormalizeAxis(b.Int("axis"), x.rank());
  const int64_t ahead = b.Bool("reverse") ? -1 : 1;
  if (b.String("mode") == "sum") return b.SetGrad("X", Scan(grad, "sum", axis, ahead > 0));
  if (b.String("mode") == "product") {
    return b.SetGrad("X", Shifted(out, axis, ahead, 1) *
                              Recurrence(grad, Shifted(x, axis, -ahead), axis, ahead));
  }
  const Value factors = ExpRatio(out, Shifted(out, axis, -ahead, kInfinity));
  b.SetGrad("X", ExpRatio(x, out) * Recurrence(grad, factors, axis, ahead));
}

}  // namespace

OARLOCK_REGISTER() {
  Op("prim.scan")
      .Doc(
          "The sum, product or logaddexp of each element and those before it along `axis`, or "
          "with `reverse` those after it.")
      .Input("X", kNumbers)
      .Output("Out")
      .RequiredAttr("mode", AttrType::kString)
      .RequiredAttr("axis", AttrType::kInt)
      .Attr("reverse", false)
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.Input("X");
        NormalizeAxis(ctx.Int("axis"), x.rank());
        const std::string& mode = ctx.Choice("mode", {"sum", "product", "logaddexp"});
        OARLOCK_CHECK_AS(kType, mode != "logaddexp" || kFloats.Has(x.dtype),
                         "logaddexp needs floats, but X is ", x);
        ctx.Set("Out", {x.dtype, x.shape});
      })
      .Gradient(ScanGradient);
}

}  // namespace oarlock
