// Ops that cut, join, repeat and pad sequences.
#include <algorithm>
#include <numeric>

#include "framework/summary.h"
#include "operators/sequences.h"

namespace oarlock {
namespace {

int64_t SumOf(const std::optional<Ints>& sizes) {
  return sizes ? std::accumulate(sizes->begin(), sizes->end(), int64_t{0}, AddSizes) : kUnknown;
}

void SetRows(ShapeContext& ctx, int64_t rows, const LoDMeta& lod) {
  ctx.Set("Out", {ctx.Input("X").dtype, WithSize(ctx.Input("X").shape, 0, rows), lod});
}

// Sets Out to the sequences that begin at these rows of x.
void SetRanges(Builder& b, Value x, Value starts, Value lengths, Value outer = {}) {
  const Sequences out = Sequences::OfLengths(b, lengths, b.Output("Out").shape[0]);
  const Value rows = Gather(x, Gather(starts, out.owner, 0) + out.position, 0);
  b.Set("Out", WithOffsets(rows, out.offsets, outer));
}

void InferReset(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 1, kMaxRank);
  if (ctx.Has("Y") && !ctx.Input("Y").lod.empty())
    return SetRows(ctx, x.shape[0], ResizedLoD(ctx, "Y"));
  if (ctx.Has("Y")) {
    const TensorMeta& y = ctx.Input("Y");
    OARLOCK_CHECK(!IsKnown(y.shape) || (kIntegers.Has(y.dtype) && y.numel() > 0),
                  "input Y must have a LoD or hold integer offsets, but got ", y);
  } else {
    CheckLoD({ctx.IntList("target_lod")});
  }
  const int64_t size =
      ctx.Has("Y") ? ctx.Input("Y").numel() : std::ssize(ctx.IntList("target_lod"));
  const Ints outer = ctx.Bool("append") ? x.lod.sequences : Ints{};
  SetRows(ctx, x.shape[0], {Concatenated(outer, {std::max(size - 1, kUnknown)})});
}

void DecomposeReset(Builder& b) {
  const Value x = b.In("X");
  const Value y = b.In("Y");
  if (y && !y.meta().lod.empty()) return b.Set("Out", WithOffsets(x, LoDOffsets(y), y));
  Values inputs{x};
  for (int64_t level = 0; b.Bool("append") && level < std::ssize(x.meta().lod.sequences); ++level)
    inputs.push_back(LoDOffsets(x, level));
  const Ints& target = b.IntList("target_lod");
  inputs.push_back(y ? FlatInts(y) : Constant(b, {std::ssize(target)}, kInt64, target));
  b.Set("Out", CallAll(b.emitter(), "prim.with_lod", inputs)[0]);
}

void InferConcat(ShapeContext& ctx) {
  ctx.ExpectSameType("X", "X");
  const int64_t count = SequenceCount(ctx, "X");
  int64_t rows = 0;
  for (size_t i = 0; i < ctx.Count("X"); ++i) {
    const TensorMeta& part = ctx.Input("X", i);
    OARLOCK_CHECK(MayEqual(part.shape, WithSize(ctx.Input("X").shape, 0, kUnknown)),
                  "the inputs X may differ only in rows, but got ", ctx.Input("X"), " and ", part);
    OARLOCK_CHECK(
        part.lod.empty() ? !IsKnown(part.shape) : MayEqual(part.lod.sequences.back(), count),
        "each input X must have ", count, " sequences, but input ", i, " has ",
        part.lod.empty() ? 0 : part.lod.sequences.back());
    rows = AddSizes(rows, part.shape[0]);
  }
  SetRows(ctx, rows, ResizedLoD(ctx, "X"));
}

void DecomposeConcat(Builder& b) {
  Values owners;
  Value offsets;
  for (const Value& part : b.Ins("X")) {
    const Sequences own = Sequences::Of(b, part);
    owners.push_back(own.owner);
    offsets = offsets ? offsets + own.offsets : own.offsets;
  }
  const Value order = ArgSort(Concat(owners, 0), 0, b.Output("Out").shape[0], false);
  b.Set("Out", WithOffsets(Gather(Concat(b.Ins("X"), 0), order, 0), offsets, b.In("X")));
}

void InferExpand(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 1, kMaxRank);
  const TensorMeta& y = ctx.Input("Y");
  SequenceCount(ctx, "Y");
  OARLOCK_CHECK(x.lod.sequences.size() <= 1, "input X may have one level of LoD, but has ",
                x.lod.sequences.size());
  if (y.lod.empty()) return SetRows(ctx, kUnknown, {Ints(x.lod.sequences.size(), kUnknown)});
  const int64_t level =
      NormalizeAxis(ctx.Int("ref_level"), std::ssize(y.lod.sequences), "ref_level");
  const int64_t items = x.lod.empty() ? x.shape[0] : x.lod.sequences[0];
  OARLOCK_CHECK(MayEqual(y.lod.sequences[level], items), "level ", level, " of Y must have ", items,
                " sequences, one for each ", x.lod.empty() ? "row" : "sequence", " of X, but has ",
                y.lod.sequences[level]);
  const int64_t copies = Concatenated(y.lod.sequences, {y.shape[0]})[level + 1];
  if (x.lod.empty()) return SetRows(ctx, copies, {});
  std::optional<Ints> rows = Lengths(ctx, "X");
  if (const std::optional<Ints> repeats = Lengths(ctx, "Y", level))
    std::ranges::transform(*rows, *repeats, rows->begin(), MultiplySizes);
  SetRows(ctx, SumOf(rows), {{copies}});
}

