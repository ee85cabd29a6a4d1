// Ops on the diagonals and triangles of matrices.
#include <algorithm>

#include "operators/declare.h"
#include "operators/moves.h"

namespace oarlock {
namespace {

// Clamped far beyond any size, so that sums with sizes do not overflow.
int64_t Offset(const OpContext& ctx, std::string_view attr = "offset") {
  constexpr int64_t kFar = int64_t{1} << 60;
  return ctx.HasAttr(attr) ? std::clamp(ctx.Int(attr), -kFar, kFar) : 0;
}

// The order of `rank` axes that puts those of the matrices last.
Ints MatricesLast(const OpContext& ctx, int64_t rank) {
  const bool dims = ctx.HasAttr("dim1");
  if (!dims && !ctx.HasAttr("axis1")) return Iota(0, rank);
  const auto axis = [&](const char* attr) { return NormalizeAxis(ctx.Int(attr), rank, attr); };
  const Ints pair{axis(dims ? "dim1" : "axis1"), axis(dims ? "dim2" : "axis2")};
  OARLOCK_CHECK(pair[0] != pair[1], "the two axes must differ, but both are ", pair[0]);
  Ints order = Iota(0, rank);
  for (const int64_t taken : pair) std::erase(order, taken);
  return Concatenated(order, pair);
}

Ints Inverse(const Ints& order) {
  Ints inverse(order.size());
  for (int64_t i = 0; i < std::ssize(order); ++i) inverse[order[i]] = i;
  return inverse;
}

// The diagonals of a tensor of `shape`, along a last axis that follows the other ones.
class Diagonals {
 public:
  Diagonals(const OpContext& ctx, const Shape& shape)
      : order_(MatricesLast(ctx, std::ssize(shape))), matrices_(Permuted(shape, order_)) {
    const auto axis = std::ssize(shape) - 2;
    const int64_t columns = matrices_[axis + 1];
    const int64_t top = std::max<int64_t>(-Offset(ctx), 0);
    const int64_t left = std::max<int64_t>(Offset(ctx), 0);
    const int64_t area = MultiplySizes(matrices_[axis], columns);
    const int64_t length =
        area == kUnknown ? kUnknown
                         : std::max<int64_t>(std::min(matrices_[axis] - top, columns - left), 0);
    flat_ = Spliced(matrices_, axis, 2, {area});
    region_ = {WithSize(Ints(axis + 1, 0), axis, length > 0 ? top * columns + left : 0),
               WithSize(flat_, axis, length), WithSize(Ints(axis + 1, 1), axis, columns + 1)};
  }

  const Shape& shape() const { return region_.shape; }
  Value Of(Value x) const { return Slice(Reshape(Transpose(x, order_), flat_), region_); }

  // The whole tensor, with zeros off the diagonals unless there is a background.
  Value Holding(Value values, Value background = {}) const {
    const auto spread = [&](Value x) {
      return Transpose(Reshape(Embed(x, region_, flat_), matrices_), Inverse(order_));
    };
    if (!background) return spread(values);
    return Where(spread(Trues(values, shape())), spread(values), background);
  }

