// Ops that move elements at random, and carry their seed as a tensor.
#include "operators/sequences.h"

namespace oarlock {
namespace {

// Of Knuth's 64-bit linear congruential generator.
constexpr int64_t kMultiplier = 6364136223846793005;
constexpr int64_t kIncrement = 1442695040888963407;

// Returns uniform numbers from the seed, and sets the seed for the next run.
Value Draw(Builder& b, const Shape& shape) {
  const Value seed =
      b.Has("Seed") ? FlatInts(b.In("Seed")) : Flat(Integer(b, b.Int("startup_seed")));
  b.Set("SeedOut", seed * Integer(b, kMultiplier) + Integer(b, kIncrement));
  return Call("prim.random", {seed},
              {{"distribution", "uniform"}, {"shape", shape}, {"dtype", DataType::kFloat64}});
}

void InferSeeded(ShapeContext& ctx, const TensorMeta& out) {
  ctx.ExpectNumel("Seed", 1);
  ctx.Set("Out", out);
  ctx.Set("SeedOut", {kInt64, {1}});
}

Value Rows(Value x) { return Reshape(x, {Numel(x.shape(), 0, x.rank() - 1), x.shape().back()}); }

void DecomposeShuffle(Builder& b) {
  const Value rows = Rows(b.In("X"));
  const int64_t count = rows.shape()[0];
  const Value sources = ArgSort(Draw(b, {count}), 0, count, false);
  b.Set("Out", Reshape(Gather(rows, sources, 0), b.Input("X").shape));
  b.Set("ShuffleIdx", ArgSort(sources, 0, count, false));
}

void InferCrop(ShapeContext& ctx) {
  const Ints& sizes = ctx.IntList("shape");
  const TensorMeta& x = ctx.InputOfRank("X", std::ssize(sizes), kMaxRank);
  const int64_t first = x.rank() - std::ssize(sizes);
  for (int64_t axis = first; axis < x.rank(); ++axis) {
    const int64_t size = sizes[axis - first];
    OARLOCK_CHECK(size >= 0 && (x.shape[axis] == kUnknown || size <= x.shape[axis]),
                  "shape must fit the last axes of X, which is ", x, ", but got ", sizes);
  }
  InferSeeded(ctx, Rearranged(x, Concatenated(Dims(x.shape, 0, first), sizes), first > 0));
}

void DecomposeCrop(Builder& b) {
  const Ints& sizes = b.IntList("shape");
  Value x = b.In("X");
  const int64_t first = x.rank() - std::ssize(sizes);
  const Values draws =
      Unstacked(Draw(b, Concatenated({std::ssize(sizes)}, Dims(x.shape(), 0, first))));
  for (int64_t axis = first; axis < x.rank(); ++axis) {
    const int64_t size = sizes[axis - first];
    const Value start =
        Cast(draws[axis - first] * static_cast<double>(x.shape()[axis] - size + 1), kInt64);
    const Value index = Leading(start, x.rank()) + Counting(b, size, x.rank() - 1 - axis);
    x = TakeAlong(x, Broadcast(index, WithSize(x.shape(), axis, size)), axis);
  }
  b.Set("Out", x);
}

OpDeclaration Seeded(std::string_view type, std::string_view doc) {
  return Op(type)
      .Doc(doc)
      .Input("X")
      .Input("Seed", kIntegers, kSizes)
      .Output("Out")
      .Attr("startup_seed", 0)
      .MovesData();
}

}  // namespace

OARLOCK_REGISTER() {
  Seeded("shuffle_batch",
         "The vectors along X's last axis in a random order: vector i goes to ShuffleIdx[i].")
      .Output("ShuffleIdx", kNoGrad)
      .Output("SeedOut", kNoGrad)
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.InputOfRank("X", 1, kMaxRank);
        InferSeeded(ctx, x);
        ctx.Set("ShuffleIdx", {kInt64, {Numel(x.shape, 0, x.rank() - 1)}});
      })
      .Decompose({"prim.gather", "prim.random"}, DecomposeShuffle);

  Seeded("random_crop", "A random box of `shape` from the last axes of X, for each of the others.")
      .Output("SeedOut", kIntermediate | kNoGrad)
      .RequiredAttr("shape", AttrType::kInts)
      .InferShape(InferCrop)
      .Decompose({"prim.take_along_axis", "prim.random"}, DecomposeCrop);

  Op("seed")
      .Doc("`seed`, or if that is 0 a new one on each run.")
      .Output("Out")
      .Attr("seed", 0)
      .Attr("deterministic", false)
      .Attr("rng_name", "")
      .Attr("force_cpu", false)
      .Random()
      .InferShape([](ShapeContext& ctx) { ctx.Set("Out", {DataType::kInt32, {1}}); })
      .Decompose({"prim.random"}, [](Builder& b) {
        const Value seed = b.Int("seed") != 0 ? Flat(Integer(b, b.Int("seed")))
                                              : CallAll(b.emitter(), "prim.random", {},
                                                        {{"distribution", "uniform"},
                                                         {"shape", Shape{1}},
                                                         {"dtype", DataType::kFloat64},
                                                         {"a", 1.0},
                                                         {"b", double{INT32_MAX}}})[0];
        b.Set("Out", Cast(seed, DataType::kInt32));
      });
}

}  // namespace oarlock
