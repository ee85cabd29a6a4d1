// Ops that change a shape and move nothing, and transpose. Each `2` twin adds the output XShape, an
// empty tensor through which Paddle's gradients learn X's shape. Ours need no such thing.
#include <algorithm>

#include "operators/declare.h"

namespace oarlock {
namespace {

using ShapeFunction = Shape (*)(const OpContext&);

Shape ReshapeTarget(const OpContext& ctx) {
  GivenInts target = IntsFrom(ctx, {"ShapeTensor", "Shape"}, "shape");
  const Shape& from = ctx.Input("X").shape;
  if (target.known) return ResolveReshape(from, target.values);
  // The attribute is then a hint, with -1 wherever a tensor has the size.
  for (size_t i = 0; i < target.values.size(); ++i) {
    int64_t& size = target.values[i];
    if (size <= 0) size = size == 0 && i < from.size() ? from[i] : kUnknown;
  }
  return target.values;
}

Shape Squeezed(const OpContext& ctx) {
  const Shape& from = ctx.Input("X").shape;
  const auto rank = std::ssize(from);
  const Ints& axes = ctx.IntList("axes");
  std::vector<bool> listed(rank, axes.empty());
  for (const int64_t axis : axes) {
    const int64_t index = NormalizeAxis(axis, std::max<int64_t>(rank, 1), "axes");
    if (rank > 0) listed[index] = true;
  }
  Shape shape;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const bool may_be_one = from[axis] == 1 || (from[axis] == kUnknown && !axes.empty());
    if (!listed[axis] || !may_be_one) shape.push_back(from[axis]);
  }
  return shape;
}

Shape Unsqueezed(const OpContext& ctx) {
  Shape shape = ctx.Input("X").shape;
  const GivenInts axes = IntsFrom(ctx, {"AxesTensorList", "AxesTensor"}, "axes");
  if (!axes.known) return Shape(shape.size() + axes.values.size(), kUnknown);
  for (const int64_t axis : axes.values) {
    shape.insert(shape.begin() + NormalizeAxis(axis, std::ssize(shape) + 1, "axes"), 1);
  }
  return shape;
}

Shape Flattened(const OpContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  const int64_t axis = ctx.Int("axis");
  OARLOCK_CHECK(0 <= axis && axis <= x.rank(), "axis must be in [0, ", x.rank(), "], but got ",
                axis);
  return {Numel(x.shape, 0, axis), Numel(x.shape, axis, x.rank())};
}

Shape Transposed(const OpContext& ctx) {
  return Permuted(ctx.Input("X").shape, ctx.IntList("axis"));
}

void Move(Builder& b) {
  const Value x = b.In("X");
  const bool transposes = b.def().type.starts_with("transpose");
  b.Set("Out", transposes ? Transpose(x, Permuted(Iota(0, x.rank()), b.IntList("axis")))
                          : Reshape(x, b.Output("Out").shape));
  if (b.HasOutput("XShape")) b.Set("XShape", Full(b, b.Output("XShape").shape, x.dtype(), 0));
}

void Twins(std::string_view type, std::string_view doc, ShapeFunction shape_of,
           void (*declare)(OpDeclaration&)) {
  for (const bool twin : {false, true}) {
    OpDeclaration op =
        Op(Join({type, twin ? "2" : ""})).Doc(doc).Input("X").Output("Out").MovesData();
    if (twin) op.Output("XShape", kIntermediate | kNoGrad);
    declare(op);
    op.Decompose({type == "transpose" ? "prim.transpose" : "prim.reshape"}, Move);
    op.InferShape([shape_of, twin](ShapeContext& ctx) {
      const TensorMeta& x = ctx.Input("X");
      const Shape shape = shape_of(ctx);
      const bool keeps_rows =
          !shape.empty() && x.rank() > 0 && shape[0] == x.shape[0] &&
          (shape_of != Transposed || NormalizeAxis(ctx.IntList("axis")[0], x.rank()) == 0);
      ctx.Set("Out", {x.dtype, shape, keeps_rows ? x.lod : LoDMeta{}});
      if (twin) ctx.Set("XShape", {x.dtype, Concatenated({0}, x.shape)});
    });
  }
}

}  // namespace

OARLOCK_REGISTER() {
  Twins("reshape", "X in another shape, where 0 copies a size and -1 takes the rest.",
        ReshapeTarget, [](OpDeclaration& op) {
          op.Input("Shape", kIntegers, kSizes)
              .Input("ShapeTensor", kIntegers, kSizes | kList)
              .Attr("shape", Ints{});
        });
  Twins("squeeze", "X without those of `axes` that have size 1; by default, without all such.",
        Squeezed, [](OpDeclaration& op) { op.Attr("axes", Ints{}); });
  Twins("unsqueeze", "X with axes of size 1 inserted, one after another.", Unsqueezed,
        [](OpDeclaration& op) {
          op.Input("AxesTensor", kIntegers, kSizes)
              .Input("AxesTensorList", kIntegers, kSizes | kList)
              .Attr("axes", Ints{});
        });
  Twins("flatten", "X as the matrix whose rows are its axes before `axis`.", Flattened,
        [](OpDeclaration& op) { op.Attr("axis", 1); });
  Twins("transpose", "Axis i of the result is axis axis[i] of X.", Transposed,
        [](OpDeclaration& op) {
          op.RequiredAttr("axis", AttrType::kInts).Attr("data_format", "AnyLayout");
        });

  Op("shape")
      .Doc("The input's shape, as int32.")
      .Input("Input", kAnyType, kSparse | kNoGrad)
      .Output("Out")
      .MovesData()
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& input = ctx.Input("Input");
        const auto fits = [](int64_t size) { return size <= INT32_MAX; };
        OARLOCK_CHECK(std::all_of(input.shape.begin(), input.shape.end(), fits),
                      "every size must fit in int32, but Input is ", input);
        ctx.Set("Out", {DataType::kInt32, {input.rank()}});
      })
      .Decompose({"prim.constant"}, [](Builder& b) {
        b.Set("Out", Constant(b, b.Output("Out").shape, DataType::kInt32, b.Input("Input").shape));
      });
}

}  // namespace oarlock
