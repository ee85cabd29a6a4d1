// Tensors made from a few numbers: ranges, patterns and encodings.
#include <algorithm>

#include "operators/declare.h"
#include "operators/functions.h"
#include "operators/moves.h"

namespace oarlock {
namespace {

void InferSpaced(ShapeContext& ctx) {
  for (const char* slot : {"Start", "Stop", "Base"}) ctx.ExpectNumel(slot, 1);
  const std::optional<int64_t> count = IntFrom(ctx, "Num", "");
  OARLOCK_CHECK(count.value_or(0) >= 0, "Num must not be negative, but got ", *count);
  ctx.Set("Out", {TypeAmong(ctx, kReals), {count.value_or(kUnknown)}});
}

void DecomposeSpaced(Builder& b) {
  const TensorMeta& out = b.Output("Out");
  const auto number = [&](const char* slot) {
    const Value given = Reshape(b.In(slot), {});
    return Cast(kIntegers.Has(out.dtype) ? Cast(given, DataType::kInt64) : given,
                DataType::kFloat64);
  };
  const Value start = number("Start");
  const Value stop = number("Stop");
  const auto last = static_cast<double>(std::max<int64_t>(out.numel() - 1, 1));
  const Value step = (stop - start) / last;
  const Value i = Cast(Counting(b, out.numel()), DataType::kFloat64);
  // The upper half counts from Stop, so that both ends are exact.
  const Value spaced =
      Where(Less(Scalar(i, last / 2), i), stop - step * (last - i), start + step * i);
  b.Set("Out",
        Cast(b.Has("Base") ? Call("prim.pow", {number("Base"), spaced}) : spaced, out.dtype));
}

OpDeclaration Spaced(std::string_view type, std::string_view doc) {
  return Op(type)
      .Doc(doc)
      .Input("Start", kReals, kNoGrad)
      .Input("Stop", kReals, kNoGrad)
      .Input("Num", kIntegers, kNoGrad)
      .Output("Out")
      .RequiredAttr("dtype", AttrType::kInt)
      .MovesData()
      .InferShape(InferSpaced)
      .Decompose({"prim.iota"}, DecomposeSpaced);
}

void InferEye(ShapeContext& ctx) {
  const int64_t rows = IntAtLeast(ctx, "num_rows", 0);
  const int64_t columns = IntAtLeast(ctx, "num_columns", -1);
  ctx.Set("Out", {ctx.Type("dtype"), {rows, columns == -1 ? rows : columns}});
}

// Row r of the triangle has r + offset + 1 elements, but no fewer than 0 or more than `columns`.
struct Triangle {
  explicit Triangle(const OpContext& ctx)
      : rows(IntAtLeast(ctx, "rows", 0)),
        columns(IntAtLeast(ctx, "cols", 0)),
        offset(std::clamp(ctx.Int("offset"), -rows, columns)) {
    OARLOCK_CHECK(std::max(rows, columns) <= INT32_MAX, "rows and cols must fit in int32, but got ",
                  rows, " and ", columns);
  }

  int64_t count() const {
    const int64_t first = std::max<int64_t>(-offset, 0);
    const int64_t full = std::clamp(columns - offset, first, rows);
    return (full - first) * (first + full + 2 * offset + 1) / 2 + (rows - full) * columns;
  }

