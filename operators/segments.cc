// Ops that combine the rows of each sequence, segment or graph node.
#include <algorithm>

#include "framework/summary.h"
#include "operators/functions.h"
#include "operators/sequences.h"

namespace oarlock {
namespace {

// Written in order of size, the extreme comes last and stays.
void DecomposeExtremes(Builder& b) {
  const Value x = b.In("X");
  const bool largest = b.Bool("largest");
  const bool negates = !largest && kFloats.Has(x.dtype());  // So that NaN comes last here too.
  const Value order = ArgSort(negates ? -x : x, 0, x.shape()[0], !largest && !negates);
  b.Set("Out", PutAlong(Scalar(x, 0), TakeAlong(x, order, 0), Gather(b.In("Index"), order, 0), 0,
                        b.Int("height")));
}

void ShareAmongTies(Builder& b) {
  const Value index = b.In("Index");
  const Value hit = Equal(b.In("X"), Gather(b.In("Out"), index, 0));
  const Value ties = ScatterAdd(Cast(hit, b.Input("X").dtype), index, 0, b.Int("height"));
  b.SetGrad("X", Where(hit, Gather(b.Grad("Out") / OneIfZero(ties), index, 0), 0));
}

Value Extremes(Value x, Value index, int64_t height, bool largest) {
  return Call("prim.scatter_extremes", {x, index}, {{"height", height}, {"largest", largest}});
}

const std::string& PoolType(const OpContext& ctx, std::string_view attr) {
  return ctx.Choice(attr, {"SUM", "MEAN", "MAX", "MIN"});
}

// Sets Out, and `counts` to how many rows went into each of its rows.
void Pool(Builder& b, Value rows, Value targets, std::string_view attr, std::string_view counts) {
  const std::string& type = PoolType(b, attr);
  const int64_t height = b.Output("Out").shape[0];
  const Value index = FlatInts(targets);
  const Value count = ScatterAdd(Full(b, index.shape(), kInt64, 1), index, 0, height);
  b.Set(counts, Reshape(Cast(count, b.Output(counts).dtype), b.Output(counts).shape));
  if (type == "MAX" || type == "MIN")
    return b.Set("Out", Extremes(rows, index, height, type == "MAX"));
  if (type == "SUM") return b.Set("Out", ScatterAdd(rows, index, 0, height));
  const DataType wide = Widened(rows.dtype());
  const Value divisor = Leading(Cast(OneIfZero(count), wide), rows.rank());
  b.Set("Out", Cast(ScatterAdd(Cast(rows, wide), index, 0, height) / divisor, rows.dtype()));
}

// The last id; or else one that is out of order, after the one before it.
Ints LastOrMisplaced(const Tensor& tensor) {
  const Ints ids = Concatenated({0}, tensor.ToInts());
  const auto fall = std::ranges::is_sorted_until(ids);
  return fall != ids.end() ? Ints{fall[-1], fall[0]} : Ints{ids.back()};
}

void InferSegmentPool(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 1, kMaxRank);
  PoolType(ctx, "pooltype");
  ctx.ExpectNumel("SegmentIds", x.shape[0]);
  const Ints last = SummaryOfElements(ctx, "SegmentIds", LastOrMisplaced).value_or(Ints{kUnknown});
  OARLOCK_CHECK_AS(kIndex, last.size() == 1, "SegmentIds must rise from 0 or more, but ",
                   last.back(), " follows ", last.front());
  const int64_t height = x.shape[0] == 0 ? 0 : AddSizes(last.front(), 1);
  ctx.Set("Out", {x.dtype, WithSize(x.shape, 0, height)});
  ctx.Set("SummedIds", {x.dtype, {height, 1}});
}

void InferSendRecv(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 1, kMaxRank);
  PoolType(ctx, "pool_type");
  ColumnSize(ctx, "Dst_index");
  ctx.ExpectNumel("Dst_index", ColumnSize(ctx, "Src_index"));
  const int64_t height = ctx.Int("out_size") > 0 ? ctx.Int("out_size") : x.shape[0];
  ctx.Set("Out", {x.dtype, WithSize(x.shape, 0, height)});
  ctx.Set("Dst_count", {DataType::kInt32, {height}});
}

// For each row, the sum over its sequence.
Value SequenceSums(Value x, const Sequences& in) {
  return Gather(ScatterAdd(x, in.owner, 0, in.count), in.owner, 0);
}

void InferEmbeddingPool(ShapeContext& ctx) {
  const TensorMeta& table = ctx.InputOfRank("W", 2, 2);
  const TensorMeta& ids = ctx.Input("Ids");
  ctx.Choice("combiner", {"sum"});
  const int64_t count = SequenceCount(ctx, "Ids");
  ctx.Set("Out",
          {table.dtype, {count, MultiplySizes(Numel(ids.shape, 1, ids.rank()), table.shape[1])}});
}

void DecomposeEmbeddingPool(Builder& b) {
  const Sequences in = Sequences::Of(b, b.In("Ids"));
  const Value rows =
      Call("lookup_table_v2", {b.In("W"), b.In("Ids")}, {{"padding_idx", b.Int("padding_idx")}});
  b.Set("Out", Reshape(ScatterAdd(rows, in.owner, 0, in.count), b.Output("Out").shape));
}

