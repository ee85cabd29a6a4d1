// Ops on sequences, whose offsets come as the LoD of their input.
#include "operators/declare.h"

namespace oarlock {
namespace {

void InferSequencePool(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 1, kMaxRank);
  ctx.Choice("pooltype", {"AVERAGE", "SUM", "SQRT", "MAX", "FIRST", "LAST"});
  // A program may leave the LoD undeclared, and still be fed one.
  OARLOCK_CHECK(!x.lod.empty() || !IsKnown(x.shape), "input X must have a LoD, but got ", x,
                " without one");
  TensorMeta out =
      x.WithShape(WithSize(x.shape, 0, x.lod.empty() ? kUnknown : x.lod.sequences.back()));
  if (!out.lod.empty()) out.lod.sequences.pop_back();
  ctx.Set("Out", out);
  ctx.Set("MaxIndex", {DataType::kInt32, out.shape});
}

void InferPositionEncoding(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 2, 3);
  OARLOCK_CHECK(x.rank() == 3 || !x.lod.empty() || !IsKnown(x.shape),
                "input X must be [batch, time, width], or [steps, width] with a LoD, but got ", x);
  OARLOCK_CHECK(x.shape.back() == kUnknown || x.shape.back() % 2 == 0,
                "the width of X must be even, but got ", x);
  ctx.Set("Out", x);
}

}  // namespace

OARLOCK_REGISTER() {
  Op("sequence_pool")
      .Doc("One row for each innermost sequence. An empty one gives pad_value.")
      .Input("X", kFloats)
      .Output("Out")
      .Output("MaxIndex", kIntermediate | kNoGrad)
      .Attr("pooltype", "AVERAGE")
      .Attr("pad_value", 0.0)
      .InferShape(InferSequencePool)
      .GradientReads({"X"});

  Op("prim.position_encoding")
      .Doc(
          "For each step of X, the sines and then the cosines of its position at falling "
          "frequencies.")
      .Input("X", kFloats, kNoGrad)
      .Output("Out")
      .InferShape(InferPositionEncoding);

  Op("add_position_encoding")
      .Doc("alpha * X + beta * the sinusoidal encoding of each step's position.")
      .Input("X", kFloats)
      .Output("Out")
      .Attr("alpha", 1.0)
      .Attr("beta", 1.0)
      .InferShape(InferPositionEncoding)
      .Decompose({"prim.position_encoding"}, [](Builder& b) {
        const Value x = b.In("X");
        b.Set("Out", x * b.Float("alpha") + Call("prim.position_encoding", {x}) * b.Float("beta"));
      });
}

}  // namespace oarlock
