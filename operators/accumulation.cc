// Running totals along an axis.
#include "operators/declare.h"
#include "operators/moves.h"

namespace oarlock {
namespace {

bool IsOn(const OpContext& ctx, std::string_view attr) {
  return ctx.HasAttr(attr) && ctx.Bool(attr);
}

int64_t AxisOf(const OpContext& ctx) {
  if (IsOn(ctx, "flatten")) return 0;
  const char* attr = ctx.HasAttr("dim") ? "dim" : "axis";
  return NormalizeAxis(ctx.Int(attr), std::ssize(AtLeastRankOne(ctx.Input("X").shape)), attr);
}

// `nothing` is the total of no elements.
OpDeclaration Running(std::string_view type, std::string_view doc, DataTypes dtypes,
                      const char* mode, double nothing) {
  return Op(type)
      .Doc(doc)
      .Input("X", dtypes)
      .Output("Out")
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.Input("X");
        AxisOf(ctx);
        ctx.Set("Out", IsOn(ctx, "flatten") ? TensorMeta{x.dtype, {x.numel()}} : x);
      })
      .Decompose({"prim.scan"}, [=](Builder& b) {
        const Shape& shape = b.Output("Out").shape;
        const bool reverse = IsOn(b, "reverse");
        Value totals = Scan(Reshape(b.In("X"), AtLeastRankOne(shape)), mode, AxisOf(b), reverse);
        if (IsOn(b, "exclusive")) totals = Shifted(totals, AxisOf(b), reverse ? -1 : 1, nothing);
        b.Set("Out", Reshape(totals, shape));
      });
}

void WithOptions(OpDeclaration op) {
  op.Attr("axis", -1).Attr("flatten", false).Attr("exclusive", false).Attr("reverse", false);
}

}  // namespace

OARLOCK_REGISTER() {
  WithOptions(Running("cumsum",
                      "The running sum. If `exclusive`, an element does not count itself.",
                      kNumbers, "sum", 0));
  WithOptions(Running("logcumsumexp", "log(cumsum(exp(X))), without overflow.", kFloats,
                      "logaddexp", -kInfinity));
  Running("cumprod", "The running product along `dim`.", kNumbers, "product", 1)
      .RequiredAttr("dim", AttrType::kInt);
}

}  // namespace oarlock
