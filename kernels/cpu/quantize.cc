// prim.quantize and prim.dequantize.
#include <algorithm>
#include <limits>

#include "kernels/cpu/types.h"
#include "platform/parallel.h"

namespace oarlock::cpu {
namespace {

template <class Code>
void Convert(const float* x, float scale, Code zero, int64_t count, Code* out) {
  // Adding it leaves no fraction, and rounds halves to even.
  constexpr float kRounder = 0x1.8p23F;
  const auto low = static_cast<float>(std::numeric_limits<Code>::min() - zero);
  const auto high = static_cast<float>(std::numeric_limits<Code>::max() - zero);
  for (int64_t i = 0; i < count; ++i) {
    const float held = std::min(std::max(low, x[i] / scale), high);
    out[i] = static_cast<Code>(static_cast<int32_t>(held + kRounder - kRounder) + zero);
  }
}

template <class Code>
void Convert(const Code* x, float scale, Code zero, int64_t count, float* out) {
  for (int64_t i = 0; i < count; ++i) out[i] = static_cast<float>(x[i] - zero) * scale;
}

template <class From, class To, class Code>
Kernel PrepareCoding(PrepareContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  const bool is_uniform = ctx.Input("Scale").numel() == 1;
  if (is_uniform) ctx.SetOutputLayout("Out", ctx.KeepLayout("X"));
  const AxisSplit split =
      is_uniform ? AxisSplit({1, x.numel()}, 0) : AxisSplit(x.shape, ctx.Int("axis"));
  return [split](const KernelContext& run) {
    const From* from = run.In<From>("X");
    const float* scales = run.In<float>("Scale");
    const Code* zeros = run.In<Code>("Zero");
    To* to = run.Out<To>("Out");
    ParallelFor(split.outer * split.size * split.inner, kGrain, [&](int64_t begin, int64_t end) {
      while (begin < end) {
        const int64_t index = begin / split.inner % split.size;
        const int64_t count = std::min(end - begin, split.inner - begin % split.inner);
        Convert<Code>(from + begin, scales[index], zeros != nullptr ? zeros[index] : Code{}, count,
                      to + begin);
        begin += count;
      }
    });
  };
}

}  // namespace

OARLOCK_REGISTER() {
  RegisterShortcut("prim.quantize", {DataType::kFloat32}, "loop", [](PrepareContext& ctx) {
    return ctx.Output("Out").dtype == DataType::kInt8 ? PrepareCoding<float, int8_t, int8_t>(ctx)
                                                      : PrepareCoding<float, uint8_t, uint8_t>(ctx);
  });
  RegisterShortcut("prim.dequantize", {DataType::kInt8}, "loop",
                   PrepareCoding<int8_t, float, int8_t>);
  RegisterShortcut("prim.dequantize", {DataType::kUInt8}, "loop",
                   PrepareCoding<uint8_t, float, uint8_t>);
}

}  // namespace oarlock::cpu
