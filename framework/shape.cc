#include "framework/shape.h"

#include <algorithm>
#include <numeric>

#include "platform/errors.h"

namespace oarlock {

bool IsKnown(const Shape& shape) {
  return std::all_of(shape.begin(), shape.end(), [](int64_t size) { return size >= 0; });
}

bool HasSaneSizes(const Shape& shape) {
  int64_t room = int64_t{1} << 56;
  for (const int64_t size : shape) room /= size > 0 ? size : 1;
  return room > 0;
}

int64_t AddSizes(int64_t a, int64_t b) {
  if (a == kUnknown || b == kUnknown) return kUnknown;
  int64_t sum = 0;
  OARLOCK_CHECK(!__builtin_add_overflow(a, b, &sum), "the size ", a, " + ", b,
                " does not fit in 64 bits");
  return sum;
}

int64_t MultiplySizes(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  if (a == kUnknown || b == kUnknown) return kUnknown;
  int64_t product = 0;
  OARLOCK_CHECK(!__builtin_mul_overflow(a, b, &product), "the size ", a, " * ", b,
                " does not fit in 64 bits");
  return product;
}

int64_t Numel(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, MultiplySizes);
}

int64_t Numel(const Shape& shape, int64_t begin, int64_t end) {
  return Numel(std::span(shape).subspan(begin, end - begin));
}

size_t ByteSize(DataType dtype, const Shape& shape) {
  OARLOCK_CHECK(IsKnown(shape), "a tensor's sizes must not be negative, but got ", shape);
  OARLOCK_CHECK(std::ssize(shape) <= kMaxRank, "a tensor's rank must be at most ", kMaxRank,
                ", but got ", shape.size());
  return MultiplySizes(Numel(shape), static_cast<int64_t>(SizeOf(dtype)));
}

bool MayEqual(const Shape& a, const Shape& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](int64_t x, int64_t y) { return MayEqual(x, y); });
}

int64_t NormalizeAxis(int64_t axis, int64_t rank, std::string_view what) {
  OARLOCK_CHECK(-rank <= axis && axis < rank, what, " must be in [", -rank, ", ", rank,
                "), but got ", axis);
  return axis < 0 ? axis + rank : axis;
}

Shape Dims(const Shape& shape, int64_t begin, int64_t end) {
  return {shape.begin() + begin, shape.begin() + end};
}

Shape Concatenated(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Ints Iota(int64_t begin, int64_t end) {
  Ints values(std::max<int64_t>(end - begin, 0));
  std::iota(values.begin(), values.end(), begin);
  return values;
}

AxisSplit::AxisSplit(const Shape& shape, int64_t axis) {
  axis = NormalizeAxis(axis, std::max<int64_t>(std::ssize(shape), 1));
  if (shape.empty()) return;
  outer = Numel(shape, 0, axis);
  size = shape[axis];
  inner = Numel(shape, axis + 1, std::ssize(shape));
}

Layout ChannelsLast(int64_t rank) {
  return rank < 3 ? Layout{} : Concatenated(Concatenated({0}, Iota(2, rank)), {1});
}

Ints Strides(const Shape& shape, const Layout& layout) {
  Ints strides(shape.size());
  int64_t stride = 1;
  for (int64_t i = std::ssize(shape) - 1; i >= 0; --i) {
    const int64_t axis = layout.empty() ? i : layout[i];
    strides[axis] = stride;
    stride = MultiplySizes(stride, std::max<int64_t>(shape[axis], 1));
  }
  return strides;
}

bool SameMemoryOrder(const Shape& shape, const Layout& a, const Layout& b) {
  if (a == b || Numel(shape) == 0) return true;
  const Ints first = Strides(shape, a);
  const Ints second = Strides(shape, b);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && first[axis] != second[axis]) return false;
  }
  return true;
}

}  // namespace oarlock
