#pragma once

#include "operators/declare.h"
#include "operators/functions.h"

// What the ops on boxes share. The last axis of a box is (x1, y1, x2, y2), and of a point (x, y).
namespace oarlock {

// The point (column, row) of each cell of an image's last two axes, with shape [rows, columns, 2].
inline Value CellGrid(const Builder& b, const Shape& image, DataType dtype) {
  const int64_t rows = image[image.size() - 2];
  const int64_t columns = image.back();
  const Value x = Constant(b, {columns, 1}, dtype, Iota(0, columns));
  const Value y = Constant(b, {rows, 1, 1}, dtype, Iota(0, rows));
  return Concat({Broadcast(x, {rows, columns, 1}), Broadcast(y, {rows, columns, 1})}, 2);
}

}  // namespace oarlock
