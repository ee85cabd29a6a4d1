// Sums and products of secrets, and the rectifier.
#include "operators/moves.h"
#include "operators/mpc/declare.h"

namespace oarlock::mpc {
namespace {

// X and Y, shaped so that NumPy's rule follows `axis`.
std::pair<Secret, Secret> Operands(const Builder& b) {
  const Secret x = In(b, "X");
  const Secret y = In(b, "Y");
  return {Reshape(x, AlignAt(x.shape(), y.shape(), b.Int("axis"))),
          Reshape(y, AlignAt(y.shape(), x.shape(), b.Int("axis")))};
}

// `partials` gives the gradients of X and Y at the result's shape.
void Elementwise(std::string_view name, std::string_view doc, Secret (*compute)(Secret, Secret),
                 Secrets (*partials)(Secret x, Secret y, Secret grad)) {
  const auto decompose = [compute](Builder& b) {
    const auto [x, y] = Operands(b);
    Set(b, "Out", compute(x, y));
  };
  SecureOp(Join({"mpc_", name}), doc, decompose)
      .Input("X", kShares)
      .Input("Y", kShares)
      .Output("Out")
      .Attr("axis", -1)
      .InferShape(AsPlain(name))
      .Gradient([partials](Builder& b) {
        const auto [x, y] = Operands(b);
        const Secrets gradients = partials(x, y, Grad(b, "Out"));
        SetGrad(b, "X", SumTo(gradients[0], x.shape()));
        SetGrad(b, "Y", SumTo(gradients[1], y.shape()));
      });
}

// With the axes before `split` as rows.
Secret AsMatrix(const Secret& x, int64_t split) {
  const Shape shape = x.shape();
  return Reshape(x, {Numel(shape, 0, split), Numel(shape, split, std::ssize(shape))});
}

std::pair<Secret, Secret> FactorsOfMul(const Builder& b) {
  return {AsMatrix(In(b, "X"), b.Int("x_num_col_dims")),
          AsMatrix(In(b, "Y"), b.Int("y_num_col_dims"))};
}

void MulGradient(Builder& b) {
  const auto [x, y] = FactorsOfMul(b);
  const Secret grad = Reshape(Grad(b, "Out"), {x.shape()[0], y.shape()[1]});
  SetGrad(b, "X", Matmul(grad, Transpose(y, {1, 0})));
  SetGrad(b, "Y", Matmul(Transpose(x, {1, 0}), grad));
}

Secret OneHotRows(const Builder& b) { return AsMatrix(In(b, "Ids"), b.Input("Ids").rank() - 2); }

// A table, or its gradient, with zeros in the row padding_idx.
Secret WithoutPadding(const Builder& b, const Secret& table) {
  if (b.Int("padding_idx") < 0) return table;
  const Value is_padding =
      Equal(Counting(b, table.shape()[0], 1), Integer(b, b.Int("padding_idx")));
  return table.With(oarlock::Where(is_padding, 0, table.words));
}

void InferLookup(ShapeContext& ctx) {
  ctx.InputOfRank("W", 3, 3);
  ctx.InputOfRank("Ids", 2, kMaxRank);
  const Shape table = SecretShape(ctx, "W");
  Shape shape = SecretShape(ctx, "Ids");
  OARLOCK_CHECK(MayEqual(shape.back(), table[0]),
                "input Ids must be one-hot along its last axis, over the ", table[0],
                " rows of W, but got ", ctx.Input("Ids"));
  OARLOCK_CHECK(IntAtLeast(ctx, "padding_idx", -1) < table[0] || table[0] == kUnknown,
                "padding_idx must be -1 or one of the ", table[0], " rows, but got ",
                ctx.Int("padding_idx"));
  shape.back() = table[1];
  ctx.Set("Out", SharesOf(shape));
}

double ShareOfEach(const Builder& b) { return 2.0 / static_cast<double>(b.Input("X").numel()); }

double FactorOf(const Builder& b) { return NumberFrom(b, "ScaleTensor", "scale"); }

void DecomposeScale(Builder& b) {
  const double bias = b.Float("bias") * (b.Bool("bias_after_scale") ? 1 : FactorOf(b));
  Set(b, "Out", Scaled(AgreeingOn(b, "ScaleTensor", In(b, "X")), FactorOf(b)) + bias);
}

void DecomposeSum(Builder& b) {
  Value total = b.In("X");
  for (size_t i = 1; i < b.Count("X"); ++i) total = total + b.In("X", i);
  b.Set("Out", total);
}

void DecomposeRelu(Builder& b) {
  const Value is_positive = IsPositive(In(b, "X"));
  b.Set("Derivative", is_positive);
  Set(b, "Out", Select(is_positive, In(b, "X")));
}

OpDeclaration Unary(std::string_view type, std::string_view doc, BuildRule rule) {
  return SecureOp(type, doc, std::move(rule)).Input("X", kShares).Output("Out");
}

}  // namespace

OARLOCK_REGISTER() {
  using S = Secret;
  Elementwise(
      "elementwise_add", "X + Y.", [](S x, S y) { return x + y; },
      [](S, S, S g) { return Secrets{g, g}; });
  Elementwise(
      "elementwise_sub", "X - Y.", [](S x, S y) { return x - y; },
      [](S, S, S g) { return Secrets{g, -g}; });
  Elementwise(
      "elementwise_mul", "X * Y.", [](S x, S y) { return x * y; },
      [](S x, S y, S g) { return Secrets{g * y, g * x}; });

  SecureOp("mpc_mul",
           "The product of X and Y, each flattened to a matrix after its num_col_dims axes.",
           [](Builder& b) {
             const auto [x, y] = FactorsOfMul(b);
             Set(b, "Out", Matmul(x, y));
           })
      .Input("X", kShares)
      .Input("Y", kShares)
      .Output("Out")
      .Attr("x_num_col_dims", 1)
      .Attr("y_num_col_dims", 1)
      .InferShape(AsPlain("mul"))
      .Gradient(MulGradient);

  SecureOp("mpc_lookup_table_v2", "The rows of W that the secret one-hot rows of Ids pick.",
           [](Builder& b) { Set(b, "Out", Matmul(OneHotRows(b), WithoutPadding(b, In(b, "W")))); })
      .Input("W", kShares)
      .Input("Ids", kShares, kNoGrad)
      .Output("Out")
      .Attr("is_sparse", false)
      .Attr("is_distributed", false)
      .Attr("padding_idx", -1)
      .InferShape(InferLookup)
      .Gradient([](Builder& b) {
        const Secret grad = AsMatrix(Grad(b, "Out"), b.Input("Ids").rank() - 2);
        SetGrad(b, "W", WithoutPadding(b, Matmul(Transpose(OneHotRows(b), {1, 0}), grad)));
      });

  Unary("mpc_square", "X * X.", [](Builder& b) { Set(b, "Out", In(b, "X") * In(b, "X")); })
      .InferShape(AsPlain("square"))
      .Gradient([](Builder& b) { SetGrad(b, "X", Times(In(b, "X") * Grad(b, "Out"), 2)); });

  SecureOp("mpc_sum", "The sum of the list, element by element.", DecomposeSum)
      .Input("X", kShares, kList)
      .Output("Out")
      .InferShape([](ShapeContext& ctx) {
        for (size_t i = 0; i < ctx.Count("X"); ++i) {
          OARLOCK_CHECK(MayEqual(SecretShape(ctx, "X", i), SecretShape(ctx, "X")),
                        "all of X must be like ", ctx.Input("X"), ", but got ", ctx.Input("X", i));
        }
        ctx.Set("Out", SharesOf(SecretShape(ctx, "X")));
      });

  Unary("mpc_mean", "The mean of all elements, as a secret of shape [1].",
        [](Builder& b) {
          const Secret x = In(b, "X");
          Set(b, "Out", Scaled(Sum(x, Iota(0, x.words.rank() - 1)), ShareOfEach(b)));
        })
      .InferShape([](ShapeContext& ctx) {
        OARLOCK_CHECK(Numel(SecretShape(ctx, "X")) != 0, "input X must have elements, but got ",
                      ctx.Input("X"));
        ctx.Set("Out", SharesOf({1}));
      })
      .Gradient([](Builder& b) {
        // A share of each may be below one step. Rounded one by one, they are right on average.
        const Secret whole = Broadcast(Reshape(Grad(b, "Out"), {}), In(b, "X").shape());
        SetGrad(b, "X", Scaled(whole, ShareOfEach(b)));
      });

  Unary("mpc_scale", "scale * X + bias, or scale * (X + bias). Both numbers are public.",
        DecomposeScale)
      .Input("ScaleTensor", kWideFloats, kOptional | kNoGrad)
      .Attr("scale", 1.0)
      .Attr("bias", 0.0)
      .Attr("bias_after_scale", true)
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectNumel("ScaleTensor", 1);
        ctx.Set("Out", SharesOf(SecretShape(ctx, "X")));
      })
      .Gradient([](Builder& b) {
        SetGrad(b, "X", Scaled(AgreeingOn(b, "ScaleTensor", Grad(b, "Out")), FactorOf(b)));
      });

  Unary("mpc_relu", "max(X, 0). Derivative is the bit X > 0, shared under XOR.", DecomposeRelu)
      .Output("Derivative", kIntermediate | kNoGrad)
      .InferShape([](ShapeContext& ctx) {
        for (const char* slot : {"Out", "Derivative"})
          ctx.Set(slot, SharesOf(SecretShape(ctx, "X")));
      })
      .Gradient([](Builder& b) { SetGrad(b, "X", Select(b.In("Derivative"), Grad(b, "Out"))); });
}

}  // namespace oarlock::mpc
