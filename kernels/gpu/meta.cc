#include "kernels/gpu/meta.h"

#include <algorithm>
#include <numeric>

namespace oarlock::gpu {

int64_t SizeOf(OarlockDtype dtype) {
  const Dtypes bit = DtypesOf(dtype);
  if ((bit & DtypesOf(OARLOCK_BOOL, OARLOCK_INT8, OARLOCK_UINT8)) != 0) return 1;
  if ((bit & (kHalves | DtypesOf(OARLOCK_INT16, OARLOCK_UINT16))) != 0) return 2;
  if ((bit & DtypesOf(OARLOCK_FLOAT32, OARLOCK_INT32, OARLOCK_UINT32)) != 0) return 4;
  return dtype == OARLOCK_COMPLEX128 ? 16 : 8;
}

int64_t Product(const Ints& sizes, int64_t begin, int64_t end) {
  int64_t product = 1;
  for (int64_t i = begin; i < std::min<int64_t>(end, std::ssize(sizes)); ++i) product *= sizes[i];
  return product;
}

Ints PlainOrder(int64_t rank) {
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Ints ChannelsLast(int64_t rank) {
  Ints order = PlainOrder(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Ints Strides(const Ints& shape, const Ints& order) {
  Ints strides(shape.size());
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = stride;
    stride *= std::max<int64_t>(shape[*axis], 1);
  }
  return strides;
}

Ints Strides(const Ints& shape) { return Strides(shape, PlainOrder(std::ssize(shape))); }

Ints Meta::BroadcastStrides(const Ints& result) const {
  Ints repeated(result.size() - shape.size(), 0);
  for (int64_t axis = 0; axis < rank(); ++axis)
    repeated.push_back(shape[axis] == 1 ? 0 : strides[axis]);
  return repeated;
}

Lines Lines::Along(const Ints& shape, int64_t axis) {
  if (shape.empty()) return {};
  if (axis < 0) axis += std::ssize(shape);
  return {Product(shape, 0, axis), shape[axis], Product(shape, axis + 1)};
}

}  // namespace oarlock::gpu
