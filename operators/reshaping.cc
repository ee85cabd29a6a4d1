// Ops that change a shape and move nothing, and transpose. Each `2` twin adds the output XShape, an
// empty tensor through which Paddle's gradients learn X's shape. Ours need no such thing.
#include <algorithm>

#include "operators/declare.h"
#include "operators/moves.h"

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

Shape RangeFlattened(const OpContext& ctx) {
  const Shape shape = AtLeastRankOne(ctx.Input("X").shape);
  const auto rank = std::ssize(shape);
  const int64_t start = NormalizeAxis(ctx.Int("start_axis"), rank, "start_axis");
  const int64_t stop = NormalizeAxis(ctx.Int("stop_axis"), rank, "stop_axis");
  OARLOCK_CHECK(start <= stop, "start_axis must not follow stop_axis, but got ", start, " and ",
                stop);
  return Spliced(shape, start, stop + 1 - start, {Numel(shape, start, stop + 1)});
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

OpDeclaration Reshaper(std::string_view type, std::string_view doc, ShapeFunction shape_of,
                       bool has_xshape) {
  OpDeclaration op = Op(type).Doc(doc).Input("X").Output("Out").MovesData();
  if (has_xshape) op.Output("XShape", kIntermediate | kNoGrad);
  op.Decompose({shape_of == Transposed ? "prim.transpose" : "prim.reshape"}, Move);
  return op.InferShape([shape_of, has_xshape](ShapeContext& ctx) {
    const TensorMeta& x = ctx.Input("X");
    const Shape shape = shape_of(ctx);
    const bool keeps_rows =
        !shape.empty() && x.rank() > 0 && shape[0] == x.shape[0] &&
        (shape_of != Transposed || NormalizeAxis(ctx.IntList("axis")[0], x.rank()) == 0);
    ctx.Set("Out", Rearranged(x, shape, keeps_rows));
    if (has_xshape) ctx.Set("XShape", {x.dtype, Concatenated({0}, x.shape)});
  });
}

void Twins(std::string_view type, std::string_view doc, ShapeFunction shape_of,
           void (*declare)(OpDeclaration&)) {
  for (const bool twin : {false, true}) {
    OpDeclaration op = Reshaper(Join({type, twin ? "2" : ""}), doc, shape_of, twin);
    declare(op);
  }
}

// An op that tells one thing about the number of its input's elements.
void Measure(std::string_view type, std::string_view doc, const char* slot, DataType dtype) {
  Op(type)
      .Doc(doc)
      .Input(slot, kAnyType, kNoGrad)
      .Output("Out")
      .MovesData()
      .InferShape([dtype](ShapeContext& ctx) { ctx.Set("Out", {dtype, {1}}); })
      .Decompose({"prim.constant"}, [=](Builder& b) {
        const int64_t count = b.Input(slot).numel();
        b.Set("Out", Constant(b, {1}, dtype, Ints{dtype == DataType::kBool ? count == 0 : count}));
      });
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

  Reshaper("flatten_contiguous_range", "X with its axes from start_axis to stop_axis as one.",
           RangeFlattened, true)
      .Attr("start_axis", 1)
      .Attr("stop_axis", 1);
  Reshaper(
      "share_data", "The value of X. A later write to either leaves the other alone.",
      [](const OpContext& ctx) { return ctx.Input("X").shape; }, false);

  Measure("size", "The number of Input's elements.", "Input", DataType::kInt64);
  Measure("is_empty", "Whether X has no element.", "X", DataType::kBool);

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
