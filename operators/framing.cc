// Signals as overlapping frames: [frames, length, ...] along axis 0, [..., length, frames] along
// -1.
#include "operators/declare.h"
#include "operators/moves.h"

namespace oarlock {
namespace {

bool IsLeading(const OpContext& ctx) {
  OARLOCK_CHECK(ctx.Int("axis") == 0 || ctx.Int("axis") == -1, "axis must be 0 or -1, but got ",
                ctx.Int("axis"));
  return ctx.Int("axis") == 0;
}

// The first of the two axes of frames in a tensor of this shape.
int64_t FrameAxis(const OpContext& ctx, const Shape& framed) {
  return IsLeading(ctx) ? 0 : std::ssize(framed) - 2;
}

// The time of each sample of each frame.
Value Times(const Builder& b, const Shape& framed) {
  const int64_t axis = FrameAxis(b, framed);
  const Value outer = Counting(b, framed[axis], 1);
  const Value inner = Counting(b, framed[axis + 1]);
  const Value hop = Integer(b, b.Int("hop_length"));
  return IsLeading(b) ? outer * hop + inner : outer + inner * hop;
}

void InferFrame(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 1, kMaxRank);
  const int64_t axis = IsLeading(ctx) ? 0 : x.rank() - 1;
  const int64_t size = x.shape[axis];
  const int64_t length = IntAtLeast(ctx, "frame_length", 1);
  const int64_t hop = IntAtLeast(ctx, "hop_length", 1);
  OARLOCK_CHECK(size == kUnknown || length <= size, "frame_length must be at most ", size,
                ", but got ", length);
  const int64_t frames = size == kUnknown ? kUnknown : (size - length) / hop + 1;
  ctx.Set("Out",
          {x.dtype, Spliced(x.shape, axis, 1,
                            IsLeading(ctx) ? Shape{frames, length} : Shape{length, frames})});
}

void InferOverlapAdd(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 2, kMaxRank);
  const int64_t axis = FrameAxis(ctx, x.shape);
  const int64_t frames = x.shape[IsLeading(ctx) ? 0 : axis + 1];
  const int64_t length = x.shape[IsLeading(ctx) ? 1 : axis];
  const int64_t last_start =
      MultiplySizes(frames > 0 ? frames - 1 : frames, IntAtLeast(ctx, "hop_length", 1));
  ctx.Set("Out",
          {x.dtype, Spliced(x.shape, axis, 2, {frames == 0 ? 0 : AddSizes(last_start, length)})});
}

OpDeclaration Framing(std::string_view type, std::string_view doc, DataTypes dtypes) {
  return Op(type)
      .Doc(doc)
      .Input("X", dtypes)
      .Output("Out")
      .RequiredAttr("hop_length", AttrType::kInt)
      .Attr("axis", -1);
}

}  // namespace

OARLOCK_REGISTER() {
  Framing("frame", "Frames of X, hop_length apart: [frames, length, ...] or [..., length, frames].",
          kAnyType)
      .RequiredAttr("frame_length", AttrType::kInt)
      .MovesData()
      .InferShape(InferFrame)
      .Decompose({"prim.gather"}, [](Builder& b) {
        const Shape& framed = b.Output("Out").shape;
        b.Set("Out", Gather(b.In("X"), Times(b, framed), FrameAxis(b, framed)));
      });

  Framing("overlap_add", "The sum of frames laid hop_length apart: the transpose of `frame`.",
          kNumbers)
      .InferShape(InferOverlapAdd)
      .Decompose({"prim.scatter_rows"}, [](Builder& b) {
        const Shape& framed = b.Input("X").shape;
        const int64_t axis = FrameAxis(b, framed);
        b.Set("Out", ScatterAdd(b.In("X"), Times(b, framed), axis, b.Output("Out").shape[axis]));
      });
}

}  // namespace oarlock
