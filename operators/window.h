#pragma once

#include "framework/builder.h"

namespace oarlock {

// A window that slides over the spatial axes of [batch, channels, ...]: the geometry of
// convolution, pooling and their relatives. The primitives carry it as attributes of the same
// names.
struct Window {
  Shape image;
  Shape kernel;
  Ints strides;
  Ints dilations;
  Ints pads;  // Before each axis, then after each axis.
  int64_t groups = 1;

  // From a primitive's attributes, checked.
  static Window Of(const OpContext& ctx);
  // From `strides`, `paddings`, `dilations`, `padding_algorithm` and `groups` of a Paddle op,
  // checked.
  static Window FromPaddle(const OpContext& ctx, Shape image, Shape kernel);

  int64_t rank() const { return std::ssize(image); }
  int64_t pad_before(int64_t axis) const { return pads[axis]; }
  int64_t pad_after(int64_t axis) const { return pads[rank() + axis]; }
  // The length that the dilated kernel spans.
  int64_t extent(int64_t axis) const;

  void Check() const;
  // How many positions the window takes along each axis.
  Shape Positions(bool ceil_mode = false) const;

  Value Apply(std::string_view primitive, std::initializer_list<Value> inputs,
              AttributeList more = {}) const;
};

// Declares a primitive with a Window's attributes.
OpDeclaration WindowPrimitive(std::string_view type);

}  // namespace oarlock
