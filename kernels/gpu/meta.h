#pragma once

#include <cstdint>
#include <vector>

#include "platform/plugin.h"

// Dtypes and shapes as the plug-in table gives them.
namespace oarlock::gpu {

using Ints = std::vector<int64_t>;
using Dtypes = uint64_t;

template <class... Each>
constexpr Dtypes DtypesOf(Each... dtypes) {
  return (OARLOCK_DTYPE_BIT(dtypes) | ...);
}

inline constexpr Dtypes kHalves = DtypesOf(OARLOCK_FLOAT16, OARLOCK_BFLOAT16);
inline constexpr Dtypes kFloats = kHalves | DtypesOf(OARLOCK_FLOAT32, OARLOCK_FLOAT64);
inline constexpr Dtypes kComplexes = DtypesOf(OARLOCK_COMPLEX64, OARLOCK_COMPLEX128);
inline constexpr Dtypes kAnyType = ~Dtypes{0};

constexpr bool IsHalf(OarlockDtype dtype) { return (DtypesOf(dtype) & kHalves) != 0; }
int64_t SizeOf(OarlockDtype dtype);

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
int64_t Product(const Ints& sizes, int64_t begin = 0, int64_t end = INT64_MAX);

// Orders of axes in memory, outermost first.
Ints PlainOrder(int64_t rank);
Ints ChannelsLast(int64_t rank);
Ints Strides(const Ints& shape, const Ints& order);
Ints Strides(const Ints& shape);

struct Meta {
  int64_t rank() const { return static_cast<int64_t>(shape.size()); }
  int64_t numel() const { return Product(shape); }
  int64_t row_size() const { return Product(shape, 1); }
  bool sparse() const { return height >= 0; }
  // Its strides as an operand of `result`: 0 wherever it is repeated.
  Ints BroadcastStrides(const Ints& result) const;

  OarlockDtype dtype;
  Ints shape;
  Ints strides;
  Ints order;
  int64_t height;
  int64_t lod_levels;
};

// A shape seen as [outer, size, inner] around one axis. Rank 0 counts as [1].
struct Lines {
  static Lines Along(const Ints& shape, int64_t axis);

  constexpr int64_t count() const { return outer * inner; }
  // The offset of element `k` of a line.
  constexpr int64_t At(int64_t line, int64_t k) const {
    return (line / inner * size + k) * inner + line % inner;
  }
  // The reverse.
  constexpr int64_t LineOf(int64_t at) const { return at / inner / size * inner + at % inner; }
  constexpr int64_t PositionOf(int64_t at) const { return at / inner % size; }
  constexpr Lines WithSize(int64_t other) const { return {outer, other, inner}; }

  int64_t outer = 1;
  int64_t size = 1;
  int64_t inner = 1;
};

// Elements in the GPU's memory. `data` is null for a slot that is absent.
struct Array {
  void* data = nullptr;
  OarlockDtype dtype = OARLOCK_FLOAT32;
};

}  // namespace oarlock::gpu
