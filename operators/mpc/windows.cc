// Convolution and pooling of secrets. The batch is the last axis within them, so that gathering a
// window's cells copies whole rows, and a convolution is one matrix product for each group.
#include <bit>
#include <cmath>

#include "operators/mpc/declare.h"
#include "operators/pooling.h"
#include "operators/sequences.h"

namespace oarlock::mpc {
namespace {

class Patches {
 public:
  Patches(const Builder& b, const Window& window, const Shape& output)
      : channels_last_(ChannelsAreLast(b, "data_format")), image_(window.image), output_(output) {
    Values places;
    for (const int64_t axis : {0, 1}) {
      const Value place =
          Counting(b, window.kernel[axis], 3 - axis) * Integer(b, window.dilations[axis]) +
          Counting(b, output[axis], 1 - axis) * Integer(b, window.strides[axis]) -
          Integer(b, window.pad_before(axis));
      const Value is_inside =
          Both(Less(Integer(b, -1), place), Less(place, Integer(b, image_[axis])));
      is_inside_ = axis == 0 ? is_inside : Both(is_inside_, is_inside);
      places.push_back(place);
    }
    // Padding reads a zero after the last pixel.
    const Shape shape{Numel(window.kernel), Numel(output)};
    const Value pixel = places[0] * Integer(b, image_[1]) + places[1];
    pixels_ = Reshape(oarlock::Where(is_inside_, pixel, Integer(b, Numel(image_))), shape);
    is_inside_ = Reshape(is_inside_, Concatenated(shape, {1}));
  }

  // [cells, positions, 1]
  Value is_inside() const { return is_inside_; }

  // Images in the op's layout, as [channels, pixels, batch].
  Secret BatchLast(const Secret& images) const {
    const Secret moved = Transpose(images, channels_last_ ? Ints{3, 1, 2, 0} : Ints{1, 2, 3, 0});
    return Reshape(moved, Spliced(moved.shape(), 1, 2, {Numel(moved.shape(), 1, 3)}));
  }

  // [channels, cells, positions, batch]
  Secret Cells(const Secret& images) const {
    const Value flat = BatchLast(images).words;
    const Value padded = Pad(flat, Ints(4, 0), WithSize(flat.shape(), 2, Numel(image_) + 1), 0);
    return images.With(Gather(padded, pixels_, 2));
  }

  // The transpose of Cells.
  Secret Images(const Secret& cells) const {
    const Value padded = ScatterAdd(cells.words, pixels_, 2, Numel(image_) + 1);
    return BatchFirst(SliceAxis(cells.With(padded), 1, 0, Numel(image_)), image_);
  }

  // From [channels, ..., batch].
  Secret Result(const Secret& x) const { return BatchFirst(x, output_); }

 private:
  Secret BatchFirst(const Secret& x, const Shape& image) const {
    return Transpose(Reshape(x, {x.shape()[0], image[0], image[1], x.shape().back()}),
                     channels_last_ ? Ints{3, 1, 2, 0} : Ints{3, 0, 1, 2});
  }

  bool channels_last_;
  Shape image_;
  Shape output_;
  Value is_inside_;
  Value pixels_;
};

struct Convolution {
  explicit Convolution(const Builder& b)
      : window(Window::FromPaddle(
            b, Dims(ChannelsFirst(In(b, "Input").shape(), ChannelsAreLast(b, "data_format")), 2, 4),
            Dims(In(b, "Filter").shape(), 2, 4))),
        patches(b, window, window.Positions()),
        cells(patches.Cells(In(b, "Input"))) {
    const Shape shape = In(b, "Filter").shape();
    const int64_t depth = Numel(shape, 1, 4);
    filter = Reshape(In(b, "Filter"), {window.groups, shape[0] / window.groups, depth});
    columns = Reshape(cells, {window.groups, depth, Numel(cells.shape(), 2, 4)});
  }

