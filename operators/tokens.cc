// Ops that filter, compare and count tokens or values. Their kernels are the CPU's alone.
#include "operators/sequences.h"

namespace oarlock {
namespace {

constexpr DataTypes kIds{DataType::kInt32, DataType::kInt64};
constexpr DataTypes kSortable =
    kIds | DataTypes{DataType::kUInt64, DataType::kFloat32, DataType::kFloat64};

// Returns the number of sequences: those of a LoD, or the rows that `lengths` measures.
int64_t TokenBatch(const ShapeContext& ctx, std::string_view slot, std::string_view lengths) {
  const int64_t count = BatchSize(ctx, slot, lengths);
  if (!ctx.Has(lengths)) ColumnSize(ctx, slot);
  if (ctx.Input(slot).rank() == 3) ctx.ExpectShape(slot, {kUnknown, kUnknown, 1});
  return count;
}

void InferAlign(ShapeContext& ctx) {
  const TensorMeta& x = ctx.Input("Input");
  const int64_t count = TokenBatch(ctx, "Input", "InputLength");
  if (!ctx.Has("InputLength"))
    return ctx.Set("Output", {x.dtype, {kUnknown, 1}, ResizedLoD(ctx, "Input")});
  ctx.Set("Output", {x.dtype, x.shape});
  ctx.Set("OutputLength", {x.dtype, {count, 1}});
}

void InferChunks(ShapeContext& ctx) {
  TokenBatch(ctx, "Label", "SeqLength");
  ctx.ExpectShape("Inference", ctx.Input("Label").shape);
  ctx.Choice("chunk_scheme", {"IOB", "IOE", "IOBES", "plain"});
  IntAtLeast(ctx, "num_chunk_types", 1);
  for (const SlotDef& slot : ctx.def().outputs)
    ctx.Set(slot.name, {slot.name.starts_with("Num") ? kInt64 : DataType::kFloat32, {1}});
}

void InferUnique(ShapeContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  const Ints axes = ctx.HasAttr("axis") ? ctx.IntList("axis") : Ints{};
  OARLOCK_CHECK(axes.size() <= 1, "axis must name one axis or none, but got ", axes);
  // Paddle's default for unique_consecutive is float32, which no index can be.
  const bool is_unset =
      ctx.def().type == "unique_consecutive" && ctx.Type("dtype") == DataType::kFloat32;
  const DataType index = is_unset ? kInt64 : TypeAmong(ctx, kIds);
  for (const SlotDef& slot : ctx.def().outputs) ctx.Set(slot.name, {index, {kUnknown}});
  ctx.Set("Out", {x.dtype, axes.empty() ? Shape{kUnknown} : WithSize(x.shape, axes[0], kUnknown)});
  ctx.Set("Index", {index, {axes.empty() ? x.numel() : AxisSplit(x.shape, axes[0]).size}});
}

OpDeclaration Unique(std::string_view type, std::string_view doc) {
  return Op(type)
      .Doc(doc)
      .Input("X", kSortable, kNoGrad)
      .Output("Out")
      .DataDependentShape()
      .InferShape(InferUnique);
}

}  // namespace

OARLOCK_REGISTER() {
  Op("sequence_erase")
      .Doc("The sequences without these tokens.")
      .Input("X", kIds, kNoGrad)
      .Output("Out")
      .RequiredAttr("tokens", AttrType::kInts)
      .DataDependentShape()
      .InferShape([](ShapeContext& ctx) {
        ColumnSize(ctx, "X");
        ctx.Set("Out", {ctx.Input("X").dtype, {kUnknown, 1}, ResizedLoD(ctx, "X")});
      });

  Op("ctc_align")
      .Doc(
          "The sequences with runs merged, and then without blanks. Padded ones are filled up with "
          "padding_value; if nothing is left of a LoD's, the result is [[-1]].")
      .Input("Input", kIds, kNoGrad)
      .Input("InputLength", kIntegers, kSizes)
      .Output("Output")
      .Output("OutputLength", kOptional)
      .Attr("blank", 0)
      .Attr("merge_repeated", true)
      .Attr("padding_value", 0)
      .DataDependentShape()
      .InferShape(InferAlign);

  Op("edit_distance")
      .Doc(
          "The Levenshtein distance of each pair; if normalized, over the length of the reference, "
          "or 1.")
      .Input("Hyps", kIds, kNoGrad)
      .Input("Refs", kIds, kNoGrad)
      .Input("HypsLength", kIntegers, kSizes)
      .Input("RefsLength", kIntegers, kSizes)
      .Output("SequenceNum")
      .Output("Out")
      .Attr("normalized", false)
      .InferShape([](ShapeContext& ctx) {
        const int64_t count = TokenBatch(ctx, "Hyps", "HypsLength");
        const int64_t references = TokenBatch(ctx, "Refs", "RefsLength");
        OARLOCK_CHECK(MayEqual(count, references), "input Refs must have ", count,
                      " sequences, but has ", references);
        ctx.Set("SequenceNum", {kInt64, {1}});
        ctx.Set("Out", {DataType::kFloat32, {count, 1}});
      });

  Op("chunk_eval")
      .Doc(
          "How well the chunks of Inference match those of Label. A label is type * tags + tag, "
          "with "
          "the scheme's tags in the order B, I, E, S; the type num_chunk_types is outside.")
      .Input("Inference", kIds, kNoGrad)
      .Input("Label", kIds, kNoGrad)
      .Input("SeqLength", kIntegers, kSizes)
      .Output("Precision")
      .Output("Recall")
      .Output("F1-Score")
      .Output("NumInferChunks")
      .Output("NumLabelChunks")
      .Output("NumCorrectChunks")
      .RequiredAttr("num_chunk_types", AttrType::kInt)
      .Attr("chunk_scheme", "IOB")
      .Attr("excluded_chunk_types", Ints{})
      .InferShape(InferChunks);

  Unique("unique",
         "The distinct elements, or slices along `axis`, sorted or as they first appear. Index "
         "rebuilds X from them, and Indices are their first places. NaN is one value, the largest.")
      .Output("Index")
      .Output("Indices", kOptional)
      .Output("Counts", kOptional)
      .RequiredAttr("dtype", AttrType::kInt)
      .Attr("return_index", false)
      .Attr("return_inverse", false)
      .Attr("return_counts", false)
      .Attr("axis", Ints{})
      .Attr("is_sorted", false);

  Unique("unique_consecutive",
         "The first of each run of equal elements, or of slices along `axis`.")
      .Output("Index", kOptional)
      .Output("Counts", kOptional)
      .Attr("dtype", 5)
      .Attr("return_inverse", false)
      .Attr("return_counts", false)
      .Attr("axis", Ints{});

  Unique("unique_with_counts",
         "The distinct elements as they first appear, and how often each does.")
      .Output("Index")
      .Output("Count")
      .RequiredAttr("dtype", AttrType::kInt);
}

}  // namespace oarlock
