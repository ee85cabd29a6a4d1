#pragma once

#include "framework/builder.h"

// The primitives as functions, for decompositions and gradient rules. Arithmetic broadcasts as
// NumPy's does, and a number takes the dtype of the Value beside it.
namespace oarlock {

Value Constant(const Builder& builder, const Shape& shape, DataType dtype, Floats values);
Value Constant(const Builder& builder, const Shape& shape, DataType dtype, Ints values);
Value Full(const Builder& builder, const Shape& shape, DataType dtype, double value);
Value Scalar(Value like, double value);
// A one-element input, or else the attribute, as a scalar of the dtype of `like`.
Value ScalarFrom(const Builder& builder, std::string_view slot, std::string_view attr, Value like);

Value Cast(Value x, DataType dtype);
Value Reshape(Value x, const Shape& shape);
Value Transpose(Value x, const Ints& axes);
Value SwapLastAxes(Value x);
Value ChannelsFirst(Value x, bool channels_are_last);
Value ChannelsBack(Value x, bool channels_are_last);
// A vector of channel values, shaped to broadcast along axis 1 of `like`.
Value PerChannel(Value vector, Value like);
Value Broadcast(Value x, const Shape& shape);
Value Slice(Value x, const Ints& starts, const Shape& shape);
Value Concat(const Values& parts, int64_t axis);
// Cuts x along `axis` into parts of these sizes.
Values Split(Value x, int64_t axis, const Ints& sizes);
Value ToDense(Value x);

Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
Value operator+(Value a, double b);
Value operator-(Value a, double b);
Value operator-(double a, Value b);
Value operator*(Value a, double b);
Value operator/(Value a, double b);
Value operator-(Value x);
Value Max(Value a, Value b);
Value Min(Value a, Value b);
Value Log(Value x);
// -log(sigmoid(-x)), without a threshold.
Value Softplus(Value x);
Value SigmoidCrossEntropy(Value logit, Value label);
Value Matmul(Value a, Value b);

Value Equal(Value a, Value b);
Value Equal(Value a, double b);
Value Less(Value a, Value b);
Value Where(Value condition, Value a, Value b);
Value Where(Value condition, Value a, double b);
Value Where(Value condition, double a, Value b);

// Reduced axes stay, with size 1.
Value Sum(Value x, const Ints& axes);
Value Mean(Value x, const Ints& axes);
// Undoes broadcasting, as a gradient must.
Value SumTo(Value x, const Shape& shape);
// The sum of everything, with shape [1].
Value Total(Value x);

}  // namespace oarlock