void EmbeddingPoolGradient(Builder& b) {
  const Value ids = b.In("Ids");
  const Value rows = Gather(b.Grad("Out"), Sequences::Of(b, ids).owner, 0);
  b.SetGrad(
      "W", Call("lookup_table_v2_grad",
                {b.In("W"), ids, Reshape(rows, Concatenated(ids.shape(), {b.Input("W").shape[1]}))},
                {{"padding_idx", b.Int("padding_idx")}, {"is_sparse", b.Bool("is_sparse")}}));
}

}  // namespace

OARLOCK_REGISTER() {
  Op("prim.scatter_extremes")
      .Doc("Row i of `height` is the largest or smallest of X's rows whose Index is i, or zeros.")
      .Input("X", kReals)
      .Input("Index", {kInt64}, kNoGrad)
      .Output("Out")
      .RequiredAttr("height", AttrType::kInt)
      .Attr("largest", true)
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.InputOfRank("X", 1, kMaxRank);
        ctx.ExpectShape("Index", {x.shape[0]});
        ctx.Set("Out", {x.dtype, WithSize(x.shape, 0, IntAtLeast(ctx, "height", 0))});
      })
      .Decompose({"prim.arg_top_k", "prim.take_along_axis"}, DecomposeExtremes)
      .Gradient(ShareAmongTies);

  Op("segment_pool")
      .Doc("Row i pools the rows of X whose SegmentIds, which are sorted, are i. None gives zeros.")
      .Input("X", kReals)
      .Input("SegmentIds", kIntegers, kNoGrad)
      .Output("Out")
      .Output("SummedIds", kIntermediate | kNoGrad)
      .Attr("pooltype", "SUM")
      .InferShape(InferSegmentPool)
      .Decompose({"prim.scatter_rows"}, [](Builder& b) {
        Pool(b, b.In("X"), b.In("SegmentIds"), "pooltype", "SummedIds");
      });

  Op("graph_send_recv")
      .Doc("Row i pools X[Src_index] over the edges whose Dst_index is i. None gives zeros.")
      .Input("X", kReals)
      .Input("Src_index", kIntegers, kNoGrad)
      .Input("Dst_index", kIntegers, kNoGrad)
      .Output("Out")
      .Output("Dst_count", kIntermediate | kNoGrad)
      .Attr("pool_type", "SUM")
      .Attr("out_size", 0)
      .InferShape(InferSendRecv)
      .Decompose({"prim.scatter_rows"}, [](Builder& b) {
        Pool(b, Gather(b.In("X"), Flat(b.In("Src_index")), 0), b.In("Dst_index"), "pool_type",
             "Dst_count");
      });

  Op("sequence_softmax")
      .Doc("The softmax over each sequence of a column.")
      .Input("X", kFloats)
      .Output("Out")
      .InferShape([](ShapeContext& ctx) {
        SequenceCount(ctx, "X");
        ColumnSize(ctx, "X");
        ctx.Set("Out", ctx.Input("X"));
      })
      .Decompose({"exp", "prim.lod_offsets"},
                 [](Builder& b) {
                   const Value x = b.In("X");
                   const Sequences in = Sequences::Of(b, x);
                   const Value powers =
                       Exp(x - Gather(Extremes(x, in.owner, in.count, true), in.owner, 0));
                   b.Set("Out", powers / SequenceSums(powers, in));
                 })
      .Gradient([](Builder& b) {
        const Value out = b.In("Out");
        b.SetGrad("X", out * (b.Grad("Out") -
                              SequenceSums(out * b.Grad("Out"), Sequences::Of(b, b.In("X")))));
      });

  Op("sequence_scatter")
      .Doc("X with sequence i of Updates added to row i, at the columns in sequence i of Ids.")
      .Input("X", kReals)
      .Input("Ids", kIntegers, kNoGrad)
      .Input("Updates", kReals)
      .Output("Out")
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectShape("X", {SequenceCount(ctx, "Ids"), kUnknown});
        ctx.ExpectSameType("Updates", "X");
        ctx.ExpectNumel("Updates", ColumnSize(ctx, "Ids"));
        ctx.Set("Out", ctx.Input("X"));
      })
      .Decompose({"prim.scatter_rows", "prim.lod_offsets"}, [](Builder& b) {
        const Value x = b.In("X");
        const int64_t width = x.shape()[1];
        const Value at = Sequences::Of(b, b.In("Ids")).owner * Integer(b, width) +
                         Checked(Flat(b.In("Ids")), width);
        b.Set("Out",
              x + Reshape(ScatterAdd(Flat(b.In("Updates")), at, 0, x.meta().numel()), x.shape()));
      });

  Op("fused_embedding_seq_pool")
      .Doc("The rows of W at Ids, summed over each sequence. Those at padding_idx are zero.")
      .Input("W", kFloats)
      .Input("Ids", kIntegers, kNoGrad)
      .Output("Out")
      .Attr("combiner", "sum")
      .Attr("padding_idx", -1)
      .Attr("grad_inplace", false)
      .Attr("is_sparse", false)
      .InferShape(InferEmbeddingPool)
      .Decompose({"prim.gather", "prim.lod_offsets"}, DecomposeEmbeddingPool)
      .GradientInferShape([](ShapeContext& ctx) {
        if (ctx.Bool("is_sparse")) SetSparseGradient(ctx, "W", ctx.Input("Ids").numel());
      })
      .Gradient(EmbeddingPoolGradient);
}

}  // namespace oarlock
