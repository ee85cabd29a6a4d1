// Products of vectors and matrices, besides matmul.
#include <algorithm>
#include <limits>

#include "operators/declare.h"

namespace oarlock {
namespace {

// `shape` checks the two inputs and gives that of Out, into which `product`'s result is reshaped.
OpDeclaration Product(std::string_view type, std::string_view doc, std::string_view primitive,
                      Shape (*shape)(const ShapeContext&),
                      Value (*product)(const Builder& b, Value x, Value y),
                      const char* second = "Y", DataTypes dtypes = kNumbers) {
  const bool keeps_lod = type == "conv_shift" || type == "cross";
  return Op(type)
      .Doc(doc)
      .Input("X", dtypes)
      .Input(second, dtypes)
      .Output("Out")
      .InferShape([=](ShapeContext& ctx) {
        ctx.Set("Out", {CommonType(ctx, "X", second), shape(ctx),
                        keeps_lod ? ctx.Input("X").lod : LoDMeta{}});
      })
      .Decompose({primitive}, [=](Builder& b) {
        const TensorMeta& out = b.Output("Out");
        b.Set("Out", Reshape(product(b, Cast(b.In("X"), out.dtype), Cast(b.In(second), out.dtype)),
                             out.shape));
      });
}

// Of X times Y, which are stacks of matrices of this rank.
Shape MatrixProductShape(const ShapeContext& ctx, int64_t rank) {
  const Shape& x = ctx.InputOfRank("X", rank, rank).shape;
  ctx.ExpectShape("Y", Concatenated(Dims(x, 0, rank - 2), {x.back(), kUnknown}));
  return WithSize(x, -1, ctx.Input("Y").shape.back());
}

Shape MvShape(const ShapeContext& ctx) {
  const Shape& x = ctx.InputOfRank("X", 2, 2).shape;
  ctx.ExpectShape("Vec", {x[1]});
  return {x[0]};
}

Shape DotShape(const ShapeContext& ctx) {
  const Shape& x = ctx.InputOfRank("X", 1, 2).shape;
  ctx.ExpectShape("Y", x);
  return WithSize(x, -1, 1);
}

// The size at `axis` once the shape has leading ones up to `rank`.
int64_t SizeAt(const Shape& shape, size_t axis, size_t rank) {
  return axis + shape.size() < rank ? 1 : shape[axis + shape.size() - rank];
}

Shape KronShape(const ShapeContext& ctx) {
  const Shape& x = ctx.InputOfRank("X", 0, kMaxRank / 2).shape;
  const Shape& y = ctx.InputOfRank("Y", 0, kMaxRank / 2).shape;
  Shape shape(std::max(x.size(), y.size()));
  for (size_t i = 0; i < shape.size(); ++i)
    shape[i] = MultiplySizes(SizeAt(x, i, shape.size()), SizeAt(y, i, shape.size()));
  return shape;
}

Value Kron(const Builder& b, Value x, Value y) {
  const size_t rank = b.Output("Out").shape.size();
  Shape blocks;
  Shape within;
  for (size_t i = 0; i < rank; ++i) {
    blocks.insert(blocks.end(), {SizeAt(x.shape(), i, rank), 1});
    within.insert(within.end(), {1, SizeAt(y.shape(), i, rank)});
  }
  return Reshape(x, blocks) * Reshape(y, within);
}

// Paddle's value of `dim` for "the first axis of size 3".
constexpr int64_t kFirstTriple = 9;

int64_t CrossAxis(const OpContext& ctx) {
  const Shape& shape = ctx.Input("X").shape;
  const auto may_be_triple = [](int64_t size) { return MayEqual(size, 3); };
  const int64_t axis = ctx.Int("dim") == kFirstTriple
                           ? std::find_if(shape.begin(), shape.end(), may_be_triple) - shape.begin()
                           : NormalizeAxis(ctx.Int("dim"), std::ssize(shape), "dim");
  OARLOCK_CHECK(axis < std::ssize(shape) && may_be_triple(shape[axis]),
                "input X must have size 3 along dim, but got ", ctx.Input("X"));
  return axis;
}

Shape CrossShape(const ShapeContext& ctx) {
  ctx.ExpectShape("Y", ctx.Input("X").shape);
  CrossAxis(ctx);
  return ctx.Input("X").shape;
}

Value Cross(const Builder& b, Value x, Value y) {
  const int64_t axis = CrossAxis(b);
  const Values u = Split(x, axis, {1, 1, 1});
  const Values v = Split(y, axis, {1, 1, 1});
  const auto minor = [&](int i, int j) { return u[i] * v[j] - u[j] * v[i]; };
  return Concat({minor(1, 2), minor(2, 0), minor(0, 1)}, axis);
}

Shape FspShape(const ShapeContext& ctx) {
  const Shape& x = ctx.InputOfRank("X", 4, 4).shape;
  ctx.ExpectShape("Y", WithSize(x, 1, kUnknown));
  return {x[0], x[1], ctx.Input("Y").shape[1]};
}

Value Fsp(const Builder& /*b*/, Value x, Value y) {
  const int64_t pixels = Numel(x.shape(), 2, 4);
  const auto rows = [pixels](Value images) {
    return Reshape(images, {images.shape()[0], images.shape()[1], pixels});
  };
  return Matmul(rows(x), SwapLastAxes(rows(y))) / static_cast<double>(pixels);
}

Shape ConvShiftShape(const ShapeContext& ctx) {
  const Shape& x = ctx.InputOfRank("X", 2, 2).shape;
  ctx.ExpectShape("Y", {x[0], kUnknown});
  const int64_t taps = ctx.Input("Y").shape[1];
  OARLOCK_CHECK(taps == kUnknown || (taps % 2 == 1 && (x[1] == kUnknown || taps <= x[1])),
                "the width of Y must be odd and at most that of X, ", x[1], ", but got ", taps);
  return x;
}

Value ConvShift(const Builder& /*b*/, Value x, Value y) {
  const int64_t rows = x.shape()[0];
  const int64_t width = x.shape()[1];
  const int64_t reach = y.shape()[1] / 2;
  const Value wrapped =
      Concat({Slice(x, {0, width - reach}, {rows, reach}), x, Slice(x, {0, 0}, {rows, reach})}, 1);
  Value sum;
  for (int64_t tap = 0; tap <= 2 * reach; ++tap) {
    const Value term = Slice(wrapped, {0, tap}, x.shape()) * Slice(y, {0, tap}, {rows, 1});
    sum = sum ? sum + term : term;
  }
  return sum;
}

// A vector is a row at the chain's start, and a column at its end.
Shape LinkShape(const OpContext& ctx, size_t index) {
  const Shape& shape = ctx.Input("X", index).shape;
  const bool is_end = index == 0 || index + 1 == ctx.Count("X");
  OARLOCK_CHECK(shape.size() == 2 || (is_end && shape.size() == 1),
                "the inputs X must be matrices, or at either end vectors, but got ",
                ctx.Input("X", index));
  if (shape.size() == 2) return shape;
  return index == 0 ? Shape{1, shape[0]} : Shape{shape[0], 1};
}

void InferChain(ShapeContext& ctx) {
  const size_t count = ctx.Count("X");
  OARLOCK_CHECK(count >= 2, "input X must have 2 tensors or more, but got ", count);
  ctx.ExpectSameType("X", "X");
  for (size_t i = 1; i < count; ++i) {
    OARLOCK_CHECK(MayEqual(LinkShape(ctx, i - 1)[1], LinkShape(ctx, i)[0]), "cannot multiply ",
                  ctx.Input("X", i - 1), " by ", ctx.Input("X", i));
  }
  const TensorMeta& first = ctx.Input("X");
  const TensorMeta& last = ctx.Input("X", count - 1);
  ctx.Set("Out", {first.dtype, AtLeastRankOne(Concatenated(Dims(first.shape, 0, first.rank() - 1),
                                                           Dims(last.shape, 1, last.rank())))});
}

// The order of least work, by the textbook's dynamic programme.
class Chain {
 public:
  explicit Chain(const Builder& b) : best_(b.Count("X"), std::vector<Cut>(b.Count("X"))) {
    for (size_t i = 0; i < b.Count("X"); ++i)
      links_.push_back(Reshape(b.In("X", i), LinkShape(b, i)));
    for (size_t last = 1; last < links_.size(); ++last) {
      for (size_t first = last; first-- > 0;) best_[first][last] = BestCut(first, last);
    }
  }

