#pragma once

#include <array>

#include "framework/kernel.h"

namespace oarlock::cpu {

inline constexpr size_t kMostOperands = 4;

// `rows` runs of `count` elements. Operand 0 is the output. Steps are in elements.
struct Tile {
  template <class T>
  T* Row(size_t operand, int64_t row) const {
    return reinterpret_cast<T*>(data[operand]) + row * row_steps[operand];
  }

  int64_t rows = 1;
  int64_t count = 1;
  std::array<std::byte*, kMostOperands> data{};
  std::array<int64_t, kMostOperands> steps{};
  std::array<int64_t, kMostOperands> row_steps{};
};

using TileLoop = void (*)(const Tile&);

// Of prim.where, or of a binary primitive on floats. Null where it has no loop on vectors.
TileLoop VectorTileLoop(std::string_view type, DataType dtype);

// Walks several strided operands in step, in the memory order of the first, on all threads. All
// broadcasting happens here, so that typed loops see nothing but tiles.
class StridedLoop {
 public:
  struct Operand {
    Ints strides;
    DataType dtype;
  };

  StridedLoop(const Shape& shape, const std::vector<Operand>& operands, TileLoop loop);

  // Gives up the output's order, so that a tile spans the innermost axis of the first input too.
  // RunPart is then of no use.
  StridedLoop& WalkAcrossInput();

  void Run(std::byte* output, std::initializer_list<const std::byte*> inputs) const;
  // Only the output's elements [begin, end), on this thread. `part` is where those go.
  void RunPart(std::byte* part, const std::byte* input, int64_t begin, int64_t end) const;

 private:
  struct Axis {
    int64_t size = 1;
    std::array<int64_t, kMostOperands> strides{};
  };

  // `whole` points at the output's element `skipped`.
  void RunRange(Tile whole, int64_t begin, int64_t end, int64_t skipped = 0) const;

  std::vector<Axis> axes_;  // Innermost first; at least two.
  std::array<int64_t, kMostOperands> element_bytes_{};
  int64_t numel_;
  TileLoop loop_;
};

// The value's strides as an operand of `shape`: 0 wherever it is repeated.
Ints BroadcastStrides(const TensorMeta& meta, const Shape& shape);

// A kernel that computes Out from these inputs, broadcast and in whatever layout they lie.
Kernel PrepareElementwise(PrepareContext& ctx, const Strings& inputs, TileLoop loop);

// Copies elements from one strided view to another.
StridedLoop StridedCopy(DataType dtype, const Shape& shape, const Ints& to, const Ints& from);

// memcpy and memset, on all threads.
void CopyBytes(std::byte* to, const std::byte* from, size_t bytes);
void FillZeros(Tensor& tensor);

}  // namespace oarlock::cpu
