#pragma once

#include "operators/functions.h"
#include "operators/sequences.h"

// What the ops on boxes share. The last axis of a box is (x1, y1, x2, y2), and of a point (x, y).
namespace oarlock {

// The point (column, row) of each cell of an image's last two axes, with shape [rows, columns, 2].
Value CellGrid(const Builder& b, const Shape& image, DataType dtype);

// The rows of an input belong to images as the input `counts` says, or else as its LoD does, or
// else all to one.
int64_t ImageCount(const OpContext& ctx, std::string_view slot, std::string_view counts = {},
                   size_t index = 0);
void ExpectImageCount(const OpContext& ctx, std::string_view slot, std::string_view counts,
                      int64_t images, size_t index = 0);
Value ImageOfEachRow(const Builder& b, std::string_view slot, std::string_view counts = {});

// Rows of `width` numbers, as many for each image as the kernel finds.
TensorMeta RowsByImage(DataType dtype, int64_t width, int64_t images);

}  // namespace oarlock