  Value Multiply(size_t first, size_t last) const {
    if (first == last) return links_[first];
    const size_t after = best_[first][last].after;
    return Matmul(Multiply(first, after), Multiply(after + 1, last));
  }

 private:
  struct Cut {
    double work = 0;
    size_t after = 0;
  };

  Cut BestCut(size_t first, size_t last) const {
    const auto size = [&](size_t link, int axis) {
      return static_cast<double>(links_[link].shape()[axis]);
    };
    Cut best{std::numeric_limits<double>::infinity()};
    for (size_t after = first; after < last; ++after) {
      const double work = best_[first][after].work + best_[after + 1][last].work +
                          size(first, 0) * size(after, 1) * size(last, 1);
      if (work < best.work) best = {work, after};
    }
    return best;
  }

  Values links_;
  std::vector<std::vector<Cut>> best_;
};

}  // namespace

OARLOCK_REGISTER() {
  using B = const Builder&;
  using V = Value;
  Product(
      "bmm", "The products of two stacks of matrices.", "prim.matmul",
      [](const ShapeContext& ctx) { return MatrixProductShape(ctx, 3); },
      [](B, V x, V y) { return Matmul(x, y); });
  Product(
      "mv", "A matrix times a vector.", "prim.matmul", MvShape,
      [](B, V x, V y) { return Matmul(x, Reshape(y, {y.shape()[0], 1})); }, "Vec");
  Product("dot", "The sum of X * Y along the last axis, which stays with size 1.",
          "prim.reduce_sum", DotShape, [](B, V x, V y) { return Sum(x * y, {x.rank() - 1}); });
  Product("kron", "The Kronecker product: a copy of Y for each element of X.", "prim.mul",
          KronShape, Kron);
  Product("cross", "The cross product along `dim`; 9 means the first axis of size 3.", "prim.mul",
          CrossShape, Cross)
      .Attr("dim", kFirstTriple);
  Product("fsp", "For each channel of X and each of Y, the mean over the pixels of their product.",
          "prim.matmul", FspShape, Fsp, "Y", kFloats);
  Product("conv_shift", "Each row of X, circularly correlated with that row of Y about its middle.",
          "prim.mul", ConvShiftShape, ConvShift, "Y", kReals);

  Op("addmm")
      .Doc("Alpha * X @ Y + Beta * Input, which broadcasts. A Beta of 0 leaves Input unread.")
      .Input("Input", kFloats | kComplexes)
      .Input("X", kFloats | kComplexes)
      .Input("Y", kFloats | kComplexes)
      .Output("Out")
      .Attr("Alpha", 1.0)
      .Attr("Beta", 1.0)
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectSameType("X", "Input");
        ctx.ExpectSameType("Y", "Input");
        const Shape shape = MatrixProductShape(ctx, 2);
        OARLOCK_CHECK(MayEqual(BroadcastShapes(ctx.Input("Input").shape, shape), shape),
                      "input Input must broadcast to ", shape, ", but got ", ctx.Input("Input"));
        ctx.Set("Out", ctx.Input("X").WithShape(shape));
      })
      .Decompose({"prim.matmul"}, [](Builder& b) {
        const Value product = Matmul(b.In("X"), b.In("Y")) * b.Float("Alpha");
        b.Set("Out", b.Float("Beta") == 0 ? product : product + b.In("Input") * b.Float("Beta"));
      });

  Op("multi_dot")
      .Doc("The product of a chain of matrices, in the cheapest order. Either end may be a vector.")
      .Input("X", kNumbers, kList)
      .Output("Out")
      .InferShape(InferChain)
      .Decompose({"prim.matmul"}, [](Builder& b) {
        b.Set("Out", Reshape(Chain(b).Multiply(0, b.Count("X") - 1), b.Output("Out").shape));
      });
}

}  // namespace oarlock
