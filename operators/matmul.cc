#include <algorithm>

#include "operators/declare.h"

namespace oarlock {
namespace {

// Paddle's oneDNN passes leave a reshape and a transpose on matmul as attributes. An input is
// reshaped first, and the output transposed first.
struct FusedMove {
  FusedMove(const OpContext& ctx, std::string_view slot)
      : shape(ctx.IntList(Join({"fused_reshape_", slot}))),
        axes(ctx.IntList(Join({"fused_transpose_", slot}))) {}

  Shape Reshaped(const Shape& from) const {
    return shape.empty() ? from : ResolveReshape(from, shape);
  }
  Shape Transposed(const Shape& from) const { return axes.empty() ? from : Permuted(from, axes); }
  Value Reshaped(Value x) const { return Reshape(x, Reshaped(x.shape())); }
  Value Transposed(Value x) const {
    return axes.empty() ? x : Transpose(x, Permuted(Iota(0, x.rank()), axes));
  }

  Ints shape;
  Ints axes;
};

// An input as a stack of matrices. A vector is a row on the left and a column on the right.
struct Operand {
  Operand(const OpContext& ctx, std::string_view slot) : move(ctx, slot) {
    const bool is_left = slot == "X";
    const bool is_v2 = ctx.HasAttr("trans_x");
    shape = move.Transposed(move.Reshaped(ctx.Input(slot).shape));
    OARLOCK_CHECK(!shape.empty(), "input ", slot, " must have rank 1 or more, but got ",
                  ctx.Input(slot));
    is_vector = shape.size() == 1;
    // matmul_v2 does not transpose a vector; matmul does.
    transposed = is_v2 ? ctx.Bool(is_left ? "trans_x" : "trans_y") && !is_vector
                       : ctx.Bool(Join({"transpose_", slot}));
    if (is_vector) shape.insert(is_left ? shape.begin() : shape.end(), 1);
  }

  int64_t rows() const { return shape[shape.size() - (transposed ? 1 : 2)]; }
  int64_t columns() const { return shape[shape.size() - (transposed ? 2 : 1)]; }
  Shape batch() const { return Dims(shape, 0, std::ssize(shape) - 2); }

  Value Matrices(Value input, int64_t rank) const {
    const Value moved = move.Transposed(move.Reshaped(input));
    const Value stack = Reshape(moved, Concatenated(Shape(rank - shape.size(), 1), shape));
    return transposed ? SwapLastAxes(stack) : stack;
  }

