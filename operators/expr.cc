#include "operators/expr.h"

#include <limits>

#include "operators/rules.h"

namespace oarlock {

Value Constant(const Builder& builder, const Shape& shape, DataType dtype, Floats values) {
  return CallAll(builder.emitter(), "prim.constant", {},
                 {{"shape", shape}, {"dtype", dtype}, {"floats", std::move(values)}})[0];
}

Value Constant(const Builder& builder, const Shape& shape, DataType dtype, Ints values) {
  return CallAll(builder.emitter(), "prim.constant", {},
                 {{"shape", shape}, {"dtype", dtype}, {"ints", std::move(values)}})[0];
}

Value Full(const Builder& builder, const Shape& shape, DataType dtype, double value) {
  return Broadcast(Constant(builder, {}, dtype, Floats{value}), shape);
}

Value Scalar(Value like, double value) {
  return CallAll(*like.emitter, "prim.constant", {},
                 {{"shape", Shape{}}, {"dtype", like.dtype()}, {"floats", Floats{value}}})[0];
}

Value ScalarFrom(const Builder& builder, std::string_view slot, std::string_view attr, Value like) {
  if (!builder.Has(slot)) return Scalar(like, builder.Float(attr));
  return Cast(Reshape(builder.In(slot), {}), like.dtype());
}

Value Cast(Value x, DataType dtype) {
  return x.dtype() == dtype ? x : Call("prim.cast", {x}, {{"dtype", dtype}});
}

Value Reshape(Value x, const Shape& shape) {
  return x.shape() == shape ? x : Call("prim.reshape", {x}, {{"shape", shape}});
}

Value Transpose(Value x, const Ints& axes) {
  return axes == Iota(0, x.rank()) ? x : Call("prim.transpose", {x}, {{"axes", axes}});
}

Value SwapLastAxes(Value x) {
  return Transpose(x, Concatenated(Iota(0, x.rank() - 2), {x.rank() - 1, x.rank() - 2}));
}

Value ChannelsFirst(Value x, bool channels_are_last) {
  return Transpose(x, ChannelsFirst(Iota(0, x.rank()), channels_are_last));
}

Value ChannelsBack(Value x, bool channels_are_last) {
  return Transpose(x, ChannelsBack(Iota(0, x.rank()), channels_are_last));
}

Value PerChannel(Value vector, Value like) {
  return Reshape(vector, WithSize(Shape(like.rank(), 1), 1, like.shape()[1]));
}

Value Broadcast(Value x, const Shape& shape) {
  if (x.meta().numel() == 1 && Numel(shape) == 1) return Reshape(x, shape);
  return x.shape() == shape ? x : Call("prim.broadcast", {x}, {{"shape", shape}});
}

Value Slice(Value x, const Ints& starts, const Shape& shape) {
  return x.shape() == shape ? x : Call("prim.slice", {x}, {{"starts", starts}, {"shape", shape}});
}

Value Concat(const Values& parts, int64_t axis) {
  if (parts.size() == 1) return parts[0];
  return CallAll(*parts.at(0).emitter, "prim.concat", parts, {{"axis", axis}})[0];
}

Values Split(Value x, int64_t axis, const Ints& sizes) {
  axis = NormalizeAxis(axis, x.rank());
  Values parts;
  Ints starts(x.rank(), 0);
  for (const int64_t size : sizes) {
    parts.push_back(Slice(x, starts, WithSize(x.shape(), axis, size)));
    starts[axis] += size;
  }
  return parts;
}

Value ToDense(Value x) { return x.meta().sparse() ? Call("prim.to_dense", {x}) : x; }

Value operator+(Value a, Value b) { return Call("prim.add", {a, b}); }
Value operator-(Value a, Value b) { return Call("prim.sub", {a, b}); }
Value operator*(Value a, Value b) { return Call("prim.mul", {a, b}); }
Value operator/(Value a, Value b) { return Call("prim.div", {a, b}); }
Value operator+(Value a, double b) { return b == 0 ? a : a + Scalar(a, b); }
Value operator-(Value a, double b) { return a + -b; }
Value operator-(double a, Value b) { return Scalar(b, a) - b; }
Value operator*(Value a, double b) { return b == 1 ? a : a * Scalar(a, b); }
Value operator/(Value a, double b) { return b == 1 ? a : a / Scalar(a, b); }
Value operator-(Value x) { return 0 - x; }
Value Max(Value a, Value b) { return Call("prim.max", {a, b}); }
Value Min(Value a, Value b) { return Call("prim.min", {a, b}); }
Value Log(Value x) { return Call("log", {x}); }
Value Softplus(Value x) {
  return Call("softplus", {x}, {{"threshold", std::numeric_limits<double>::infinity()}});
}
Value SigmoidCrossEntropy(Value logit, Value label) {
  return (1 - label) * Softplus(logit) + label * Softplus(-logit);
}
Value Matmul(Value a, Value b) { return Call("prim.matmul", {a, b}); }

Value Equal(Value a, Value b) { return Call("prim.equal", {a, b}); }
Value Equal(Value a, double b) { return Equal(a, Scalar(a, b)); }
Value Less(Value a, Value b) { return Call("prim.less", {a, b}); }
Value Where(Value condition, Value a, Value b) { return Call("prim.where", {a, b, condition}); }
Value Where(Value condition, Value a, double b) { return Where(condition, a, Scalar(a, b)); }
Value Where(Value condition, double a, Value b) { return Where(condition, Scalar(b, a), b); }

Value Sum(Value x, const Ints& axes) {
  return axes.empty() ? x : Call("prim.reduce_sum", {x}, {{"axes", axes}});
}

Value Mean(Value x, const Ints& axes) {
  int64_t count = 1;
  for (const int64_t axis : axes) count *= x.shape()[axis];
  if (kIntegers.Has(x.dtype()) && Widened(x.dtype()) != x.dtype()) {
    return Cast(Mean(Cast(x, Widened(x.dtype())), axes), x.dtype());
  }
  return Sum(x, axes) / static_cast<double>(count);
}

Value SumTo(Value x, const Shape& shape) {
  const int64_t extra = x.rank() - std::ssize(shape);
  Ints axes;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] != (axis < extra ? 1 : shape[axis - extra])) axes.push_back(axis);
  }
  return Reshape(Sum(x, axes), shape);
}

Value Total(Value x) { return Reshape(Sum(x, Iota(0, x.rank())), {1}); }

}  // namespace oarlock