  int64_t rows;
  int64_t columns;
  int64_t offset;
};

void DecomposeTrilIndices(Builder& b) {
  const Triangle triangle(b);
  const int64_t count = triangle.count();
  const Value lengths = Clamp(Counting(b, triangle.rows) + Integer(b, triangle.offset + 1), 0,
                              static_cast<double>(triangle.columns));
  const Value row = RepeatedPositions(b, lengths, count);
  const Value column = Counting(b, count) - Gather(Scan(lengths, "sum", 0) - lengths, row, 0);
  b.Set("out", Cast(Reshape(Concat({row, column}, 0), {2, count}), b.Type("dtype")));
}

void InferOneHot(ShapeContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  const std::optional<int64_t> depth = IntFrom(ctx, "depth_tensor", "depth");
  OARLOCK_CHECK(depth.value_or(1) > 0, "depth must be positive, but got ", *depth);
  Shape shape = x.shape;
  if (ctx.def().type == "one_hot") {
    OARLOCK_CHECK(x.rank() >= 2 && MayEqual(shape.back(), 1),
                  "input X must have rank 2 or more and end in an axis of size 1, but got ", x);
    shape.pop_back();
  }
  ctx.Set("Out", {ctx.Type("dtype"), Concatenated(shape, {depth.value_or(kUnknown)}), x.lod});
}

void OneHot(std::string_view type, std::string_view doc) {
  Op(type)
      .Doc(doc)
      .Input("X", kIntegers, kNoGrad)
      .Input("depth_tensor", kIntegers, kSizes)
      .Output("Out")
      .Attr("depth", -1)
      .Attr("dtype", DataType::kFloat32)
      .Attr("allow_out_of_range", false)
      .InferShape(InferOneHot)
      .Decompose({"prim.equal"}, [](Builder& b) {
        const TensorMeta& out = b.Output("Out");
        const int64_t depth = out.shape.back();
        const Value x = Reshape(b.In("X"), WithSize(out.shape, -1, 1));
        const Value index =
            b.Bool("allow_out_of_range") ? Cast(x, DataType::kInt64) : Checked(x, depth);
        b.Set("Out", Cast(Equal(index, Counting(b, depth)), out.dtype));
      });
}

int64_t ShardSize(const OpContext& ctx) {
  const int64_t shards = IntAtLeast(ctx, "nshards", 1);
  OARLOCK_CHECK(IntAtLeast(ctx, "shard_id", 0) < shards, "shard_id must be below nshards, ", shards,
                ", but got ", ctx.Int("shard_id"));
  return (IntAtLeast(ctx, "index_num", 1) - 1) / shards + 1;
}

void DecomposeShardIndex(Builder& b) {
  const Value index = Checked(b.In("X"), b.Int("index_num"));
  const Value size = Integer(b, ShardSize(b));
  const Value shard = index / size;
  b.Set("Out", Cast(Where(Equal(shard, Integer(b, b.Int("shard_id"))), index - shard * size,
                          Integer(b, b.Int("ignore_value"))),
                    b.Input("X").dtype));
}

}  // namespace

OARLOCK_REGISTER() {
  constexpr DataTypes kCountable{DataType::kFloat32, DataType::kFloat64, DataType::kInt32,
                                 DataType::kInt64};
  Op("range")
      .Doc("Start, Start + Step, and so on, up to End and without it.")
      .Input("Start", kCountable, kNoGrad)
      .Input("End", kCountable, kNoGrad)
      .Input("Step", kCountable, kNoGrad)
      .Output("Out")
      .DataDependentShape()
      .InferShape([](ShapeContext& ctx) {
        for (const char* slot : {"Start", "End", "Step"}) {
          ctx.ExpectNumel(slot, 1);
          ctx.ExpectSameType(slot, "Start");
        }
        ctx.Set("Out", {ctx.Input("Start").dtype, {kUnknown}});
      });

  Spaced("linspace", "Num evenly spaced numbers from Start to Stop, with both.");
  Spaced("logspace", "Base to the power of Num evenly spaced numbers from Start to Stop.")
      .Input("Base", kReals, kNoGrad);

  Op("eye")
      .Doc("The matrix with ones on its diagonal. A num_columns of -1 makes it square.")
      .Output("Out")
      .RequiredAttr("num_rows", AttrType::kInt)
      .Attr("num_columns", -1)
      .Attr("dtype", DataType::kFloat32)
      .InferShape(InferEye)
      .Decompose({"prim.equal"}, [](Builder& b) {
        const TensorMeta& out = b.Output("Out");
        b.Set("Out",
              Cast(Equal(Counting(b, out.shape[0], 1), Counting(b, out.shape[1])), out.dtype));
      });

  Op("fill")
      .Doc("The numbers in `value`, as a tensor of `shape`.")
      .Output("Out")
      .RequiredAttr("value", AttrType::kFloats)
      .RequiredAttr("shape", AttrType::kInts)
      .Attr("dtype", DataType::kFloat32)
      .InferShape([](ShapeContext& ctx) {
        const Shape& shape = ctx.IntList("shape");
        const auto count = std::ssize(ctx.FloatList("value"));
        OARLOCK_CHECK(IsKnown(shape) && Numel(shape) == count, "the shape ", shape,
                      " does not hold the ", count, " values that it got");
        ctx.Set("Out", {ctx.Type("dtype"), shape});
      })
      .Decompose({"prim.constant"}, [](Builder& b) {
        b.Set("Out", Constant(b, b.IntList("shape"), b.Type("dtype"), b.FloatList("value")));
      });

  Op("fill_any")
      .Doc("A tensor like X that is full of value_int if X holds integers, else of value_float.")
      .Input("X")
      .Output("Out")
      .Attr("value_float", 0.0)
      .Attr("value_int", 0)
      .MovesData()
      .InferShape(SameAs("X"))
      .Decompose({"prim.broadcast"}, [](Builder& b) {
        const Value x = b.In("X");
        const Value value = (kIntegers | kBools).Has(x.dtype())
                                ? Cast(Integer(b, b.Int("value_int")), x.dtype())
                                : Scalar(x, b.Float("value_float"));
        b.Set("Out", Broadcast(value, x.shape()));
      });

  Op("tril_indices")
      .Doc("The rows, and below them the columns, of the elements on and under a diagonal.")
      .Output("out")
      .Attr("rows", 0)
      .Attr("cols", 0)
      .Attr("offset", 0)
      .Attr("dtype", DataType::kInt64)
      .InferShape([](ShapeContext& ctx) {
        ctx.Set("out",
                {TypeAmong(ctx, {DataType::kInt32, DataType::kInt64}), {2, Triangle(ctx).count()}});
      })
      .Decompose({"prim.search_sorted"}, DecomposeTrilIndices);

  OneHot("one_hot", "Each index as `depth` zeros with a 1 among them, in place of X's last axis.");
  OneHot("one_hot_v2", "Each index as `depth` zeros with a 1 among them, along a new last axis.");

  Op("shard_index")
      .Doc("Each index's position in shard shard_id of index_num indices, or else ignore_value.")
      .Input("X", {DataType::kInt32, DataType::kInt64}, kNoGrad)
      .Output("Out")
      .RequiredAttr("index_num", AttrType::kInt)
      .RequiredAttr("nshards", AttrType::kInt)
      .RequiredAttr("shard_id", AttrType::kInt)
      .Attr("ignore_value", -1)
      .InferShape([](ShapeContext& ctx) {
        ShardSize(ctx);
        ctx.Set("Out", ctx.Input("X"));
      })
      .Decompose({"prim.div"}, DecomposeShardIndex);
}

}  // namespace oarlock
