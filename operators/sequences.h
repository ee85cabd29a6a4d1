#pragma once

#include "operators/declare.h"
#include "operators/moves.h"

// The vocabulary of ops on sequences.
namespace oarlock {

inline constexpr DataType kInt64 = DataType::kInt64;

// Of the innermost ones, after checking that the input has a LoD.
int64_t SequenceCount(const OpContext& ctx, std::string_view slot);
// The length of the longest. It keys the binding.
int64_t LongestSequence(const OpContext& ctx, std::string_view slot);
// The LoD of a result that has the input's sequences, in other lengths.
LoDMeta ResizedLoD(const OpContext& ctx, std::string_view slot);
// Checks that the input holds one number in each row, and returns how many rows.
int64_t ColumnSize(const ShapeContext& ctx, std::string_view slot);
// For a batch that comes as a LoD of `slot`, or padded along `axis` with the input `lengths`.
int64_t BatchSize(const ShapeContext& ctx, std::string_view slot, std::string_view lengths,
                  int64_t axis = 0);

// Makes the gradient of a table SelectedRows.
void SetSparseGradient(ShapeContext& ctx, std::string_view table, int64_t rows);

// Paddle's kernels leave these outputs for their gradients. Ours need none, so they are empty.
using SlotNames = std::vector<const char*>;
OpDeclaration WithWorkspaces(OpDeclaration op, const SlotNames& slots);
void InferWorkspaces(ShapeContext& ctx);
void SetWorkspaces(Builder& b);

inline Value FlatInts(Value x) { return Flat(Cast(x, kInt64)); }
// With axes of size 1 appended, up to `rank`.
Value Leading(Value x, int64_t rank);
Value Both(Value a, Value b);
Value Quotient(Value x, Value divisor);
// The same value, through which no gradient flows.
inline Value Detached(Value x) { return Call("prim.copy", {x}); }
// Gather along axis 0 where `valid` holds, and elsewhere `filler`, which broadcasts to a row.
Value GatherOr(Value x, Value index, Value valid, Value filler = {});

Value LoDOffsets(Value x, int64_t level = -1);
// x with these innermost offsets, inside the outer levels of `outer` if that is given.
Value WithOffsets(Value x, Value offsets, Value outer = {});

// How rows divide into sequences, as int64 vectors that are computed on each run.
struct Sequences {
  // The innermost ones of x.
  static Sequences Of(const Builder& b, Value x);
  static Sequences OfOffsets(const Builder& b, Value offsets, int64_t rows);
  static Sequences OfLengths(const Builder& b, Value lengths, int64_t rows);

  int64_t count;
  Value offsets;
  // For each sequence.
  Value starts;
  Value lengths;
  // For each row: its sequence, and its place in that.
  Value owner;
  Value position;
};

// Sequences side by side, with time on the first axis.
struct Batch {
  // Of the input's LoD; or if the input `lengths` is given, of a tensor padded along `time_axis`.
  static Batch Of(const Builder& b, std::string_view slot, std::string_view lengths = {},
                  int64_t time_axis = 1);
  // Without `lengths`, every sequence has all the steps.
  static Batch OfPadded(const Builder& b, Value x, Value lengths, int64_t time_axis);

  // Makes [steps, count, ...] of a tensor that is arranged like the input, with zeros as padding.
  Value Align(Value x) const;
  // The reverse.
  Value Restore(Value aligned) const;
  // Zeros past the end of each sequence.
  Value Masked(Value aligned) const;

  int64_t steps;
  int64_t count;
  Value lengths;
  Value live;  // [steps, count]
  int64_t time_axis = 0;
  // For a LoD: the row of each step, and the step of each row.
  Value rows;
  Value places;
};

// The slices along the first axis, without that axis.
Values Unstacked(Value x);
// The reverse. `like` is a slice, in case there is none.
Value Stacked(const Values& slices, Value like);

}  // namespace oarlock
