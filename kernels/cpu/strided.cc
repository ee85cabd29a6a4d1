#include "kernels/cpu/strided.h"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/panels.h"
#include "kernels/cpu/types.h"
#include "platform/parallel.h"

namespace oarlock::cpu {
namespace {

constexpr int64_t kByteGrain = 8 * kGrain;

template <class T>
void CopyTile(const Tile& tile) {
  const int64_t to_step = tile.steps[0];
  const int64_t from_step = tile.steps[1];
  const bool transposes = from_step > 1 && tile.row_steps[1] == 1 && tile.rows >= kWidestPack;
  if (sizeof(T) == sizeof(float) && to_step == 1 && tile.count >= kWidestPack &&
      (transposes || from_step == 0)) {
    // Vectors move bits unchanged, whatever they stand for.
    return PanelLoops::Best().copy(
        {tile.Row<float>(1, 0), tile.rows, tile.count, tile.row_steps[1], from_step},
        tile.Row<float>(0, 0), tile.row_steps[0]);
  }
  // A transposition reads in strips, whose cache lines then serve the following rows too.
  const int64_t strip = from_step > 1 ? 64 : tile.count;
  for (int64_t first = 0; first < tile.count; first += strip) {
    const int64_t count = std::min(strip, tile.count - first);
    for (int64_t row = 0; row < tile.rows; ++row) {
      T* to = tile.Row<T>(0, row) + first * to_step;
      const T* from = tile.Row<T>(1, row) + first * from_step;
      if (to_step == 1 && from_step == 1) {
        std::copy_n(from, count, to);
      } else if (to_step == 1 && from_step == 0) {
        std::fill_n(to, count, *from);
      } else {
        for (int64_t i = 0; i < count; ++i) to[i * to_step] = from[i * from_step];
      }
    }
  }
}

}  // namespace

StridedLoop::StridedLoop(const Shape& shape, const std::vector<Operand>& operands, TileLoop loop)
    : numel_(Numel(shape)), loop_(loop) {
  for (size_t i = 0; i < operands.size(); ++i) {
    element_bytes_.at(i) = static_cast<int64_t>(SizeOf(operands[i].dtype));
  }
  Ints order = Iota(0, numel_ == 0 ? 0 : std::ssize(shape));
  const Ints& leading = operands[0].strides;
  std::sort(order.begin(), order.end(),
            [&](int64_t a, int64_t b) { return leading[a] < leading[b]; });
  for (const int64_t index : order) {
    if (shape[index] == 1) continue;
    Axis axis{shape[index]};
    bool continues = !axes_.empty();
    for (size_t i = 0; i < operands.size(); ++i) {
      axis.strides[i] = operands[i].strides[index];
      continues = continues && axis.strides[i] == axes_.back().strides[i] * axes_.back().size;
    }
    if (continues) {
      axes_.back().size *= axis.size;
    } else {
      axes_.push_back(axis);
    }
  }
  if (axes_.size() < 2) axes_.resize(2);
}

StridedLoop& StridedLoop::WalkAcrossInput() {
  const auto inner = std::ranges::find(axes_, 1, [](const Axis& axis) { return axis.strides[1]; });
  if (inner != axes_.end() && inner > axes_.begin())
    std::rotate(axes_.begin() + 1, inner, inner + 1);
  return *this;
}

void StridedLoop::Run(std::byte* output, std::initializer_list<const std::byte*> inputs) const {
  Tile whole{.data = {output}, .steps = axes_[0].strides, .row_steps = axes_[1].strides};
  size_t next = 1;
  for (const std::byte* input : inputs) whole.data[next++] = const_cast<std::byte*>(input);
  ParallelFor(numel_, kGrain, [&](int64_t begin, int64_t end) { RunRange(whole, begin, end); });
}

void StridedLoop::RunPart(std::byte* part, const std::byte* input, int64_t begin,
                          int64_t end) const {
  RunRange({.data = {part, const_cast<std::byte*>(input)},
            .steps = axes_[0].strides,
            .row_steps = axes_[1].strides},
           begin, end, begin);
}

void StridedLoop::RunRange(Tile whole, int64_t begin, int64_t end, int64_t skipped) const {
  const int64_t width = axes_[0].size;
  while (begin < end) {
    Tile tile = whole;
    int64_t rest = begin;
    std::array<int64_t, kMostOperands> offsets{-skipped};
    for (const Axis& axis : axes_) {
      const int64_t index = rest % axis.size;
      rest /= axis.size;
      for (size_t i = 0; i < kMostOperands; ++i) offsets[i] += index * axis.strides[i];
    }
    for (size_t i = 0; i < kMostOperands; ++i) tile.data[i] += offsets[i] * element_bytes_[i];
    tile.count = std::min(width - begin % width, end - begin);
    if (tile.count == width) {
      tile.rows = std::min(axes_[1].size - begin / width % axes_[1].size, (end - begin) / width);
    }
    loop_(tile);
    begin += tile.rows * tile.count;
  }
}

Ints BroadcastStrides(const TensorMeta& meta, const Shape& shape) {
  Ints strides = meta.strides();
  for (int64_t axis = 0; axis < meta.rank(); ++axis) {
    if (meta.shape[axis] == 1) strides[axis] = 0;
  }
  return Concatenated(Ints(shape.size() - strides.size(), 0), strides);
}

Kernel PrepareElementwise(PrepareContext& ctx, const Strings& inputs, TileLoop loop) {
  const TensorMeta& out = ctx.Output("Out");
  Layout layout;
  std::vector<StridedLoop::Operand> operands(1);
  for (const std::string& slot : inputs) {
    const TensorMeta& input = ctx.Input(slot);
    ctx.KeepLayout(slot);
    if (layout.empty() && input.shape == out.shape) layout = input.layout;
    operands.push_back({BroadcastStrides(input, out.shape), input.dtype});
  }
  operands[0] = {Strides(out.shape, layout), out.dtype};
  ctx.SetOutputLayout("Out", layout);
  return [inputs, walk = StridedLoop(out.shape, operands, loop)](const KernelContext& run) {
    const auto input = [&](size_t i) {
      return i < inputs.size() ? run.InputTensor(inputs[i]).raw() : nullptr;
    };
    walk.Run(run.OutputTensor("Out").mutable_raw(), {input(0), input(1), input(2)});
  };
}

StridedLoop StridedCopy(DataType dtype, const Shape& shape, const Ints& to, const Ints& from) {
  return {shape, {{to, dtype}, {from, dtype}}, VisitSize(dtype, OARLOCK_FOR_TYPE(CopyTile))};
}

void CopyBytes(std::byte* to, const std::byte* from, size_t bytes) {
  if (to == from) return;
  ParallelFor(static_cast<int64_t>(bytes), kByteGrain, [&](int64_t begin, int64_t end) {
    std::memcpy(to + begin, from + begin, end - begin);
  });
}

void FillZeros(Tensor& tensor) {
  std::byte* data = tensor.mutable_raw();
  ParallelFor(static_cast<int64_t>(tensor.bytes()), kByteGrain,
              [&](int64_t begin, int64_t end) { std::memset(data + begin, 0, end - begin); });
}

}  // namespace oarlock::cpu
