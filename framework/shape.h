#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "framework/data_type.h"

namespace oarlock {

using Ints = std::vector<int64_t>;
using Shape = Ints;

// A size that is not known while a Program is built, or that depends on data.
inline constexpr int64_t kUnknown = -1;
inline constexpr int64_t kMaxRank = 32;

bool IsKnown(const Shape& shape);
// Whether the known sizes but zeros multiply to 2^56 at most. A tensor that is only declared, or is
// empty, could else have sizes at which a shape rule would overflow.
bool HasSaneSizes(const Shape& shape);

// Sums and products of sizes. kUnknown passes through, and overflow throws.
int64_t AddSizes(int64_t a, int64_t b);
int64_t MultiplySizes(int64_t a, int64_t b);
int64_t Numel(std::span<const int64_t> shape);
int64_t Numel(const Shape& shape, int64_t begin, int64_t end);

// Throws unless the shape is known and its bytes can be counted.
size_t ByteSize(DataType dtype, const Shape& shape);

constexpr bool MayEqual(int64_t a, int64_t b) { return a == b || a == kUnknown || b == kUnknown; }
bool MayEqual(const Shape& a, const Shape& b);

// Counts a negative axis from the end, and throws if it is out of range. `what` names it.
int64_t NormalizeAxis(int64_t axis, int64_t rank, std::string_view what = "axis");

Shape Dims(const Shape& shape, int64_t begin, int64_t end);
Shape Concatenated(Shape front, const Shape& back);
Ints Iota(int64_t begin, int64_t end);

// A shape seen as [outer, size, inner] around one axis. Rank 0 counts as [1].
struct AxisSplit {
  AxisSplit(const Shape& shape, int64_t axis);
  int64_t outer = 1;
  int64_t size = 1;
  int64_t inner = 1;
};

// The order of a tensor's axes in memory, outermost first. Empty means row-major, or "plain".
// Tensors take other layouts only inside a Plan.
using Layout = Ints;

Layout ChannelsLast(int64_t rank);
Ints Strides(const Shape& shape, const Layout& layout = {});

// Whether both layouts put every element at the same offset, as different ones can where a size
// is 1.
bool SameMemoryOrder(const Shape& shape, const Layout& a, const Layout& b);

}  // namespace oarlock