void DecomposeExpand(Builder& b) {
  const Value x = b.In("X");
  const TensorMeta& out = b.Output("Out");
  const int64_t copies = out.lod.empty() ? out.shape[0] : out.lod.sequences[0];
  const Value source =
      Sequences::OfOffsets(b, LoDOffsets(b.In("Y"), b.Int("ref_level")), copies).owner;
  if (out.lod.empty()) return b.Set("Out", Gather(x, source, 0));
  const Sequences in = Sequences::Of(b, x);
  SetRanges(b, x, Gather(in.starts, source, 0), Gather(in.lengths, source, 0));
}

void InferMask(ShapeContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  std::optional<int64_t> size = IntFrom(ctx, "MaxLenTensor", "maxlen");
  if (size && *size < 0) {
    OARLOCK_CHECK_AS(kType, kIntegers.Has(x.dtype), "without maxlen X must be integers, but got ",
                     x);
    const std::optional<Ints> most = SummaryOfElements(ctx, "X", [](const Tensor& lengths) {
      return Ints{std::ranges::max(Concatenated(lengths.ToInts(), {0}))};
    });
    size = most ? most->front() : kUnknown;
  }
  ctx.Set("Y", {ctx.Type("out_dtype"), Concatenated(x.shape, {size.value_or(kUnknown)})});
}

void DecomposeMask(Builder& b) {
  const Value x = b.In("X");
  const DataType common = kFloats.Has(x.dtype()) ? DataType::kFloat64 : kInt64;
  const Value steps = Cast(Counting(b, b.Output("Y").shape.back()), common);
  b.Set("Y", Cast(Less(steps, Leading(Cast(x, common), x.rank() + 1)), b.Type("out_dtype")));
}

void InferPad(ShapeContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  const int64_t count = SequenceCount(ctx, "X");
  if (!MayEqual(ctx.Input("PadValue").numel(), 1))
    ctx.ExpectShape("PadValue", Dims(x.shape, 1, x.rank()));
  const int64_t asked = IntAtLeast(ctx, "padded_length", -1);
  const int64_t longest = LongestSequence(ctx, "X");
  OARLOCK_CHECK(asked == -1 || longest <= asked,
                "padded_length must hold the longest sequence, of ", longest, " rows, but got ",
                asked);
  ctx.Set("Out", {x.dtype, Spliced(x.shape, 0, 1, {count, std::max(asked, longest)})});
  ctx.Set("Length", {kInt64, {count}});
}

