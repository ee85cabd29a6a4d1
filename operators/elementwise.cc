// Paddle's binary ops, whose `axis` says where the shorter shape begins.
#include "operators/declare.h"
#include "operators/functions.h"

namespace oarlock {
namespace {

using Combine = Value (*)(Value x, Value y);

std::pair<Value, Value> Aligned(const Builder& b, Value x, Value y) {
  const int64_t axis = b.HasAttr("axis") ? b.Int("axis") : -1;
  return {Reshape(x, AlignAt(x.shape(), y.shape(), axis)),
          Reshape(y, AlignAt(y.shape(), x.shape(), axis))};
}

OpDeclaration Binary(std::string_view type, std::string_view doc, DataTypes dtypes,
                     std::string_view primitive, Combine combine = nullptr,
                     bool gives_bool = false) {
  return Op(type)
      .Doc(doc)
      .Input("X", dtypes)
      .Input("Y", dtypes)
      .Output("Out")
      .InferShape([gives_bool](ShapeContext& ctx) {
        const DataType dtype = CommonType(ctx, "X", "Y");
        ctx.Set("Out", BroadcastXY(ctx).WithType(gives_bool ? DataType::kBool : dtype));
      })
      .Decompose({primitive}, [primitive, combine](Builder& b) {
        const DataType dtype = CommonType(b, "X", "Y");
        const auto [x, y] = Aligned(b, Cast(b.In("X"), dtype), Cast(b.In("Y"), dtype));
        b.Set("Out", combine != nullptr ? combine(x, y) : Call(primitive, {x, y}));
      });
}

void Elementwise(std::string_view name, std::string_view doc, DataTypes dtypes,
                 std::string_view primitive, Combine combine = nullptr) {
  Binary(Join({"elementwise_", name}), doc, dtypes, primitive, combine).Attr("axis", -1);
}

void Comparison(std::string_view type, std::string_view doc, std::string_view primitive,
                Combine combine = nullptr) {
  const DataTypes dtypes = primitive == "prim.equal" ? kAnyType : kReals | kBools;
  Binary(type, doc, dtypes, primitive, combine, true).Attr("axis", -1).NotDifferentiable();
}

Value Truth(Value x) { return Cast(x, DataType::kBool); }
Value Not(Value x) { return Equal(Truth(x), 0); }

void Logical(std::string_view type, std::string_view doc, Combine combine) {
  Binary(type, doc, kAnyType, "prim.where", combine, true).NotDifferentiable();
}

Value Fmax(Value x, Value y) { return Where(Where(IsNumber(x), Less(x, y), 1), y, x); }
Value Fmin(Value x, Value y) { return Where(Where(IsNumber(x), Less(y, x), 1), y, x); }

Value Heaviside(Value x, Value y) {
  const Value step = Cast(Less(Scalar(x, 0), x), x.dtype());
  return Where(Equal(x, 0), y, Where(IsNumber(x), step, x));
}

struct Fusion {
  std::string binary;
  std::string unary;
  bool unary_is_outer;
};

Fusion FusionOf(const OpContext& ctx) {
  const Strings& list = ctx.StringList("functor_list");
  const auto is_binary = [](const std::string& name) {
    return name == "elementwise_add" || name == "elementwise_mul";
  };
  const auto is_unary = [](const std::string& name) {
    return name == "scale" || name == "relu" || name == "gelu" || name == "tanh" ||
           name == "sigmoid";
  };
  const bool outer = list.size() == 2 && is_unary(list[0]) && is_binary(list[1]);
  OARLOCK_CHECK(
      outer || (list.size() == 2 && is_binary(list[0]) && is_unary(list[1])),
      "functor_list must pair elementwise_add or elementwise_mul with one of scale, relu, "
      "gelu, tanh and sigmoid, but got ",
      list);
  return {list[outer ? 1 : 0], list[outer ? 0 : 1], outer};
}

void DecomposeFusion(Builder& b) {
  const Fusion fusion = FusionOf(b);
  const auto unary = [&](Value x) {
    if (fusion.unary == "scale") return x * b.Float("scale");
    return fusion.unary == "gelu" ? Call("gelu", {x}, {{"approximate", true}})
                                  : Call(fusion.unary, {x});
  };
  const auto binary = [&](Value y) {
    return Call(fusion.binary, {b.In("X"), y}, {{"axis", b.Int("axis")}});
  };
  const Value inner = fusion.unary_is_outer ? binary(b.In("Y")) : unary(b.In("Y"));
  b.Set("IntermediateOut", inner);
  b.Set("Out", fusion.unary_is_outer ? unary(inner) : binary(inner));
}

}  // namespace

OARLOCK_REGISTER() {
  using V = Value;
  Elementwise("add", "X + Y.", kNumbers, "prim.add");
  Elementwise("sub", "X - Y.", kNumbers, "prim.sub");
  Elementwise("mul", "X * Y.", kNumbers, "prim.mul");
  Elementwise("div", "X / Y; integers round towards zero.", kNumbers, "prim.div");
  Elementwise("floordiv", "X / Y, rounded down.", kReals, "prim.floordiv");
  Elementwise("mod", "The remainder of X / Y, with the sign of Y.", kReals, "prim.mod");
  Elementwise("pow", "X to the power of Y.", kReals, "prim.pow");
  Elementwise("max", "The larger of X and Y; NaN if either is.", kReals, "prim.max");
  Elementwise("min", "The smaller of X and Y; NaN if either is.", kReals, "prim.min");
  Elementwise("fmax", "The larger of X and Y; NaN only if both are.", kReals, "prim.less", Fmax);
  Elementwise("fmin", "The smaller of X and Y; NaN only if both are.", kReals, "prim.less", Fmin);
  Elementwise("heaviside", "1 where X > 0, Y where X is 0, 0 where X < 0.", kReals, "prim.less",
              Heaviside);

  Binary("minus", "X - Y.", kNumbers, "prim.sub");

  Comparison("equal", "X == Y.", "prim.equal");
  Comparison("not_equal", "X != Y.", "prim.equal", [](V x, V y) { return Not(Equal(x, y)); });
  Comparison("less_than", "X < Y.", "prim.less");
  Comparison("less_equal", "X <= Y.", "prim.less_equal");
  Comparison("greater_than", "X > Y.", "prim.less", [](V x, V y) { return Less(y, x); });
  Comparison("greater_equal", "X >= Y.", "prim.less_equal",
             [](V x, V y) { return Call("prim.less_equal", {y, x}); });

  Logical("logical_and", "Whether both are not zero.",
          [](V x, V y) { return Where(Truth(x), Truth(y), 0); });
  Logical("logical_or", "Whether either is not zero.",
          [](V x, V y) { return Where(Truth(x), 1, Truth(y)); });
  Logical("logical_xor", "Whether just one is not zero.",
          [](V x, V y) { return Equal(Truth(x), Not(y)); });

  Op("logical_not")
      .Doc("Whether X is zero.")
      .Input("X", kAnyType, kNoGrad)
      .Output("Out")
      .InferShape(
          [](ShapeContext& ctx) { ctx.Set("Out", ctx.Input("X").WithType(DataType::kBool)); })
      .Decompose({"prim.equal"}, [](Builder& b) { b.Set("Out", Not(b.In("X"))); });

  const DataTypes bits = kIntegers | kBools;
  Binary("bitwise_and", "The bits that are set in both.", bits, "prim.bitwise_and")
      .NotDifferentiable();
  Binary("bitwise_or", "The bits that are set in either.", bits, "prim.bitwise_or")
      .NotDifferentiable();
  Binary("bitwise_xor", "The bits that are set in just one.", bits, "prim.bitwise_xor")
      .NotDifferentiable();

  Op("bitwise_not")
      .Doc("X with every bit flipped; a bool has one.")
      .Input("X", bits, kNoGrad)
      .Output("Out")
      .InferShape(SameAs("X"))
      .Decompose({"prim.sub"}, [](Builder& b) {
        const Value x = b.In("X");
        b.Set("Out", x.dtype() == DataType::kBool ? Not(x) : -Scalar(x, 1) - x);
      });

  Op("fused_elemwise_activation")
      .Doc("binary(X, unary(Y)) for a functor_list of [binary, unary]; else unary(binary(X, Y)).")
      .Input("X", kFloats)
      .Input("Y", kFloats)
      .Output("Out")
      .Output("IntermediateOut", kIntermediate)
      .Attr("axis", -1)
      .Attr("scale", 0.0)
      .Attr("save_intermediate_out", false)
      .RequiredAttr("functor_list", AttrType::kStrings)
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectSameType("Y", "X");
        ctx.Set("Out", BroadcastXY(ctx));
        ctx.Set("IntermediateOut",
                FusionOf(ctx).unary_is_outer ? BroadcastXY(ctx) : ctx.Input("Y"));
      })
      .Decompose({"prim.add"}, DecomposeFusion);
}

}  // namespace oarlock