 private:
  Ints order_;
  Shape matrices_;
  Shape flat_;
  Region region_;
};

// The shape of the square matrices whose diagonals lie along the last axis of `shape`.
Shape Squares(const OpContext& ctx, const Shape& shape) {
  const auto rank = std::ssize(shape);
  const int64_t side = AddSizes(shape.back(), std::abs(Offset(ctx)));
  return Permuted(Spliced(shape, rank - 1, 1, {side, side}), Inverse(MatricesLast(ctx, rank + 1)));
}

OpDeclaration Embedding(std::string_view type, std::string_view doc, const char* slot,
                        int64_t most) {
  return Op(type)
      .Doc(doc)
      .Input(slot)
      .Output("Out")
      .MovesData()
      .InferShape([=](ShapeContext& ctx) {
        const TensorMeta& x = ctx.InputOfRank(slot, 1, most);
        ctx.Set("Out", {x.dtype, Squares(ctx, x.shape)});
      })
      .Decompose({"prim.pad"}, [=](Builder& b) {
        b.Set("Out", Diagonals(b, b.Output("Out").shape).Holding(b.In(slot)));
      });
}

OpDeclaration Extraction(std::string_view type, std::string_view doc, bool sums) {
  return Op(type)
      .Doc(doc)
      .Input("Input", sums ? kNumbers : kAnyType)
      .Output("Out")
      .Attr("offset", 0)
      .Attr("axis1", 0)
      .Attr("axis2", 1)
      .InferShape([sums](ShapeContext& ctx) {
        const TensorMeta& x = ctx.InputOfRank("Input", 2, kMaxRank);
        const Shape shape = Diagonals(ctx, x.shape).shape();
        ctx.Set("Out", {x.dtype, sums ? AtLeastRankOne(Dims(shape, 0, x.rank() - 2)) : shape});
      })
      .Decompose({"prim.slice"}, [sums](Builder& b) {
        const Value values = Diagonals(b, b.Input("Input").shape).Of(b.In("Input"));
        b.Set("Out",
              sums ? Reshape(Sum(values, {values.rank() - 1}), b.Output("Out").shape) : values);
      });
}

void DecomposeTriangle(Builder& b) {
  const Value x = b.In("X");
  const Value edge = Counting(b, x.shape()[x.rank() - 2], 1) + Integer(b, Offset(b, "diagonal"));
  const Value column = Counting(b, x.shape().back());
  b.Set("Out", Where(b.Bool("lower") ? Less(edge, column) : Less(column, edge), 0, x));
}

}  // namespace

OARLOCK_REGISTER() {
  Embedding("diag", "The matrix with this vector on its diagonal.", "Diagonal", 1);
  Embedding("diag_embed", "Matrices over dim1 and dim2, with Input's last axis on a diagonal.",
            "Input", kMaxRank)
      .Attr("offset", 0)
      .Attr("dim1", -2)
      .Attr("dim2", -1);

  Extraction("diagonal", "A diagonal of the matrices over axis1 and axis2, as the last axis.",
             false)
      .MovesData();
  Extraction("trace", "The sum of a diagonal of the matrices over axis1 and axis2.", true);

  Op("diag_v2")
      .Doc("A matrix's diagonal; or a vector on the diagonal of a matrix of padding_value.")
      .Input("X")
      .Output("Out")
      .Attr("offset", 0)
      .Attr("padding_value", 0.0)
      .MovesData()
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.InputOfRank("X", 1, 2);
        ctx.Set("Out",
                {x.dtype, x.rank() == 1 ? Squares(ctx, x.shape) : Diagonals(ctx, x.shape).shape()});
      })
      .Decompose({"prim.pad"}, [](Builder& b) {
        const Value x = b.In("X");
        if (x.rank() == 2) return b.Set("Out", Diagonals(b, x.shape()).Of(x));
        b.Set("Out",
              Diagonals(b, b.Output("Out").shape).Holding(x, Scalar(x, b.Float("padding_value"))));
      });

  Op("fill_diagonal_tensor")
      .Doc("X with Y's last axis on a diagonal of the matrices over dim1 and dim2.")
      .Input("X")
      .Input("Y")
      .Output("Out")
      .Attr("dim1", 0)
      .Attr("dim2", 1)
      .Attr("offset", 0)
      .MovesData()
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.InputOfRank("X", 2, kMaxRank);
        const Shape shape = Diagonals(ctx, x.shape).shape();
        ctx.ExpectSameType("Y", "X");
        // Paddle passes the diagonal of a single matrix as a row.
        x.rank() == 2 ? ctx.ExpectNumel("Y", shape[0]) : ctx.ExpectShape("Y", shape);
        ctx.Set("Out", x);
      })
      .Decompose({"prim.pad"}, [](Builder& b) {
        const Diagonals diagonals(b, b.Input("X").shape);
        b.Set("Out", diagonals.Holding(Reshape(b.In("Y"), diagonals.shape()), b.In("X")));
      });

  Op("tril_triu")
      .Doc("The matrices with zeros above `diagonal` if `lower`, else below it.")
      .Input("X")
      .Output("Out")
      .Attr("diagonal", 0)
      .RequiredAttr("lower", AttrType::kBool)
      .MovesData()
      .InferShape([](ShapeContext& ctx) { ctx.Set("Out", ctx.InputOfRank("X", 2, kMaxRank)); })
      .Decompose({"prim.where"}, DecomposeTriangle);
}

}  // namespace oarlock
