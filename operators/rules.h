#pragma once

#include "framework/op_context.h"

// Shape rules that many ops share.
namespace oarlock {

// The op's first output is like this input, LoD included.
ShapeRule SameAs(std::string_view input);

// NumPy's rule.
Shape BroadcastShapes(const Shape& a, const Shape& b);

// Paddle's `axis` of a binary op: where in the longer shape the shorter one begins. Returns `shape`
// with the trailing ones that make NumPy's rule agree.
Shape AlignAt(const Shape& shape, const Shape& other, int64_t axis);

// Broadcasts inputs X and Y by the attribute `axis`. The LoD is that of an input of the result's
// rank.
TensorMeta BroadcastXY(const OpContext& ctx);

// Real and complex promote to complex. Any other two dtypes must be equal.
DataType CommonType(const OpContext& ctx, std::string_view a, std::string_view b);

// Integers that may come as tensors: the first of `slots` that is present, or else the attribute.
// While a Program is being built, a tensor's elements are not `known`, and `values` holds their
// count of kUnknown, or the attribute if it is of that length.
struct GivenInts {
  Ints values;
  bool known = true;
};
GivenInts IntsFrom(const OpContext& ctx, std::initializer_list<std::string_view> slots,
                   std::string_view attr);
std::optional<int64_t> IntFrom(const OpContext& ctx, std::string_view slot, std::string_view attr);

// The LoD of a list slot's tensors laid end to end; none unless all have as many levels.
LoDMeta JoinedLoD(const OpContext& ctx, std::string_view slot);

// Normalized and sorted. Throws on a repeat.
Ints NormalizeAxes(const Ints& axes, int64_t rank, std::string_view what);

// Reads a layout attribute such as "NCHW", "NHWC" or "AnyLayout".
bool ChannelsAreLast(const OpContext& ctx, std::string_view attr);
// The shape with its channels moved to axis 1, and back.
Shape ChannelsFirst(Shape shape, bool channels_are_last);
Shape ChannelsBack(Shape shape, bool channels_are_last);

// The target of a reshape, in which 0 copies the size at that axis and one -1 takes what is left.
Shape ResolveReshape(const Shape& from, const Shape& target);

Shape Permuted(const Shape& shape, const Ints& axes);
Shape WithSize(Shape shape, int64_t axis, int64_t size);

// Paddle gives [1] where a full reduction would have rank 0.
Shape AtLeastRankOne(Shape shape);

}  // namespace oarlock
