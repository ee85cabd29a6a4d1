#include "operators/sequences.h"

#include "framework/summary.h"

namespace oarlock {
namespace {

constexpr unsigned kWorkspace = kIntermediate | kNoGrad;

// The gradient of a slice is as large as its source, so halving saves a factor of T / log T.
void AppendSlices(Value x, Values& slices) {
  const int64_t size = x.shape()[0];
  if (size == 1) slices.push_back(Reshape(x, Dims(x.shape(), 1, x.rank())));
  if (size <= 1) return;
  for (const Value half : Split(x, 0, {size / 2, size - size / 2})) AppendSlices(half, slices);
}

}  // namespace

int64_t SequenceCount(const OpContext& ctx, std::string_view slot) {
  const TensorMeta& x = ctx.Input(slot);
  // A program may leave the LoD undeclared, and still be fed one.
  OARLOCK_CHECK(x.rank() > 0 && (!x.lod.empty() || !IsKnown(x.shape)), "input ", slot,
                " must have rows and a LoD, but got ", x, x.lod.empty() ? " without one" : "");
  return x.lod.empty() ? kUnknown : x.lod.sequences.back();
}

int64_t LongestSequence(const OpContext& ctx, std::string_view slot) {
  const int64_t longest = LongestLength(ctx, slot).value_or(kUnknown);
  OARLOCK_CHECK(longest <= ctx.Input(slot).shape[0], "input ", slot, " is ", ctx.Input(slot),
                ", but has a sequence of ", longest, " rows");
  return longest;
}

LoDMeta ResizedLoD(const OpContext& ctx, std::string_view slot) {
  const int64_t count = SequenceCount(ctx, slot);
  const LoDMeta& lod = ctx.Input(slot).lod;
  return {lod.empty() ? Ints{count} : lod.sequences};
}

int64_t ColumnSize(const ShapeContext& ctx, std::string_view slot) {
  const TensorMeta& x = ctx.InputOfRank(slot, 1, 2);
  if (x.rank() == 2) ctx.ExpectShape(slot, {kUnknown, 1});
  return x.shape[0];
}

int64_t BatchSize(const ShapeContext& ctx, std::string_view slot, std::string_view lengths,
                  int64_t axis) {
  if (!ctx.Has(lengths)) return SequenceCount(ctx, slot);
  const int64_t count = ctx.InputOfRank(slot, 2, 3).shape[axis];
  ctx.ExpectNumel(lengths, count);
  return count;
}

void SetSparseGradient(ShapeContext& ctx, std::string_view table, int64_t rows) {
  const TensorMeta& dense = ctx.Input(table);
  ctx.Set(
      GradName(table),
      {dense.dtype, WithSize(dense.shape, 0, rows), {}, VarKind::kSelectedRows, dense.shape[0]});
}

OpDeclaration WithWorkspaces(OpDeclaration op, const SlotNames& slots) {
  for (const char* slot : slots) op.Output(slot, kWorkspace);
  return op;
}

void InferWorkspaces(ShapeContext& ctx) {
  for (const SlotDef& slot : ctx.def().outputs) {
    if (slot.flags == kWorkspace)
      ctx.Set(slot.name, {ctx.Input(ctx.def().inputs[0].name).dtype, {0}});
  }
}

void SetWorkspaces(Builder& b) {
  for (const SlotDef& slot : b.def().outputs) {
    if (slot.flags == kWorkspace) b.Set(slot.name, Full(b, {0}, b.Output(slot.name).dtype, 0));
  }
}

Value Leading(Value x, int64_t rank) {
  return Reshape(x, Concatenated(x.shape(), Shape(rank - x.rank(), 1)));
}

Value Both(Value a, Value b) { return Where(a, b, a); }
Value Quotient(Value x, Value divisor) { return Call("prim.floordiv", {x, divisor}); }

Value GatherOr(Value x, Value index, Value valid, Value filler) {
  const Value row = Broadcast(filler ? filler : Scalar(x, 0), WithSize(x.shape(), 0, 1));
  return Gather(Concat({x, row}, 0), Where(valid, index, static_cast<double>(x.shape()[0])), 0);
}

Value LoDOffsets(Value x, int64_t level) {
  return Call("prim.lod_offsets", {x}, {{"level", level}});
}

Value WithOffsets(Value x, Value offsets, Value outer) {
  Values inputs{x};
  for (int64_t level = 0; outer && level + 1 < std::ssize(outer.meta().lod.sequences); ++level)
    inputs.push_back(LoDOffsets(outer, level));
  inputs.push_back(offsets);
  return CallAll(*x.emitter, "prim.with_lod", inputs)[0];
}

Sequences Sequences::Of(const Builder& b, Value x) {
  return OfOffsets(b, LoDOffsets(x), x.shape()[0]);
}

Sequences Sequences::OfOffsets(const Builder& b, Value offsets, int64_t rows) {
  const int64_t count = offsets.shape()[0] - 1;
  const Value starts = SliceAxis(offsets, 0, 0, count);
  const Value lengths = SliceAxis(offsets, 0, 1, count) - starts;
  const Value owner = RepeatedPositions(b, lengths, rows);
  return {count, offsets, starts, lengths, owner, Counting(b, rows) - Gather(offsets, owner, 0)};
}

Sequences Sequences::OfLengths(const Builder& b, Value lengths, int64_t rows) {
  return OfOffsets(b, Scan(Pad(lengths, {1}, {lengths.shape()[0] + 1}, 0), "sum", 0), rows);
}

Batch Batch::Of(const Builder& b, std::string_view slot, std::string_view lengths,
                int64_t time_axis) {
  if (b.Has(lengths)) return OfPadded(b, b.In(slot), b.In(lengths), time_axis);
  const Sequences all = Sequences::Of(b, b.In(slot));
  const int64_t steps = LongestSequence(b, slot);
  const Value time = Counting(b, steps, 1);
  return {.steps = steps,
          .count = all.count,
          .lengths = all.lengths,
          .live = Less(time, all.lengths),
          .rows = time + all.starts,
          .places = all.position * static_cast<double>(all.count) + all.owner};
}

Batch Batch::OfPadded(const Builder& b, Value x, Value lengths, int64_t time_axis) {
  const int64_t steps = x.shape()[time_axis];
  const int64_t count = x.shape()[1 - time_axis];
  lengths = lengths ? Checked(Flat(lengths), steps + 1) : Broadcast(Integer(b, steps), {count});
  return {steps, count, lengths, Less(Counting(b, steps, 1), lengths), time_axis};
}

Value Batch::Masked(Value aligned) const {
  return Where(Leading(live, aligned.rank()), aligned, 0);
}

Value Batch::Align(Value x) const {
  return rows ? GatherOr(x, rows, live) : Masked(MoveAxis(x, time_axis, 0));
}

Value Batch::Restore(Value aligned) const {
  if (!rows) return MoveAxis(Masked(aligned), 0, time_axis);
  return Gather(Reshape(aligned, Spliced(aligned.shape(), 0, 2, {steps * count})), places, 0);
}

Values Unstacked(Value x) {
  Values slices;
  AppendSlices(x, slices);
  return slices;
}

Value Stacked(const Values& slices, Value like) {
  if (slices.empty()) return Broadcast(Scalar(like, 0), Concatenated({0}, like.shape()));
  Values parts;
  for (const Value& slice : slices)
    parts.push_back(Reshape(slice, Concatenated({1}, slice.shape())));
  return Concat(parts, 0);
}

}  // namespace oarlock
