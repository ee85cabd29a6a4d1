#pragma once

#include <limits>

#include "framework/builder.h"

// The vocabulary of ops that move elements by position or by index. Axes are not negative here, and
// a parameter `beside` only says which computation the result belongs to.
namespace oarlock {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// `shape` with `sizes` in place of `count` axes from `axis` on.
Shape Spliced(const Shape& shape, int64_t axis, int64_t count, const Shape& sizes);
// X's dtype in another shape, with its LoD if the op leaves the rows where they are.
TensorMeta Rearranged(const TensorMeta& x, Shape shape, bool keeps_rows);
// An integer attribute, after checking its lower bound.
int64_t IntAtLeast(const OpContext& ctx, std::string_view attr, int64_t least);
// The attribute `dtype`, after checking it.
DataType TypeAmong(const OpContext& ctx, DataTypes allowed);

// 0, 1, ... as int64, followed by `trailing` axes of size 1.
Value Counting(const Builder& builder, int64_t size, int64_t trailing = 0);
// An int64 scalar, exact where a double is not.
Value Integer(const Builder& builder, int64_t value);
Value Trues(Value beside, const Shape& shape);
Value Flat(Value x);
Value MoveAxis(Value x, int64_t from, int64_t to);

// Element i of a box lies at starts + i * steps. No steps mean ones.
struct Region {
  Ints starts;
  Shape shape;
  Ints steps;
};
Value Slice(Value x, const Region& region);
Value SliceAxis(Value x, int64_t axis, int64_t start, int64_t size);
// A tensor of `shape` that holds x in the region, and elsewhere the background or else zeros.
Value Embed(Value x, const Region& region, const Shape& shape, Value background = {});
Value Pad(Value x, const Ints& starts, const Shape& shape, double value);
// Element i goes to i + distance.
Value Shifted(Value x, int64_t axis, int64_t distance, double fill = 0);

// Indices may have any integer dtype, and one that is out of range raises when the op runs.
// The index as int64, for arithmetic that would hide such a fault.
Value Checked(Value index, int64_t size);
// The axes of `index` take the place of `axis`.
Value Gather(Value x, Value index, int64_t axis);
// The transpose of Gather.
Value ScatterAdd(Value x, Value index, int64_t axis, int64_t size);
Value TakeAlong(Value x, Value index, int64_t axis);
// A tensor of `size` along `axis` with `values` at `index`, where the last of equals wins.
Value PutAlong(Value background, Value values, Value index, int64_t axis, int64_t size);
// Where the first k lie in a stable order, in which NaN is the largest.
Value ArgSort(Value x, int64_t axis, int64_t k, bool descending);
Value Scan(Value x, const char* mode, int64_t axis, bool reverse = false);
// The vector of `total` elements that holds each i counts[i] times.
Value RepeatedPositions(const Builder& builder, Value counts, int64_t total);

}  // namespace oarlock