void DecomposePad(Builder& b) {
  const Sequences in = Sequences::Of(b, b.In("X"));
  const Value time = Counting(b, b.Output("Out").shape[1]);
  const Value filler = Cast(b.In("PadValue"), b.Input("X").dtype);
  b.Set("Out", GatherOr(b.In("X"), Leading(in.starts, 2) + time, Less(time, Leading(in.lengths, 2)),
                        filler.meta().numel() == 1 ? Reshape(filler, {}) : filler));
  b.Set("Length", in.lengths);
}

void InferUnpad(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 2, kMaxRank);
  ctx.ExpectNumel("Length", x.shape[0]);
  const std::optional<Ints> lengths = ctx.IntContents("Length");
  for (const int64_t length : lengths.value_or(Ints{})) {
    OARLOCK_CHECK(0 <= length && length <= x.shape[1], "each Length must be from 0 to ", x.shape[1],
                  ", but got ", length);
  }
  const Shape row = x.rank() == 2 ? Shape{1} : Dims(x.shape, 2, x.rank());
  ctx.Set("Out", {x.dtype, Concatenated({SumOf(lengths)}, row), {{x.shape[0]}}});
}

void DecomposeUnpad(Builder& b) {
  const Shape shape = b.Input("X").shape;
  SetRanges(b, Reshape(b.In("X"), WithSize(b.Output("Out").shape, 0, shape[0] * shape[1])),
            Counting(b, shape[0]) * Integer(b, shape[1]), FlatInts(b.In("Length")));
}

void InferReshape(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 2, 2);
  const int64_t width = IntAtLeast(ctx, "new_dim", 1);
  const LoDMeta lod = ResizedLoD(ctx, "X");
  const int64_t unit = CommonDivisorOfLengths(ctx, "X").value_or(0);
  OARLOCK_CHECK(unit % (width / std::gcd(x.shape[1], width)) == 0,
                "each sequence must fill rows of ", width, ", but X is ", x,
                " and its lengths have only the divisor ", unit, " in common");
  ctx.Set("Out", {x.dtype, {x.numel() == kUnknown ? kUnknown : x.numel() / width, width}, lod});
}

void InferSlice(ShapeContext& ctx) {
  for (const char* slot : {"Offset", "Length"}) ctx.ExpectNumel(slot, SequenceCount(ctx, "X"));
  const std::optional<Ints> starts = ctx.IntContents("Offset");
  const std::optional<Ints> sizes = ctx.IntContents("Length");
  const Ints lengths = Lengths(ctx, "X").value_or(Ints{});
  for (size_t i = 0; starts && sizes && i < lengths.size(); ++i) {
    const int64_t start = (*starts)[i];
    const int64_t size = (*sizes)[i];
    OARLOCK_CHECK_AS(kIndex, start >= 0 && size >= 0 && size <= lengths[i] - start, "sequence ", i,
                     " has ", lengths[i], " rows, but got Offset ", start, " and Length ", size);
  }
  SetRows(ctx, SumOf(sizes), ResizedLoD(ctx, "X"));
}

OpDeclaration Mover(std::string_view type, std::string_view doc, unsigned flags = 0) {
  return Op(type).Doc(doc).Input("X", kAnyType, flags).Output("Out").MovesData();
}

}  // namespace

