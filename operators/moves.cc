#include "operators/moves.h"

#include <algorithm>
#include <cmath>

#include "operators/expr.h"
#include "operators/rules.h"

namespace oarlock {
namespace {

Value Int64(Value index) { return Cast(index, DataType::kInt64); }

}  // namespace

Shape Spliced(const Shape& shape, int64_t axis, int64_t count, const Shape& sizes) {
  return Concatenated(Concatenated(Dims(shape, 0, axis), sizes),
                      Dims(shape, axis + count, std::ssize(shape)));
}

TensorMeta Rearranged(const TensorMeta& x, Shape shape, bool keeps_rows) {
  const bool has_lod = keeps_rows && !shape.empty();
  return {x.dtype, std::move(shape), has_lod ? x.lod : LoDMeta{}};
}

int64_t IntAtLeast(const OpContext& ctx, std::string_view attr, int64_t least) {
  OARLOCK_CHECK(ctx.Int(attr) >= least, attr, " must be ", least, " or more, but got ",
                ctx.Int(attr));
  return ctx.Int(attr);
}

DataType TypeAmong(const OpContext& ctx, DataTypes allowed) {
  OARLOCK_CHECK_AS(kType, allowed.Has(ctx.Type("dtype")), "dtype must be among ", allowed,
                   ", but got ", ctx.Type("dtype"));
  return ctx.Type("dtype");
}

Value Counting(const Builder& builder, int64_t size, int64_t trailing) {
  return Reshape(CallAll(builder.emitter(), "prim.iota", {}, {{"size", size}})[0],
                 Concatenated({size}, Shape(trailing, 1)));
}

Value Integer(const Builder& builder, int64_t value) {
  return Constant(builder, {}, DataType::kInt64, Ints{value});
}

Value Trues(Value beside, const Shape& shape) {
  return CallAll(*beside.emitter, "prim.fill", {},
                 {{"shape", shape}, {"dtype", DataType::kBool}, {"value", 1.0}})[0];
}

Value Flat(Value x) { return Reshape(x, {x.meta().numel()}); }

Value MoveAxis(Value x, int64_t from, int64_t to) {
  return Transpose(x, Spliced(Spliced(Iota(0, x.rank()), from, 1, {}), to, 0, {from}));
}

Value Slice(Value x, const Region& region) {
  if (region.steps.empty()) return Slice(x, region.starts, region.shape);
  return Call("prim.slice", {x},
              {{"starts", region.starts}, {"shape", region.shape}, {"steps", region.steps}});
}

Value SliceAxis(Value x, int64_t axis, int64_t start, int64_t size) {
  return Slice(x, WithSize(Ints(x.rank(), 0), axis, start), WithSize(x.shape(), axis, size));
}

Value Embed(Value x, const Region& region, const Shape& shape, Value background) {
  if (region.steps.empty() && x.shape() == shape) return x;
  const Value padded =
      Call("prim.pad", {x}, {{"starts", region.starts}, {"shape", shape}, {"steps", region.steps}});
  if (!background) return padded;
  return Where(Embed(Trues(x, x.shape()), region, shape), padded, background);
}

Value Pad(Value x, const Ints& starts, const Shape& shape, double value) {
  const bool is_zero = value == 0 && !std::signbit(value);
  return Embed(x, {starts}, shape, is_zero ? Value{} : Scalar(x, value));
}

Value Shifted(Value x, int64_t axis, int64_t distance, double fill) {
  const int64_t size = x.shape()[axis];
  const int64_t lost = std::min(std::abs(distance), size);
  return Pad(SliceAxis(x, axis, distance < 0 ? lost : 0, size - lost),
             WithSize(Ints(x.rank(), 0), axis, distance < 0 ? 0 : lost), x.shape(), fill);
}

Value Checked(Value index, int64_t size) {
  return Where(Gather(Trues(index, {size}), index, 0), Int64(index), 0);
}

Value Gather(Value x, Value index, int64_t axis) {
  return Reshape(Call("prim.gather", {x, Flat(Int64(index))}, {{"axis", axis}}),
                 Spliced(x.shape(), axis, 1, index.shape()));
}

Value ScatterAdd(Value x, Value index, int64_t axis, int64_t size) {
  const Value rows = Reshape(x, Spliced(x.shape(), axis, index.rank(), {index.meta().numel()}));
  return Call("prim.scatter_rows", {rows, Flat(Int64(index))}, {{"axis", axis}, {"height", size}});
}

Value TakeAlong(Value x, Value index, int64_t axis) {
  return Call("prim.take_along_axis", {x, Int64(index)}, {{"axis", axis}});
}

Value PutAlong(Value background, Value values, Value index, int64_t axis, int64_t size) {
  if (index.meta().numel() == 0) return Broadcast(background, WithSize(index.shape(), axis, size));
  const Value writer = Call("prim.last_writer", {Int64(index)}, {{"axis", axis}, {"size", size}});
  const Value untouched = Equal(writer, -1);
  return Where(untouched, background, TakeAlong(values, Where(untouched, 0, writer), axis));
}

Value ArgSort(Value x, int64_t axis, int64_t k, bool descending) {
  return Call("prim.arg_top_k", {x}, {{"k", k}, {"axis", axis}, {"largest", descending}});
}

Value Scan(Value x, const char* mode, int64_t axis, bool reverse) {
  return Call("prim.scan", {x}, {{"mode", mode}, {"axis", axis}, {"reverse", reverse}});
}

Value RepeatedPositions(const Builder& builder, Value counts, int64_t total) {
  const Value ends = Scan(Reshape(Int64(counts), {1, counts.meta().numel()}), "sum", 1);
  return Flat(Call("prim.search_sorted", {ends, Reshape(Counting(builder, total), {1, total})},
                   {{"right", true}}));
}

}  // namespace oarlock
