// Ops that move the elements of images among their channels, pixels and frames.
#include "operators/declare.h"
#include "operators/moves.h"

namespace oarlock {
namespace {

bool IsChannelsLast(const OpContext& ctx) {
  return ctx.HasAttr("data_format") && ChannelsAreLast(ctx, "data_format");
}

int64_t Divided(int64_t size, int64_t divisor, std::string_view what) {
  OARLOCK_CHECK(size == kUnknown || size % divisor == 0, "the ", what,
                " of X must be a multiple of ", divisor, ", but got ", size);
  return size == kUnknown ? kUnknown : size / divisor;
}

// [batch, channels, height, width] is seen as `split`, transposed by `order`, and seen as `result`.
struct Shuffle {
  Shape split;
  Ints order;
  Shape result;
};
using ShuffleRule = Shuffle (*)(const Shape& x, int64_t factor);

Shuffle ChannelsToPixels(const Shape& x, int64_t r) {
  const int64_t channels = Divided(x[1], MultiplySizes(r, r), "channels");
  return {{x[0], channels, r, r, x[2], x[3]},
          {0, 1, 4, 2, 5, 3},
          {x[0], channels, MultiplySizes(x[2], r), MultiplySizes(x[3], r)}};
}

Shuffle PixelsToChannels(const Shape& x, int64_t r) {
  const int64_t height = Divided(x[2], r, "height");
  const int64_t width = Divided(x[3], r, "width");
  return {{x[0], x[1], height, r, width, r},
          {0, 1, 3, 5, 2, 4},
          {x[0], MultiplySizes(x[1], MultiplySizes(r, r)), height, width}};
}

Shuffle Interleaved(const Shape& x, int64_t groups) {
  return {{x[0], groups, Divided(x[1], groups, "channels"), x[2], x[3]}, {0, 2, 1, 3, 4}, x};
}

// Darknet's reorg moves channels into pixels, and then gives the result the opposite shape.
Shuffle Reorganized(const Shape& x, int64_t r) {
  return {{x[0], r, r, ChannelsToPixels(x, r).result[1], x[2], x[3]},
          {0, 3, 4, 1, 5, 2},
          PixelsToChannels(x, r).result};
}

OpDeclaration Shuffler(std::string_view type, std::string_view doc, const char* factor,
                       ShuffleRule rule) {
  return Op(type)
      .Doc(doc)
      .Input("X")
      .Output("Out")
      .MovesData()
      .InferShape([=](ShapeContext& ctx) {
        const TensorMeta& x = ctx.InputOfRank("X", 4, 4);
        const bool last = IsChannelsLast(ctx);
        const Shuffle shuffle = rule(ChannelsFirst(x.shape, last), IntAtLeast(ctx, factor, 1));
        ctx.Set("Out", x.WithShape(ChannelsBack(shuffle.result, last)));
      })
      .Decompose({"prim.transpose"}, [=](Builder& b) {
        const Value x = ChannelsFirst(b.In("X"), IsChannelsLast(b));
        const Shuffle shuffle = rule(x.shape(), b.Int(factor));
        const Value moved = Transpose(Reshape(x, shuffle.split), shuffle.order);
        b.Set("Out", ChannelsBack(Reshape(moved, shuffle.result), IsChannelsLast(b)));
      });
}

void InferTemporalShift(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 4, 4);
  const double ratio = ctx.Float("shift_ratio");
  OARLOCK_CHECK(0 <= ratio && ratio <= 0.5, "shift_ratio must be in [0, 0.5], but got ", ratio);
  IsChannelsLast(ctx);
  Divided(x.shape[0], IntAtLeast(ctx, "seg_num", 1), "batch");
  ctx.Set("Out", x);
}

void DecomposeTemporalShift(Builder& b) {
  const Shape& shape = b.Input("X").shape;
  const int64_t frames = b.Int("seg_num");
  const Value clips = Reshape(b.In("X"), Spliced(shape, 0, 1, {shape[0] / frames, frames}));
  const int64_t axis = IsChannelsLast(b) ? 4 : 2;
  const int64_t channels = clips.shape()[axis];
  // In float32, which is all that a saved model keeps of the ratio.
  const float share = static_cast<float>(channels) * static_cast<float>(b.Float("shift_ratio"));
  const auto late = static_cast<int64_t>(share);
  const auto moved = static_cast<int64_t>(2 * share);
  const Values parts = Split(clips, axis, {late, moved - late, channels - moved});
  b.Set("Out", Reshape(Concat({Shifted(parts[0], 1, 1), Shifted(parts[1], 1, -1), parts[2]}, axis),
                       shape));
}

}  // namespace

OARLOCK_REGISTER() {
  Shuffler("pixel_shuffle", "Spreads each run of r * r channels over a square of r by r pixels.",
           "upscale_factor", ChannelsToPixels)
      .Attr("upscale_factor", 1)
      .Attr("data_format", "NCHW");
  Shuffler("pixel_unshuffle", "The inverse of pixel_shuffle.", "downscale_factor", PixelsToChannels)
      .Attr("downscale_factor", 1)
      .Attr("data_format", "NCHW");
  Shuffler("channel_shuffle", "Takes a channel from each group in turn.", "groups", Interleaved)
      .RequiredAttr("groups", AttrType::kInt)
      .Attr("data_format", "NCHW");
  Shuffler("shuffle_channel", "Takes a channel from each group in turn.", "group", Interleaved)
      .Attr("group", 1);
  Shuffler("space_to_depth", "Darknet's reorg: the shape of pixel_unshuffle, in another order.",
           "blocksize", Reorganized)
      .Attr("blocksize", 2);

  Op("temporal_shift")
      .Doc(
          "In clips of seg_num frames, takes a shift_ratio of the channels from the frame before, "
          "and as many from the frame after.")
      .Input("X")
      .Output("Out")
      .RequiredAttr("seg_num", AttrType::kInt)
      .Attr("shift_ratio", 0.25)
      .Attr("data_format", "NCHW")
      .MovesData()
      .InferShape(InferTemporalShift)
      .Decompose({"prim.pad"}, DecomposeTemporalShift);
}

}  // namespace oarlock