OARLOCK_REGISTER() {
  Mover("lod_reset",
        "X with the LoD of Y, or else with the offsets in Y or target_lod, which `append` adds as "
        "an inner level.")
      .Input("Y", kAnyType, kOptional | kNoGrad)
      .Attr("target_lod", Ints{})
      .Attr("append", false)
      .InferShape(InferReset)
      .Decompose({"prim.with_lod"}, DecomposeReset);

  Mover("sequence_concat", "Sequence i is the sequences i of all the inputs, joined.", kList)
      .InferShape(InferConcat)
      .Decompose({"prim.gather", "prim.with_lod"}, DecomposeConcat);

  Mover("sequence_expand",
        "Sequence i of X, or without a LoD row i, as often as sequence i at Y's ref_level is long.")
      .Input("Y", kAnyType, kNoGrad)
      .Attr("ref_level", -1)
      .InferShape(InferExpand)
      .Decompose({"prim.gather", "prim.lod_offsets"}, DecomposeExpand);

  Mover("sequence_expand_as", "Row i of X, repeated into a sequence as long as sequence i of Y.")
      .Input("Y", kAnyType, kNoGrad)
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectShape(
            "X", WithSize(ctx.InputOfRank("X", 1, kMaxRank).shape, 0, SequenceCount(ctx, "Y")));
        SetRows(ctx, ctx.Input("Y").shape[0], ctx.Input("Y").lod);
      })
      .Decompose({"prim.gather", "prim.lod_offsets"}, [](Builder& b) {
        b.Set("Out", Gather(b.In("X"), Sequences::Of(b, b.In("Y")).owner, 0));
      });

  Op("sequence_mask")
      .Doc("Whether j < X, for j along a new last axis of maxlen, or if that is negative max(X).")
      .Input("X", kReals, kNoGrad)
      .Input("MaxLenTensor", kIntegers, kSizes)
      .Output("Y")
      .Attr("maxlen", -1)
      .RequiredAttr("out_dtype", AttrType::kInt)
      .MovesData()
      .InferShape(InferMask)
      .Decompose({"prim.less"}, DecomposeMask);

  Mover("sequence_pad", "The sequences side by side, filled up with PadValue: a number or a row.")
      .Input("PadValue", kAnyType, kNoGrad)
      .Output("Length", kNoGrad)
      .Attr("padded_length", -1)
      .InferShape(InferPad)
      .Decompose({"prim.gather", "prim.lod_offsets"}, DecomposePad);

  Mover("sequence_unpad", "The first Length[i] steps of each X[i], as sequences.")
      .Input("Length", kIntegers, kNoGrad)
      .InferShape(InferUnpad)
      .Decompose({"prim.gather", "prim.with_lod"}, DecomposeUnpad);

  Mover("sequence_reshape", "The elements of each sequence, in rows of new_dim.")
      .RequiredAttr("new_dim", AttrType::kInt)
      .InferShape(InferReshape)
      .Decompose({"prim.with_lod"}, [](Builder& b) {
        const Value x = b.In("X");
        const Value offsets =
            Quotient(LoDOffsets(x) * Integer(b, x.shape()[1]), Integer(b, b.Int("new_dim")));
        // An X whose LoD does not fit may leave a remainder, which LoDOffsets is to report.
        const Value whole = SliceAxis(Flat(x), 0, 0, b.Output("Out").numel());
        b.Set("Out", WithOffsets(Reshape(whole, b.Output("Out").shape), offsets, x));
      });

  Op("sequence_reverse")
      .Doc("Each sequence backwards.")
      .Input("X")
      .Output("Y")
      .MovesData()
      .InferShape([](ShapeContext& ctx) {
        SequenceCount(ctx, "X");
        ctx.Set("Y", ctx.Input("X"));
      })
      .Decompose({"prim.gather", "prim.lod_offsets"}, [](Builder& b) {
        const Sequences in = Sequences::Of(b, b.In("X"));
        b.Set("Y",
              Gather(b.In("X"), Gather(in.starts + in.lengths - 1, in.owner, 0) - in.position, 0));
      });

  Mover("sequence_slice", "Length[i] rows of sequence i, from its row Offset[i] on.")
      .Input("Offset", kIntegers, kNoGrad)
      .Input("Length", kIntegers, kNoGrad)
      .InferShape(InferSlice)
      .Decompose({"prim.gather", "prim.with_lod"}, [](Builder& b) {
        const Value x = b.In("X");
        SetRanges(b, x, Sequences::Of(b, x).starts + FlatInts(b.In("Offset")),
                  FlatInts(b.In("Length")), x);
      });
}

}  // namespace oarlock
