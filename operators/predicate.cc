// Tests of values, for each element or for a whole tensor.
#include <charconv>

#include "operators/declare.h"
#include "operators/functions.h"

namespace oarlock {
namespace {

TensorMeta Answer() { return {DataType::kBool, {1}}; }

// Declares `type`, which joins the elements' answers, and its `_v2` twin, which does not.
void Classify(std::string_view type, std::string_view what, bool of_all, Value (*test)(Value)) {
  const auto declare = [](std::string_view name, std::string_view doc) {
    return Op(name).Doc(doc).Input("X", kReals, kNoGrad).Output("Out");
  };
  declare(type, Join({"Whether ", of_all ? "every" : "any", " element is ", what, "."}))
      .InferShape([](ShapeContext& ctx) { ctx.Set("Out", Answer()); })
      .Decompose({"prim.reduce_sum"}, [=](Builder& b) {
        b.Set("Out", of_all ? AllTrue(test(b.In("X"))) : Total(test(b.In("X"))));
      });
  declare(Join({type, "_v2"}), Join({"For each element, whether it is ", what, "."}))
      .InferShape(
          [](ShapeContext& ctx) { ctx.Set("Out", ctx.Input("X").WithType(DataType::kBool)); })
      .Decompose({"prim.equal"}, [=](Builder& b) { b.Set("Out", test(b.In("X"))); });
}

double ParsedTolerance(const OpContext& ctx, std::string_view attr) {
  const std::string& text = ctx.String(attr);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  OARLOCK_CHECK(error == std::errc{} && end == text.data() + text.size() && value >= 0, attr,
                " must be a number that is not negative, but got '", text, "'");
  return value;
}

Value IsClose(const Builder& b) {
  const Value x = Cast(b.In("Input"), DataType::kFloat64);
  const Value y = Cast(b.In("Other"), DataType::kFloat64);
  const auto tolerance = [&](std::string_view slot, std::string_view attr) {
    return b.Has(slot) ? ScalarFrom(b, slot, attr, x) : Scalar(x, ParsedTolerance(b, attr));
  };
  const Value gap = Abs(x - y);
  const Value limit = tolerance("Atol", "atol") + tolerance("Rtol", "rtol") * Abs(y);
  const Value close = Where(IsFinite(gap), Call("prim.less_equal", {gap, limit}), Equal(x, y));
  return b.Bool("equal_nan") ? Where(IsNumber(x), close, Equal(IsNumber(y), 0)) : close;
}

void Closeness(std::string_view type, std::string_view doc, bool of_all) {
  Op(type)
      .Doc(doc)
      .Input("Input", kFloats)
      .Input("Other", kFloats)
      .Input("Rtol", kFloats, kOptional)
      .Input("Atol", kFloats, kOptional)
      .Output("Out")
      .Attr("rtol", "1e-5")
      .Attr("atol", "1e-8")
      .Attr("equal_nan", false)
      .NotDifferentiable()
      .InferShape([of_all](ShapeContext& ctx) {
        ctx.ExpectLike("Other", "Input");
        for (const auto& [slot, attr] : {std::pair("Rtol", "rtol"), std::pair("Atol", "atol")}) {
          ctx.ExpectNumel(slot, 1);
          if (!ctx.Has(slot)) ParsedTolerance(ctx, attr);
        }
        ctx.Set("Out", of_all ? Answer() : ctx.Input("Input").WithType(DataType::kBool));
      })
      .Decompose({"prim.less_equal"},
                 [of_all](Builder& b) { b.Set("Out", of_all ? AllTrue(IsClose(b)) : IsClose(b)); });
}

}  // namespace

OARLOCK_REGISTER() {
  Classify("isfinite", "finite", true, IsFinite);
  Classify("isinf", "infinite", false, [](Value x) { return Where(IsFinite(x), 0, IsNumber(x)); });
  Classify("isnan", "NaN", false, [](Value x) { return Equal(IsNumber(x), 0); });

  Closeness("isclose",
            "Where |Input - Other| <= atol + rtol * |Other|. Infinity is close to itself alone.",
            false);
  Closeness("allclose", "Whether isclose holds everywhere.", true);

  Op("equal_all")
      .Doc("Whether X and Y have one shape and equal elements.")
      .Input("X")
      .Input("Y")
      .Output("Out")
      .NotDifferentiable()
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectSameType("Y", "X");
        ctx.Set("Out", Answer());
      })
      .Decompose({"prim.equal"}, [](Builder& b) {
        const bool alike = b.Input("X").shape == b.Input("Y").shape;
        b.Set("Out",
              alike ? AllTrue(Equal(b.In("X"), b.In("Y"))) : Full(b, {1}, DataType::kBool, 0));
      });
}

}  // namespace oarlock
