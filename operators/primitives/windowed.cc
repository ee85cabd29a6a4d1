// Primitives over a sliding Window. All take channels at axis 1. The three convolutions are each
// other's gradients, as are im2col and col2im, so they can be differentiated any number of times.
#include "operators/declare.h"
#include "operators/window.h"

namespace oarlock {
namespace {

// Checks that the slot is [batch, channels, *spatial].
const Shape& Batched(const ShapeContext& ctx, std::string_view slot, const Shape& spatial) {
  ctx.ExpectShape(slot, Concatenated({kUnknown, kUnknown}, spatial));
  ctx.ExpectSameType(slot, "X");
  return ctx.Input(slot).shape;
}

int64_t PerGroup(int64_t channels, const Window& window) {
  if (channels == kUnknown) return kUnknown;
  OARLOCK_CHECK(channels % window.groups == 0, "cannot split ", channels, " channels into ",
                window.groups, " groups");
  return channels / window.groups;
}

void SetOut(ShapeContext& ctx, int64_t first, int64_t second, const Shape& rest) {
  ctx.Set("Out", {ctx.Input("X").dtype, Concatenated({first, second}, rest)});
}

void InferConv(ShapeContext& ctx) {
  const Window window = Window::Of(ctx);
  const Shape& x = Batched(ctx, "X", window.image);
  const Shape& filter = Batched(ctx, "Filter", window.kernel);
  ctx.ExpectShape("Filter", WithSize(filter, 1, PerGroup(x[1], window)));
  PerGroup(filter[0], window);
  ctx.ExpectSameType("Bias", "X");
  ctx.ExpectNumel("Bias", filter[0]);
  SetOut(ctx, x[0], filter[0], window.Positions());
}

void InferConvTranspose(ShapeContext& ctx) {
  const Window window = Window::Of(ctx);
  const Shape& x = Batched(ctx, "X", window.Positions());
  const Shape& filter = Batched(ctx, "Filter", window.kernel);
  ctx.ExpectShape("Filter", WithSize(filter, 0, x[1]));
  PerGroup(filter[0], window);
  SetOut(ctx, x[0], MultiplySizes(filter[1], window.groups), window.image);
}

void InferConvFilter(ShapeContext& ctx) {
  const Window window = Window::Of(ctx);
  const Shape& x = Batched(ctx, "X", window.image);
  const Shape& y = Batched(ctx, "Y", window.Positions());
  ctx.ExpectShape("Y", WithSize(y, 0, x[0]));
  PerGroup(y[1], window);
  SetOut(ctx, y[1], PerGroup(x[1], window), window.kernel);
}

void ConvGradient(Builder& b) {
  const Window window = Window::Of(b);
  const Value grad = b.Grad("Out");
  b.SetGrad("X", window.Apply("prim.conv_transpose", {grad, b.In("Filter")}));
  b.SetGrad("Filter", window.Apply("prim.conv_filter", {b.In("X"), grad}));
  if (const Value bias = b.In("Bias")) {
    b.SetGrad("Bias", Reshape(SumTo(grad, PerChannel(bias, grad).shape()), bias.shape()));
  }
}

void InferColumns(ShapeContext& ctx) {
  const Window window = Window::Of(ctx);
  const Shape& x = Batched(ctx, "X", window.image);
  SetOut(ctx, x[0], MultiplySizes(x[1], Numel(window.kernel)), {Numel(window.Positions())});
}

void InferCol2Im(ShapeContext& ctx) {
  const Window window = Window::Of(ctx);
  const Shape& x = Batched(ctx, "X", {Numel(window.Positions())});
  const int64_t cells = Numel(window.kernel);
  OARLOCK_CHECK(x[1] == kUnknown || x[1] % cells == 0, "axis 1 of X must be a multiple of ", cells,
                ", but got ", ctx.Input("X"));
  SetOut(ctx, x[0], x[1] == kUnknown ? kUnknown : x[1] / cells, window.image);
}

void InferDeformableColumns(ShapeContext& ctx) {
  const Window window = Window::Of(ctx);
  const Shape& x = ctx.InputOfRank("X", 4, 4).shape;
  InferColumns(ctx);
  PerGroup(x[1], window);
  const int64_t samples = MultiplySizes(window.groups, Numel(window.kernel));
  ctx.ExpectSameType("Offset", "X");
  ctx.ExpectSameType("Mask", "X");
  ctx.ExpectShape("Offset", Concatenated({x[0], MultiplySizes(2, samples)}, window.Positions()));
  ctx.ExpectShape("Mask", Concatenated({x[0], samples}, window.Positions()));
}

void InferPool(ShapeContext& ctx) {
  const Window window = Window::Of(ctx);
  const Shape& x = Batched(ctx, "X", window.image);
  const Shape& output = ctx.IntList("output");
  ctx.Choice("mode", {"max", "mean", "mean_with_pads"});
  OARLOCK_CHECK(
      IsKnown(output) && output.size() == window.image.size() && Numel(output) <= INT32_MAX,
      "output must be ", window.rank(), " sizes, but got ", output);
  OARLOCK_CHECK(window.dilations == Ints(window.rank(), 1), "dilations must be 1, but got ",
                window.dilations);
  SetOut(ctx, x[0], x[1], output);
}

OpDeclaration Windowed(std::string_view type, std::string_view doc) {
  return WindowPrimitive(type).Doc(doc).Input("X", kFloats).Output("Out");
}

OpDeclaration Pool(std::string_view type, std::string_view doc) {
  return Windowed(type, doc)
      .RequiredAttr("mode", AttrType::kString)
      .RequiredAttr("output", AttrType::kInts)
      .Attr("adaptive", false)
      .InferShape(InferPool);
}

}  // namespace

OARLOCK_REGISTER() {
  Windowed("prim.conv", "Cross-correlation with a Filter of [out, in / groups, ...], plus Bias.")
      .Input("Filter", kFloats)
      .Input("Bias", kFloats, kOptional)
      .InferShape(InferConv)
      .Gradient(ConvGradient);

  Windowed("prim.conv_transpose", "The image's gradient in prim.conv, given the result's as X.")
      .Input("Filter", kFloats)
      .InferShape(InferConvTranspose)
      .Gradient([](Builder& b) {
        const Window window = Window::Of(b);
        b.SetGrad("X", window.Apply("prim.conv", {b.Grad("Out"), b.In("Filter")}));
        b.SetGrad("Filter", window.Apply("prim.conv_filter", {b.Grad("Out"), b.In("X")}));
      });

  Windowed("prim.conv_filter", "The filter's gradient in prim.conv of X, given the result's as Y.")
      .Input("Y", kFloats)
      .InferShape(InferConvFilter)
      .Gradient([](Builder& b) {
        const Window window = Window::Of(b);
        b.SetGrad("X", window.Apply("prim.conv_transpose", {b.In("Y"), b.Grad("Out")}));
        b.SetGrad("Y", window.Apply("prim.conv", {b.In("X"), b.Grad("Out")}));
      });

  Windowed("prim.im2col",
           "Each position of the window as a column: [batch, channels * cells, positions].")
      .InferShape(InferColumns)
      .Gradient(
          [](Builder& b) { b.SetGrad("X", Window::Of(b).Apply("prim.col2im", {b.Grad("Out")})); });

  Windowed("prim.col2im", "Adds each column back where prim.im2col would read it.")
      .InferShape(InferCol2Im)
      .Gradient(
          [](Builder& b) { b.SetGrad("X", Window::Of(b).Apply("prim.im2col", {b.Grad("Out")})); });

  Windowed("prim.deformable_im2col",
           "prim.im2col, sampled bilinearly at Offset and scaled by Mask.")
      .Input("Offset", kFloats)
      .Input("Mask", kFloats)
      .InferShape(InferDeformableColumns)
      .GradientReads({"X", "Offset", "Mask"});

  Pool("prim.pool", "Pools `output` windows along each axis; adaptive ones tile the image evenly.")
      .GradientReads({"X", "Out"})
      .SecondGradient([](Builder& b) {
        const Value x = b.In("X");
        const Value tangent = b.Grad("X@GRAD");
        const bool is_max = b.String("mode") == "max";
        const Slots<Value> inputs =
            is_max ? Slots<Value>{{x}, {b.In("Out")}, {tangent}} : Slots<Value>{{tangent}};
        const OpDef& pool = GetOp(is_max ? "prim.pool_at_maxima" : "prim.pool");
        b.SetGrad("Out@GRAD", b.emitter().Apply(pool, b.call().attrs, inputs)[0][0]);
      });

  Pool("prim.pool_at_maxima",
       "The element of Values where each window of X first has the value in Maxima.")
      .Input("Maxima", kFloats)
      .Input("Values", kFloats)
      .InferShape([](ShapeContext& ctx) {
        InferPool(ctx);
        ctx.ExpectLike("Values", "X");
        ctx.ExpectSameType("Maxima", "X");
        ctx.ExpectShape("Maxima",
                        Concatenated(Dims(ctx.Input("X").shape, 0, 2), ctx.IntList("output")));
      });
}

}  // namespace oarlock