  FusedMove move;
  Shape shape;
  bool is_vector;
  bool transposed;
};

Shape ProductShape(const OpContext& ctx, const Operand& x, const Operand& y) {
  OARLOCK_CHECK(MayEqual(x.columns(), y.rows()), "cannot multiply X, ", ctx.Input("X"), ", by Y, ",
                ctx.Input("Y"), ": rows of ", x.columns(), " meet columns of ", y.rows());
  Shape shape = BroadcastShapes(x.batch(), y.batch());
  if (!x.is_vector || x.rows() != 1) shape.push_back(x.rows());
  if (!y.is_vector || y.columns() != 1) shape.push_back(y.columns());
  return AtLeastRankOne(shape);
}

void InferMatmul(ShapeContext& ctx) {
  OARLOCK_CHECK(!ctx.HasAttr("head_number") || ctx.Int("head_number") == 1,
                "head_number must be 1, but got ", ctx.Int("head_number"));
  const Operand x(ctx, "X");
  const FusedMove move(ctx, "Out");
  const Shape shape = move.Reshaped(move.Transposed(ProductShape(ctx, x, Operand(ctx, "Y"))));
  const TensorMeta& input = ctx.Input("X");
  const bool keeps_rows = MayEqual(shape[0], input.shape.empty() ? 0 : input.shape[0]);
  ctx.Set("Out", {CommonType(ctx, "X", "Y"), shape, keeps_rows ? input.lod : LoDMeta{}});
}

void DecomposeMatmul(Builder& b) {
  const DataType dtype = b.Output("Out").dtype;
  const Operand x(b, "X");
  const Operand y(b, "Y");
  const auto rank = static_cast<int64_t>(std::max(x.shape.size(), y.shape.size()));
  const bool one_product = y.shape.size() == 2 && !x.transposed;
  Value left = x.Matrices(Cast(b.In("X"), dtype), rank);
  // One tall matrix is faster than many short ones.
  if (one_product) left = Reshape(left, {Numel(left.shape(), 0, rank - 1), x.columns()});
  Value product = Matmul(left, y.Matrices(Cast(b.In("Y"), dtype), one_product ? 2 : rank));
  if (b.HasAttr("alpha")) product = product * b.Float("alpha");
  const FusedMove move(b, "Out");
  b.Set("Out", move.Reshaped(move.Transposed(Reshape(product, ProductShape(b, x, y)))));
}

OpDeclaration MatmulOp(std::string_view type, std::string_view doc) {
  OpDeclaration op = Op(type).Doc(doc).Input("X", kNumbers).Input("Y", kNumbers).Output("Out");
  for (const char* slot : {"X", "Y", "Out"}) {
    op.Attr(Join({"fused_reshape_", slot}), Ints{}).Attr(Join({"fused_transpose_", slot}), Ints{});
  }
  return op.InferShape(InferMatmul).Decompose({"prim.matmul"}, DecomposeMatmul);
}

// The input as the matrix whose rows are its first `<attr>` axes.
Shape Flattened(const OpContext& ctx, std::string_view slot, std::string_view attr) {
  const TensorMeta& input = ctx.Input(slot);
  const int64_t split = ctx.Int(attr);
  OARLOCK_CHECK(1 <= split && split < input.rank(), attr,
                " must be at least 1 and below the rank of ", slot, ", but got ", split, " for ",
                input);
  return {Numel(input.shape, 0, split), Numel(input.shape, split, input.rank())};
}

void InferMul(ShapeContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  const TensorMeta& y = ctx.Input("Y");
  ctx.ExpectSameType("Y", "X");
  const Shape left = Flattened(ctx, "X", "x_num_col_dims");
  const Shape right = Flattened(ctx, "Y", "y_num_col_dims");
  OARLOCK_CHECK(MayEqual(left[1], right[0]), "cannot multiply X, ", x, ", as the matrix ", left,
                ", by Y, ", y, ", as the matrix ", right);
  ctx.Set("Out", x.WithShape(Concatenated(Dims(x.shape, 0, ctx.Int("x_num_col_dims")),
                                          Dims(y.shape, ctx.Int("y_num_col_dims"), y.rank()))));
}

}  // namespace

OARLOCK_REGISTER() {
  MatmulOp("matmul", "alpha times the matrix product over the last two axes. The others broadcast.")
      .Attr("transpose_X", false)
      .Attr("transpose_Y", false)
      .Attr("alpha", 1.0)
      .Attr("head_number", 1);
  MatmulOp("matmul_v2", "The matrix product over the last two axes. The others broadcast.")
      .Attr("trans_x", false)
      .Attr("trans_y", false);

  Op("mul")
      .Doc("The product of X and Y, each flattened to a matrix after its num_col_dims axes.")
      .Input("X", kNumbers)
      .Input("Y", kNumbers)
      .Output("Out")
      .Attr("x_num_col_dims", 1)
      .Attr("y_num_col_dims", 1)
      .InferShape(InferMul)
      .Decompose({"prim.matmul"}, [](Builder& b) {
        const Value product = Matmul(Reshape(b.In("X"), Flattened(b, "X", "x_num_col_dims")),
                                     Reshape(b.In("Y"), Flattened(b, "Y", "y_num_col_dims")));
        b.Set("Out", Reshape(product, b.Output("Out").shape));
      });
}

}  // namespace oarlock
