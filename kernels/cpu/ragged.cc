#include "kernels/cpu/ragged.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/types.h"

namespace oarlock::cpu {

Floats ReadFloats(const KernelContext& ctx, std::string_view slot, size_t index) {
  const Tensor& tensor = ctx.InputTensor(slot, index);
  return FloatTypes::Visit(tensor.dtype(), [&]<class T>(T) {
    return Floats(tensor.data<T>(), tensor.data<T>() + tensor.numel());
  });
}

Ints RowOffsets(const KernelContext& ctx, std::string_view slot, std::string_view counts,
                size_t index) {
  const Tensor& tensor = ctx.InputTensor(slot, index);
  const int64_t rows = tensor.shape()[0];
  const LoD lod = ctx.Has(counts, index) ? LoDFromLengths({ctx.InputTensor(counts, index).ToInts()})
                                         : tensor.lod();
  if (lod.empty()) return {0, rows};
  OARLOCK_CHECK(lod.back().back() == rows, "the sequences of input ", slot, " must add up to its ",
                rows, " rows, but add up to ", lod.back().back());
  return lod.back();
}

namespace {

bool IsWanted(const KernelContext& ctx, std::string_view slot, size_t index) {
  const int position = ctx.def().FindOutput(slot);
  if (position < 0) return false;
  const auto& ids = ctx.call().outputs[position];
  return index < ids.size() && ids[index] != kNoValue;
}

}  // namespace

void Write(const KernelContext& ctx, std::string_view slot, const Floats& values, LoD lod,
           size_t index) {
  if (!IsWanted(ctx, slot, index)) return;
  Shape shape = ctx.Output(slot, index).shape;
  const bool is_allocated = IsKnown(shape);
  if (!is_allocated) shape[0] = std::ssize(values) / Numel(shape, 1, std::ssize(shape));
  Tensor& out =
      is_allocated ? ctx.OutputTensor(slot, index) : ctx.AllocateOutput(slot, shape, index);
  RealTypes::Visit(out.dtype(), [&]<class T>(T) {
    std::ranges::transform(values, out.mutable_data<T>(),
                           [](double x) { return static_cast<T>(x); });
    return true;
  });
  if (!lod.empty()) out.set_lod(std::move(lod));
}

void WriteSequences(const KernelContext& ctx, std::string_view slot,
                    const std::vector<Floats>& sequences, size_t index) {
  if (!IsWanted(ctx, slot, index)) return;
  Floats values;
  Ints offsets{0};
  for (const Floats& sequence : sequences) {
    values.insert(values.end(), sequence.begin(), sequence.end());
    offsets.push_back(std::ssize(values) / ctx.Output(slot, index).shape[1]);
  }
  Write(ctx, slot, values, {offsets}, index);
}

Floats RowCounts(const std::vector<Floats>& sequences, int64_t width) {
  Floats counts;
  for (const Floats& sequence : sequences)
    counts.push_back(static_cast<double>(sequence.size()) / static_cast<double>(width));
  return counts;
}

void KeepBest(Ints& indices, std::span<const double> scores, int64_t most) {
  std::ranges::stable_sort(indices, [&](int64_t a, int64_t b) {
    return scores[a] > scores[b] || (std::isnan(scores[b]) && !std::isnan(scores[a]));
  });
  if (0 <= most && most < std::ssize(indices)) indices.resize(most);
}

Ints BestAbove(std::span<const double> scores, double threshold, int64_t most) {
  Ints indices;
  for (int64_t i = 0; i < std::ssize(scores); ++i) {
    if (scores[i] > threshold) indices.push_back(i);
  }
  KeepBest(indices, scores, most);
  return indices;
}

}  // namespace oarlock::cpu
