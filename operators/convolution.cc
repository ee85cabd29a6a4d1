#include <algorithm>
#include <utility>

#include "operators/activation.h"
#include "operators/window.h"

namespace oarlock {
namespace {

bool IsTransposed(const OpContext& ctx) { return ctx.HasAttr("output_size"); }
bool IsChannelsLast(const OpContext& ctx) {
  return ctx.HasAttr("data_format") && ChannelsAreLast(ctx, "data_format");
}
Shape Spatial(const Shape& shape) { return Dims(shape, 2, std::ssize(shape)); }
Shape InputShape(const OpContext& ctx) {
  return ChannelsFirst(ctx.Input("Input").shape, IsChannelsLast(ctx));
}

// Turns the window of a transposed convolution's input into that of its output.
void GrowToOutput(const OpContext& ctx, Window& window) {
  const Ints& sizes = ctx.IntList("output_size");
  const Ints& paddings = ctx.IntList("output_padding");
  for (const Ints* list : {&sizes, &paddings}) {
    OARLOCK_CHECK(list->empty() || std::ssize(*list) == window.rank(),
                  "output_size and output_padding must have ", window.rank(),
                  " numbers or none, but got ", *list);
  }
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    int64_t& size = window.image[axis];
    const int64_t stride = window.strides[axis];
    if (size == kUnknown || window.kernel[axis] == kUnknown) {
      size = sizes.empty() ? kUnknown : sizes[axis];
      continue;
    }
    const int64_t least = (size - 1) * stride + window.extent(axis) - window.pad_before(axis) -
                          window.pad_after(axis);
    const int64_t room = std::max(stride, window.dilations[axis]);
    const int64_t extra = !sizes.empty()     ? std::max<int64_t>(sizes[axis], 0) - least
                          : paddings.empty() ? 0
                                             : paddings[axis];
    OARLOCK_CHECK(size > 0 && 0 <= extra && extra < room && least + extra > 0, "spatial axis ",
                  axis, " of the output must have a positive size in [", least, ", ", least + room,
                  "), but Input is ", ctx.Input("Input"), ", output_size ", sizes,
                  " and output_padding ", paddings);
    size = least + extra;
    // Whole strides of extra cells would add a position.
    window.pads[window.rank() + axis] -= extra / stride * stride;
  }
}

Window WindowOf(const OpContext& ctx) {
  Window window =
      Window::FromPaddle(ctx, Spatial(InputShape(ctx)), Spatial(ctx.Input("Filter").shape));
  if (IsTransposed(ctx)) GrowToOutput(ctx, window);
  return window;
}

// The shape of the output, with channels first.
Shape ConvShape(ShapeContext& ctx, int64_t rank) {
  ctx.InputOfRank("Input", rank + 2, rank + 2);
  const Shape& filter = ctx.InputOfRank("Filter", rank + 2, rank + 2).shape;
  ctx.ExpectSameType("Filter", "Input");
  const Shape input = InputShape(ctx);
  const Window window = WindowOf(ctx);
  const int64_t grouped = MultiplySizes(filter[1], window.groups);
  const int64_t expected = IsTransposed(ctx) ? filter[0] : grouped;
  OARLOCK_CHECK(MayEqual(input[1], expected), "Filter, ", ctx.Input("Filter"), ", in ",
                window.groups, " groups needs an Input of ", expected, " channels, but got ",
                ctx.Input("Input"));
  OARLOCK_CHECK(filter[0] == kUnknown || filter[0] % window.groups == 0,
                "axis 0 of Filter must be a multiple of the ", window.groups, " groups, but got ",
                ctx.Input("Filter"));
  return IsTransposed(ctx) ? Concatenated({input[0], grouped}, window.image)
                           : Concatenated({input[0], filter[0]}, window.Positions());
}

Value Activate(const Builder& b, Value x) {
  const std::string& name = b.String("fuse_activation");
  return FusedActivation(name.empty() && b.Bool("fuse_relu") ? "relu" : name, x,
                         b.Float("fuse_alpha"), b.Float("fuse_beta"));
}

void DecomposeConv(Builder& b) {
  const bool last = IsChannelsLast(b);
  Value x = ChannelsFirst(b.In("Input"), last);
  if (b.HasAttr("fuse_relu_before_depthwise_conv") && b.Bool("fuse_relu_before_depthwise_conv"))
    x = Call("relu", {x});
  Value y =
      WindowOf(b).Apply(IsTransposed(b) ? "prim.conv_transpose" : "prim.conv", {x, b.In("Filter")});
  if (b.Has("Bias")) y = y + PerChannel(b.In("Bias"), y);
  y = ChannelsBack(y, last);
  if (b.Has("ResidualData") && b.Bool("fuse_residual_connection")) y = y + b.In("ResidualData");
  b.Set("Output", Activate(b, y));
}

OpDeclaration WithWindow(std::string_view type, std::string_view doc, int64_t rank) {
  return Op(type)
      .Doc(doc)
      .Input("Input", kFloats)
      .Output("Output")
      .Attr("strides", Ints(rank, 1))
      .Attr("paddings", Ints(rank, 0))
      .Attr("dilations", Ints(rank, 1))
      .Attr("groups", 1);
}

OpDeclaration Convolution(std::string_view type, std::string_view doc, int64_t rank,
                          const char* format) {
  return WithWindow(type, doc, rank)
      .Input("Filter", kFloats)
      .Input("Bias", kFloats, kOptional)
      .Attr("padding_algorithm", "EXPLICIT")
      .Attr("data_format", format)
      .Attr("fuse_relu", false)
      .Attr("fuse_activation", "")
      .Attr("fuse_alpha", 0.0)
      .Attr("fuse_beta", 0.0)
      .InferShape([rank](ShapeContext& ctx) {
        const Shape shape = ConvShape(ctx, rank);
        const TensorMeta out =
            ctx.Input("Input").WithShape(ChannelsBack(shape, IsChannelsLast(ctx)));
        ctx.Choice("fuse_activation",
                   {"", "relu", "relu6", "leaky_relu", "swish", "sigmoid", "tanh", "gelu",
                    "gelu_erf", "gelu_tanh", "hard_swish", "hard_sigmoid"});
        ctx.ExpectSameType("Bias", "Input");
        ctx.ExpectNumel("Bias", shape[1]);
        ctx.ExpectSameType("ResidualData", "Input");
        ctx.ExpectShape("ResidualData", out.shape);
        ctx.Set("Output", out);
      });
}

void Forward(std::string_view type, int64_t rank, const char* format) {
  Convolution(type, "Cross-correlation with a Filter of [out, in / groups, ...].", rank, format)
      .Input("ResidualData", kFloats, kOptional)
      .Attr("fuse_residual_connection", false)
      .Attr("fuse_relu_before_depthwise_conv", false)
      .Decompose({"prim.conv"}, DecomposeConv);
}

void Transposed(std::string_view type, int64_t rank) {
  Convolution(type, "The transposed convolution, with a Filter of [in, out / groups, ...].", rank,
              "NCHW")
      .Attr("output_padding", Ints{})
      .Attr("output_size", Ints{})
      .Decompose({"prim.conv_transpose"}, DecomposeConv);
}

void InferDeformable(ShapeContext& ctx) {
  const Shape shape = ConvShape(ctx, 2);
  const int64_t groups = ctx.Int("deformable_groups");
  const int64_t channels = ctx.Input("Input").shape[1];
  OARLOCK_CHECK(groups >= 1 && (channels == kUnknown || channels % groups == 0),
                "deformable_groups must divide the ", channels, " channels, but got ", groups);
  const int64_t samples = MultiplySizes(groups, Numel(Spatial(ctx.Input("Filter").shape)));
  ctx.ExpectSameType("Offset", "Input");
  ctx.ExpectSameType("Mask", "Input");
  ctx.ExpectShape("Offset", WithSize(shape, 1, MultiplySizes(2, samples)));
  ctx.ExpectShape("Mask", WithSize(shape, 1, samples));
  ctx.Set("Output", ctx.Input("Input").WithShape(shape));
}

void DecomposeDeformable(Builder& b) {
  Window window = WindowOf(b);
  const int64_t groups = std::exchange(window.groups, b.Int("deformable_groups"));
  const TensorMeta& offset = b.Input("Offset");
  const Value mask = b.Has("Mask")
                         ? b.In("Mask")
                         : Full(b, WithSize(offset.shape, 1, offset.shape[1] / 2), offset.dtype, 1);
  const Value columns =
      window.Apply("prim.deformable_im2col", {b.In("Input"), b.In("Offset"), mask});
  const Shape& filter = b.Input("Filter").shape;
  const int64_t depth = Numel(filter, 1, 4);
  const Value product =
      Matmul(Reshape(b.In("Filter"), {1, groups, filter[0] / groups, depth}),
             Reshape(columns, {columns.shape()[0], groups, depth, columns.shape()[2]}));
  b.Set("Output", Reshape(product, b.Output("Output").shape));
}

void Deformable(std::string_view type, std::string_view doc, bool has_mask) {
  OpDeclaration op = WithWindow(type, doc, 2).Input("Offset", kFloats);
  if (has_mask) op.Input("Mask", kFloats);
  op.Input("Filter", kFloats)
      .Attr("deformable_groups", 1)
      .Attr("im2col_step", 64)
      .InferShape(InferDeformable)
      .Decompose({"prim.deformable_im2col"}, DecomposeDeformable);
}

// Their four paddings are top, left, bottom, right, unlike a convolution's.
Window PatchWindow(const OpContext& ctx, Shape image) {
  const Ints& paddings = ctx.IntList("paddings");
  OARLOCK_CHECK(IsKnown(paddings), "paddings must not be negative, but got ", paddings);
  OARLOCK_CHECK(IsKnown(ctx.IntList("kernel_sizes")), "kernel_sizes must be positive, but got ",
                ctx.IntList("kernel_sizes"));
  Window window{std::move(image), ctx.IntList("kernel_sizes"), ctx.IntList("strides"),
                ctx.IntList("dilations"),
                paddings.size() == 2 ? Concatenated(paddings, paddings) : paddings};
  window.Check();
  return window;
}

OpDeclaration Patches(std::string_view type, std::string_view doc) {
  OpDeclaration op = Op(type).Doc(doc).Input("X", kFloats).Output("Y");
  for (const char* name : {"kernel_sizes", "strides", "paddings", "dilations"})
    op.RequiredAttr(name, AttrType::kInts);
  return op;
}

void InferFold(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 3, 3);
  const Shape& image = ctx.IntList("output_sizes");
  OARLOCK_CHECK(image.size() == 2 && IsKnown(image), "output_sizes must be 2 sizes, but got ",
                image);
  const Window window = PatchWindow(ctx, image);
  const int64_t cells = Numel(window.kernel);
  const int64_t channels = x.shape[1] == kUnknown ? kUnknown : x.shape[1] / cells;
  ctx.ExpectShape("X", {x.shape[0], MultiplySizes(channels, cells), Numel(window.Positions())});
  ctx.Set("Y", x.WithShape(Concatenated({x.shape[0], channels}, image)));
}

}  // namespace