  Window window;
  Patches patches;
  Secret cells;
  Secret filter;
  Secret columns;
};

void DecomposeConv(Builder& b) {
  const Convolution conv(b);
  const Shape shape = Spliced(conv.cells.shape(), 0, 2, {In(b, "Filter").shape()[0]});
  Set(b, "Output", conv.patches.Result(Reshape(Matmul(conv.filter, conv.columns), shape)));
}

void ConvGradient(Builder& b) {
  const Convolution conv(b);
  const Secret grad = Reshape(conv.patches.BatchLast(Grad(b, "Output")),
                              WithSize(conv.filter.shape(), 2, conv.columns.shape()[2]));
  const Secret of_columns = Matmul(Transpose(conv.filter, {0, 2, 1}), grad);
  SetGrad(b, "Input", conv.patches.Images(Reshape(of_columns, conv.cells.shape())));
  SetGrad(b, "Filter", Matmul(grad, Transpose(conv.columns, {0, 2, 1})));
}

bool TakesMaxima(const OpContext& ctx) { return ctx.String("pooling_type") == "max"; }

// Divides [channels, 1, positions, batch] by the count of cells that plain pooling divides by.
Secret Averaged(const Builder& b, const Pooling& pool, const Patches& patches, const Secret& x) {
  const auto kDouble = DataType::kFloat64;
  const Value ones = Full(b, Concatenated({1, 1}, pool.window.image), kDouble, 1);
  const Value part_inside = pool.window.Apply(
      "prim.pool", {ones},
      {{"mode", b.Bool("exclusive") ? "mean" : "mean_with_pads"}, {"output", pool.output}});
  const Value inside = Sum(Cast(patches.is_inside(), kDouble), {0});
  const Value weight =
      oarlock::Where(Equal(inside, 0), 0, Reshape(part_inside, inside.shape()) / inside);
  const auto cells = static_cast<uint64_t>(Numel(pool.window.kernel));
  return Rounded(Times(x, weight, 18 + static_cast<int64_t>(std::bit_width(cells))));
}

void InferPool(ShapeContext& ctx) {
  InferAsPlain(ctx, "pool2d");
  const Pooling pool(ctx, SecretShape(ctx, "X"));
  const Shape winners{pool.input[0], pool.input[1], Numel(pool.window.kernel), Numel(pool.output)};
  ctx.Set("One_hot_tensor", SharesOf(TakesMaxima(ctx) ? winners : Shape{0}));
}

void DecomposePool(Builder& b) {
  const Pooling pool(b, In(b, "X").shape());
  const Patches patches(b, pool.window, pool.output);
  Secret cells = patches.Cells(In(b, "X"));
  const Shape shape = cells.shape();
  if (!TakesMaxima(b)) {
    b.Set("One_hot_tensor", Full(b, {2, 0}, DataType::kInt64, 0));
    return Set(b, "Out", patches.Result(Averaged(b, pool, patches, Sum(cells, {1}))));
  }
  const Value lowest =
      Full(b, {}, DataType::kFloat64, 1 - std::ldexp(1.0, kMagnitudeBits - kFractionBits));
  cells = cells + Public(oarlock::Where(patches.is_inside(), 0, lowest));
  const Maximum maximum(Reshape(cells, {shape[0], shape[1], shape[2] * shape[3]}));
  Set(b, "Out", patches.Result(Reshape(maximum.value(), WithSize(shape, 1, 1))));
  b.Set("One_hot_tensor",
        Transpose(Reshape(Secret{maximum.Position()}, shape), {3, 0, 1, 2}).words);
}

void PoolGradient(Builder& b) {
  const Pooling pool(b, In(b, "X").shape());
  const Patches patches(b, pool.window, pool.output);
  const Shape shape{pool.input[1], Numel(pool.window.kernel), Numel(pool.output), pool.input[0]};
  const Secret grad = Reshape(patches.BatchLast(Grad(b, "Out")), WithSize(shape, 1, 1));
  const Secret of_cells = TakesMaxima(b)
                              ? Select(Transpose(In(b, "One_hot_tensor"), {1, 2, 3, 0}).words, grad)
                              : Broadcast(Averaged(b, pool, patches, grad), shape);
  SetGrad(b, "X", patches.Images(of_cells));
}

OpDeclaration Windowed(std::string_view type, std::string_view doc, BuildRule rule) {
  return SecureOp(type, doc, std::move(rule))
      .Attr("strides", Ints{1, 1})
      .Attr("paddings", Ints{0, 0})
      .Attr("padding_algorithm", "EXPLICIT")
      .Attr("data_format", "NCHW");
}

}  // namespace

OARLOCK_REGISTER() {
  Windowed("mpc_conv2d", "conv2d of secrets, which rounds once for each sum. Bias has no effect.",
           DecomposeConv)
      .Input("Input", kShares)
      .Input("Filter", kShares)
      .Input("Bias", kShares, kOptional | kNoGrad)
      .Output("Output")
      .Attr("dilations", Ints{1, 1})
      .Attr("groups", 1)
      .InferShape(AsPlain("conv2d"))
      .Gradient(ConvGradient);

  Windowed("mpc_pool2d",
           "pool2d of a secret. One_hot_tensor marks each maximum with a bit, shared under XOR.",
           DecomposePool)
      .Input("X", kShares)
      .Output("Out")
      .Output("One_hot_tensor", kIntermediate | kNoGrad)
      .RequiredAttr("pooling_type", AttrType::kString)
      .RequiredAttr("ksize", AttrType::kInts)
      .Attr("global_pooling", false)
      .Attr("exclusive", true)
      .Attr("ceil_mode", false)
      .Attr("is_test", false)
      .InferShape(InferPool)
      .Gradient(PoolGradient);
}

}  // namespace oarlock::mpc
