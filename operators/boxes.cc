#include "operators/boxes.h"

namespace oarlock {

Value CellGrid(const Builder& b, const Shape& image, DataType dtype) {
  const int64_t rows = image[image.size() - 2];
  const int64_t columns = image.back();
  const Value x = Constant(b, {columns, 1}, dtype, Iota(0, columns));
  const Value y = Constant(b, {rows, 1, 1}, dtype, Iota(0, rows));
  return Concat({Broadcast(x, {rows, columns, 1}), Broadcast(y, {rows, columns, 1})}, 2);
}

int64_t ImageCount(const OpContext& ctx, std::string_view slot, std::string_view counts,
                   size_t index) {
  if (ctx.Has(counts, index)) return ctx.Input(counts, index).numel();
  const TensorMeta& rows = ctx.Input(slot, index);
  if (!rows.lod.empty()) return rows.lod.sequences.back();
  return IsKnown(rows.shape) ? 1 : kUnknown;
}

void ExpectImageCount(const OpContext& ctx, std::string_view slot, std::string_view counts,
                      int64_t images, size_t index) {
  const int64_t given = ImageCount(ctx, slot, counts, index);
  OARLOCK_CHECK(MayEqual(given, images), "the rows of input ", slot, " must be divided among ",
                images, " images, but ", ctx.Has(counts) ? counts : "its LoD", " gives ", given);
}

Value ImageOfEachRow(const Builder& b, std::string_view slot, std::string_view counts) {
  Value x = b.In(slot);
  const int64_t rows = x.shape()[0];
  // As a LoD, the counts are checked against the rows.
  if (b.Has(counts))
    x = WithOffsets(x, Sequences::OfLengths(b, FlatInts(b.In(counts)), rows).offsets);
  return x.meta().lod.empty() ? Full(b, {rows}, kInt64, 0) : Sequences::Of(b, x).owner;
}

TensorMeta RowsByImage(DataType dtype, int64_t width, int64_t images) {
  return {dtype, {kUnknown, width}, {{images}}};
}

}  // namespace oarlock
