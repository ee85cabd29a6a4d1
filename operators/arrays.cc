// Tensor arrays. An array is a value like any other: writing to it gives a new one.
#include "operators/arrays.h"

#include <algorithm>
#include <cstring>

#include "framework/backward.h"
#include "framework/executor.h"

namespace oarlock {
namespace {

// An index beyond this is surely a mistake, and would take gigabytes.
constexpr int64_t kLongestArray = int64_t{1} << 24;

TensorArray WithElement(TensorArray array, size_t index, Tensor element) {
  array.resize(std::max(array.size(), index + 1));
  array[index] = std::move(element);
  return array;
}

Tensor Add(const Tensor& a, const Tensor& b, const Place& place) {
  static Operator add({"sum", {{"X", {"a", "b"}}}, {{"Out", {"total"}}}});
  Scope scope;
  *scope.Var("a") = a;
  *scope.Var("b") = b;
  add.Run(scope, place);
  return scope.Var("total")->tensor();
}

void SumArrays(ControlContext& ctx) {
  TensorArray total;
  for (size_t i = 0; i < ctx.Count("X"); ++i) {
    const TensorArray& part = ArrayOf(ctx.In("X", i));
    total.resize(std::max(total.size(), part.size()));
    for (size_t k = 0; k < part.size(); ++k) {
      if (part[k].initialized())
        total[k] = total[k].initialized() ? Add(total[k], part[k], ctx.place()) : part[k];
    }
  }
  ctx.Set("Out", 0, std::move(total));
}

ShapeRule LikeXAs(VarKind kind) {
  return [kind](ShapeContext& ctx) {
    TensorMeta out = ctx.Input("X");
    out.kind = kind;
    ctx.Set("Out", out);
  };
}

// Runs concat, stack or their gradients on as many parts as the array has.
Scope& RunJoin(Scope& scope, const ControlContext& ctx, bool backwards) {
  const TensorArray& parts = ArrayOf(ctx.In("X", 0));
  OARLOCK_CHECK(!parts.empty(), "the array X must have an element, but is empty");
  const bool stacks = ctx.Bool("use_stack");
  const std::string result = stacks ? "Y" : "Out";
  OpDesc op{.type = stacks ? "stack" : "concat", .attrs = {{"axis", ctx.Int("axis")}}};
  for (size_t i = 0; i < parts.size(); ++i) {
    OARLOCK_CHECK(parts[i].initialized(), "element ", i, " of the array X was never written");
    *scope.Var(op.inputs["X"].emplace_back(std::to_string(i))) = parts[i];
  }
  op.outputs[result] = {"joined"};
  if (backwards) {
    op = MakeGradientOp(op, {});
    op.inputs.erase(result);
    *scope.Var(GradName("joined")) = ctx.Initialized("Out@GRAD");
  }
  Operator(op).Run(scope, ctx.place());
  return scope;
}

void JoinElements(ControlContext& ctx) {
  Scope scope;
  ctx.Set("Out", 0, *RunJoin(scope, ctx, false).Var("joined"));
  const TensorArray& parts = ctx.In("X", 0).array();
  Tensor sizes(DataType::kInt32, {std::ssize(parts)});
  std::ranges::transform(parts, sizes.mutable_data<int32_t>(), [&](const Tensor& part) {
    return ctx.Bool("use_stack") ? 1 : AxisSplit(part.shape(), ctx.Int("axis")).size;
  });
  ctx.Set("OutIndex", 0, std::move(sizes));
}

void JoinGradient(ControlContext& ctx) {
  Scope scope;
  RunJoin(scope, ctx, true);
  TensorArray parts;
  for (size_t i = 0; i < ctx.In("X", 0).array().size(); ++i)
    parts.push_back(scope.Var(GradName(std::to_string(i)))->tensor());
  ctx.Set("X@GRAD", 0, std::move(parts));
}

void InferJoin(ShapeContext& ctx) {
  Shape shape = ctx.Input("X").shape;
  const bool stacks = ctx.Bool("use_stack");
  const int64_t axis = NormalizeAxis(ctx.Int("axis"), std::ssize(shape) + (stacks ? 1 : 0));
  if (stacks) shape.insert(shape.begin() + axis, kUnknown);
  ctx.Set("Out", {ctx.Input("X").dtype, WithSize(shape, axis, kUnknown)});
  ctx.Set("OutIndex", {DataType::kInt32, {kUnknown}});
}

OpDeclaration Joiner(std::string_view type, std::string_view doc, ControlRule rule) {
  return Op(type)
      .Doc(doc)
      .Input("X", kAnyType, kAnyKind)
      .Attr("axis", 0)
      .Attr("use_stack", false)
      .Control(rule);
}

}  // namespace

Variable ZerosLike(const Variable& value) {
  if (value.kind() == VarKind::kTensorArray) return TensorArray{};
  if (!value.initialized()) return {};
  const TensorMeta meta = MetaOf(value);
  Tensor zeros(meta.dtype, meta.dense_shape());
  std::memset(zeros.mutable_raw(), 0, zeros.bytes());
  if (!meta.sparse()) zeros.ShareLoD(value.tensor(), meta.lod.sequences.size());
  return zeros;
}

const TensorArray& ArrayOf(const Variable& value) {
  static const TensorArray empty;
  return value.initialized() ? value.array() : empty;
}

bool HasElement(const TensorArray& array, size_t index) {
  return index < array.size() && array[index].initialized();
}

size_t IndexIn(const ControlContext& ctx, std::string_view slot) {
  const Variable& index = ctx.Initialized(slot);
  const TensorMeta meta = MetaOf(index);
  OARLOCK_CHECK(meta.kind == VarKind::kTensor && kIntegers.Has(meta.dtype) && meta.numel() == 1,
                "input ", slot, " must be one integer, but got ", meta);
  const int64_t value = index.tensor().ToInts()[0];
  OARLOCK_CHECK_AS(kIndex, 0 <= value && value < kLongestArray, "input ", slot, " must be in [0, ",
                   kLongestArray, "), but got ", value);
  return value;
}

OARLOCK_REGISTER() {
  Op("write_to_array")
      .Doc("Array, or an empty array, with X as its element I.")
      .Input("X")
      .Input("I", kIntegers, kNoGrad)
      .Input("Array", kAnyType, kAnything)
      .Output("Out")
      .InferShape(LikeXAs(VarKind::kTensorArray))
      .Control([](ControlContext& ctx) {
        ctx.Set("Out", 0,
                WithElement(ArrayOf(ctx.In("Array", 0)), IndexIn(ctx, "I"),
                            ctx.Initialized("X").tensor()));
      });

  Op("write_to_array_grad")
      .Doc("The gradient of write_to_array.")
      .Input("X")
      .Input("I", kIntegers)
      .Input("Out@GRAD", kAnyType, kAnyKind)
      .Output("X@GRAD", kOptional)
      .Output("Array@GRAD", kOptional)
      .Control([](ControlContext& ctx) {
        const TensorArray& arrived = ArrayOf(ctx.In("Out@GRAD", 0));
        const size_t index = IndexIn(ctx, "I");
        ctx.Set("X@GRAD", 0,
                HasElement(arrived, index) ? Variable(arrived[index]) : ZerosLike(ctx.In("X", 0)));
        ctx.Set("Array@GRAD", 0, WithElement(arrived, index, {}));
      });

  Op("read_from_array")
      .Doc("Element I of the array X.")
      .Input("X", kAnyType, kAnyKind)
      .Input("I", kIntegers, kNoGrad)
      .Output("Out")
      .InferShape(LikeXAs(VarKind::kTensor))
      .Control([](ControlContext& ctx) {
        const TensorArray& array = ArrayOf(ctx.In("X", 0));
        const size_t index = IndexIn(ctx, "I");
        OARLOCK_CHECK_AS(kIndex, HasElement(array, index), "element ", index, " of an array of ",
                         array.size(), " was never written");
        ctx.Set("Out", 0, array[index]);
      });

  Op("read_from_array_grad")
      .Doc("The gradient of read_from_array.")
      .Input("I", kIntegers)
      .Input("Out@GRAD")
      .Output("X@GRAD")
      .Control([](ControlContext& ctx) {
        ctx.Set("X@GRAD", 0,
                WithElement({}, IndexIn(ctx, "I"), ctx.Initialized("Out@GRAD").tensor()));
      });

  Op("lod_array_length")
      .Doc("The length of the array X.")
      .Input("X", kAnyType, kAnything | kNoGrad)
      .Output("Out")
      .InferShape([](ShapeContext& ctx) { ctx.Set("Out", {DataType::kInt64, {1}}); })
      .Control([](ControlContext& ctx) {
        Tensor length(DataType::kInt64, {1});
        *length.mutable_data<int64_t>() = std::ssize(ArrayOf(ctx.In("X", 0)));
        ctx.Set("Out", 0, std::move(length));
      });

  Op("prim.sum_arrays")
      .Doc("The sum of arrays, element by element. One that was never written counts as zero.")
      .Input("X", kAnyType, kAnyKind | kList)
      .Output("Out")
      .Control(SumArrays);

  Joiner("tensor_array_to_tensor",
         "The elements of the array X, joined or stacked. OutIndex has their sizes along `axis`.",
         JoinElements)
      .Output("Out")
      .Output("OutIndex", kNoGrad)
      .InferShape(InferJoin);

  Joiner("tensor_array_to_tensor_grad", "The gradient of tensor_array_to_tensor.", JoinGradient)
      .Input("Out@GRAD")
      .Output("X@GRAD");
}

}  // namespace oarlock
