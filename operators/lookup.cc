// Ops that find or fetch elements by index.
#include "operators/declare.h"

namespace oarlock {
namespace {

void InferLookup(ShapeContext& ctx) {
  const TensorMeta& table = ctx.InputOfRank("W", 2, 2);
  const TensorMeta& ids = ctx.Input("Ids");
  Shape shape = ids.shape;
  if (ctx.def().type == "lookup_table") {
    OARLOCK_CHECK(!shape.empty() && MayEqual(shape.back(), 1),
                  "input Ids must end in an axis of size 1, but got ", ids);
    shape.pop_back();
  }
  ctx.Set("Out", {table.dtype, Concatenated(shape, {table.shape[1]}), ids.lod});
}

Value FlatIds(const Builder& b) {
  return Cast(Reshape(b.In("Ids"), {b.Input("Ids").numel()}), DataType::kInt64);
}

Value WithoutPadding(const Builder& b, Value rows) {
  if (b.Int("padding_idx") == -1) return rows;
  const Value padding = Constant(b, {}, DataType::kInt64, Ints{b.Int("padding_idx")});
  return Where(Equal(Reshape(FlatIds(b), {rows.shape()[0], 1}), padding), 0, rows);
}

OpDeclaration Lookup(std::string_view type, std::string_view doc) {
  return Op(type)
      .Doc(doc)
      .Input("W", kReals, kSparse)
      .Input("Ids", kIntegers, kNoGrad)
      .Output("Out")
      .Attr("is_sparse", false)
      .Attr("padding_idx", -1)
      .MovesData()
      .InferShape(InferLookup)
      .Decompose({"prim.gather"},
                 [](Builder& b) {
                   const Value rows = Call("prim.gather", {ToDense(b.In("W")), FlatIds(b)});
                   b.Set("Out", Reshape(WithoutPadding(b, rows), b.Output("Out").shape));
                 })
      .GradientReads({"W", "Ids"})
      .GradientInferShape([](ShapeContext& ctx) {
        if (!ctx.Bool("is_sparse")) return;
        const Shape table = ctx.Input("W").dense_shape();
        ctx.Set("W@GRAD", {ctx.Input("W").dtype,
                           {ctx.Input("Ids").numel(), table[1]},
                           {},
                           VarKind::kSelectedRows,
                           table[0]});
      })
      .Gradient([](Builder& b) {
        const Shape table = b.Input("W").dense_shape();
        const Value rows =
            WithoutPadding(b, Reshape(b.Grad("Out"), {b.Input("Ids").numel(), table[1]}));
        b.SetGrad("W", Call(b.Bool("is_sparse") ? "prim.select_rows" : "prim.scatter_rows",
                            {rows, FlatIds(b)}, {{"height", table[0]}}));
      });
}

int64_t TopKAxis(const OpContext& ctx) {
  return NormalizeAxis(ctx.HasAttr("axis") ? ctx.Int("axis") : -1, ctx.Input("X").rank());
}

OpDeclaration TopK(std::string_view type, std::string_view doc) {
  return Op(type)
      .Doc(doc)
      .Input("X", kReals)
      .Input("K", kIntegers, kOptional | kNoGrad)
      .Output("Out")
      .Output("Indices", kNoGrad)
      .Attr("k", 1)
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.InputOfRank("X", 1, kMaxRank);
        const std::optional<int64_t> k = IntFrom(ctx, "K", "k");
        const int64_t axis = TopKAxis(ctx);
        OARLOCK_CHECK(!k || (*k >= 0 && (x.shape[axis] == kUnknown || *k <= x.shape[axis])),
                      "k must be from 0 to the size of axis ", axis, " of X, ", x, ", but got ",
                      k.value_or(0));
        const TensorMeta out{x.dtype, WithSize(x.shape, axis, k.value_or(kUnknown)),
                             axis == 0 ? LoDMeta{} : x.lod};
        ctx.Set("Out", out);
        ctx.Set("Indices", out.WithType(DataType::kInt64));
      })
      .Decompose({"prim.arg_top_k"}, [](Builder& b) {
        const int64_t axis = TopKAxis(b);
        const Value indices = Call("prim.arg_top_k", {b.In("X")},
                                   {{"k", b.Output("Out").shape[axis]},
                                    {"axis", axis},
                                    {"largest", !b.HasAttr("largest") || b.Bool("largest")}});
        b.Set("Indices", indices);
        b.Set("Out", Call("prim.take_along_axis", {b.In("X"), indices}, {{"axis", axis}}));
      });
}

void DecomposeAccuracy(Builder& b) {
  const int64_t rows = b.Input("Indices").shape[0];
  const Value label = Reshape(Cast(b.In("Label"), DataType::kInt64), {rows, 1});
  const Value hit = Sum(Equal(Cast(b.In("Indices"), DataType::kInt64), label), {1});
  const Value correct = Total(Cast(hit, DataType::kInt32));
  b.Set("Correct", correct);
  b.Set("Total", Constant(b, {1}, DataType::kInt32, Ints{rows}));
  b.Set("Accuracy", Cast(correct, DataType::kFloat32) / static_cast<double>(rows == 0 ? 1 : rows));
}

}  // namespace

OARLOCK_REGISTER() {
  Lookup("lookup_table", "The rows of W at Ids, whose last axis of size 1 they replace.");
  Lookup("lookup_table_v2", "The rows of W at Ids. Those at padding_idx are zero.");

  TopK("top_k", "The k largest along the last axis, in order, and their indices.");
  TopK("top_k_v2", "The k largest or smallest along `axis`, in order, and their indices.")
      .Attr("axis", -1)
      .Attr("largest", true)
      .Attr("sorted", true);

  Op("accuracy")
      .Doc("The share of rows whose Label is among their Indices, which come from top_k.")
      .Input("Out", kReals)
      .Input("Indices", kIntegers)
      .Input("Label", kIntegers)
      .Output("Accuracy")
      .Output("Correct")
      .Output("Total")
      .NotDifferentiable()
      .MovesData()
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectNumel("Label", ctx.InputOfRank("Indices", 2, 2).shape[0]);
        ctx.Set("Accuracy", {DataType::kFloat32, {1}});
        ctx.Set("Correct", {DataType::kInt32, {1}});
        ctx.Set("Total", {DataType::kInt32, {1}});
      })
      .Decompose({"prim.equal"}, DecomposeAccuracy);
}

}  // namespace oarlock