OARLOCK_REGISTER() {
  Forward("conv2d", 2, "NCHW");
  Forward("depthwise_conv2d", 2, "NCHW");
  Forward("conv3d", 3, "NCDHW");
  Transposed("conv2d_transpose", 2);
  Transposed("depthwise_conv2d_transpose", 2);
  Transposed("conv3d_transpose", 3);

  Deformable("deformable_conv",
             "conv2d that samples each kernel cell at its Offset, scaled by Mask.", true);
  Deformable("deformable_conv_v1", "conv2d that samples each kernel cell at its Offset.", false);

  Patches("unfold", "Each window of X as a column: [batch, channels * cells, positions].")
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.InputOfRank("X", 4, 4);
        const Window window = PatchWindow(ctx, Spatial(x.shape));
        ctx.Set("Y", x.WithShape({x.shape[0], MultiplySizes(x.shape[1], Numel(window.kernel)),
                                  Numel(window.Positions())}));
      })
      .Decompose({"prim.im2col"}, [](Builder& b) {
        b.Set("Y", PatchWindow(b, Spatial(b.Input("X").shape)).Apply("prim.im2col", {b.In("X")}));
      });

  Patches("fold", "Adds the columns of X into an image of output_sizes: the transpose of unfold.")
      .RequiredAttr("output_sizes", AttrType::kInts)
      .InferShape(InferFold)
      .Decompose({"prim.col2im"}, [](Builder& b) {
        b.Set("Y", PatchWindow(b, b.IntList("output_sizes")).Apply("prim.col2im", {b.In("X")}));
      });
}

}  // namespace oarlock
