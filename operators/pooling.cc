#include "operators/pooling.h"

#include "operators/declare.h"

namespace oarlock {
namespace {

// Paddle's division rounds towards 0, so a window that is too large by less than its stride has one
// position. Saved models rely on that for small inputs.
void AllowOverhang(Window& window) {
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t room = window.image[axis] + window.pad_before(axis) + window.pad_after(axis);
    const int64_t excess = window.kernel[axis] - room;
    if (window.image[axis] > 0 && 0 < excess && excess < window.strides[axis])
      window.pads[window.rank() + axis] += excess;
  }
}

void Pool(std::string_view type, int64_t rank, const char* format) {
  Op(type)
      .Doc("The maximum or the average of each window. If adaptive, ksize is the output's size.")
      .Input("X", kFloats)
      .Output("Out")
      .RequiredAttr("pooling_type", AttrType::kString)
      .RequiredAttr("ksize", AttrType::kInts)
      .Attr("global_pooling", false)
      .Attr("strides", Ints(rank, 1))
      .Attr("paddings", Ints(rank, 0))
      .Attr("exclusive", true)
      .Attr("adaptive", false)
      .Attr("ceil_mode", false)
      .Attr("data_format", format)
      .Attr("padding_algorithm", "EXPLICIT")
      .InferShape([rank](ShapeContext& ctx) {
        const TensorMeta& x = ctx.InputOfRank("X", rank + 2, rank + 2);
        ctx.Choice("pooling_type", {"max", "avg"});
        const Pooling pool(ctx, x.shape);
        ctx.Set("Out", x.WithShape(ChannelsBack(Concatenated(Dims(pool.input, 0, 2), pool.output),
                                                pool.channels_last)));
      })
      .Decompose({"prim.pool"}, [](Builder& b) {
        const Pooling pool(b, b.Input("X").shape);
        const char* mean = b.Bool("exclusive") ? "mean" : "mean_with_pads";
        const Value pooled =
            pool.window.Apply("prim.pool", {ChannelsFirst(b.In("X"), pool.channels_last)},
                              {{"mode", b.String("pooling_type") == "max" ? "max" : mean},
                               {"output", pool.output},
                               {"adaptive", pool.adaptive}});
        b.Set("Out", ChannelsBack(pooled, pool.channels_last));
      });
}

}  // namespace

Pooling::Pooling(const OpContext& ctx, const Shape& shape)
    : channels_last(ChannelsAreLast(ctx, "data_format")),
      input(ChannelsFirst(shape, channels_last)) {
  const Shape image = Dims(input, 2, std::ssize(input));
  const Ints ones(image.size(), 1);
  const bool global = ctx.Bool("global_pooling");
  output = global ? ones : ctx.IntList("ksize");
  OARLOCK_CHECK(output.size() == image.size() && IsKnown(output) && Numel(output) > 0,
                "ksize must be ", image.size(), " positive numbers, but got ", output);
  if (global || (ctx.HasAttr("adaptive") && ctx.Bool("adaptive"))) {
    OARLOCK_CHECK(Numel(image) != 0, "input X must not have an empty image, but got ",
                  ctx.Input("X"));
    // The whole image is an ordinary window, which more places have a kernel for.
    adaptive = output != ones;
    window = {image, adaptive ? ones : image, ones, ones, Ints(2 * image.size(), 0)};
  } else {
    window = Window::FromPaddle(ctx, image, output);
    if (!ctx.Bool("ceil_mode")) AllowOverhang(window);
    output = window.Positions(ctx.Bool("ceil_mode"));
  }
}

OARLOCK_REGISTER() {
  Pool("pool2d", 2, "NCHW");
  Pool("pool3d", 3, "NCDHW");
}

}  // namespace oarlock
