#include "framework/summary.h"

#include <algorithm>
#include <numeric>

namespace oarlock {
namespace {

// The tensor that holds the offsets may have further inner levels than the input.
std::optional<Ints> SummaryOfLoD(const OpContext& ctx, std::string_view slot, Summary summary) {
  auto* summarizer = dynamic_cast<Summarizer*>(&ctx.table());
  const LoDMeta& lod = ctx.Input(slot).lod;
  if (summarizer == nullptr || lod.empty()) return std::nullopt;
  return summarizer->Summarize(lod.source, summary);
}

template <int64_t (*kCombine)(int64_t, int64_t)>
std::optional<int64_t> FoldedLengths(const OpContext& ctx, std::string_view slot) {
  const std::optional<Ints> by_level = SummaryOfLoD(ctx, slot, [](const Tensor& tensor) {
    Ints folded;
    for (const Ints& lengths : LengthsFromLoD(tensor.lod()))
      folded.push_back(std::accumulate(lengths.begin(), lengths.end(), int64_t{0}, kCombine));
    return folded;
  });
  if (!by_level) return std::nullopt;
  return (*by_level)[ctx.Input(slot).lod.sequences.size() - 1];
}

int64_t Larger(int64_t a, int64_t b) { return std::max(a, b); }
int64_t CommonDivisor(int64_t a, int64_t b) { return std::gcd(a, b); }

}  // namespace

std::optional<Ints> SummaryOfElements(const OpContext& ctx, std::string_view slot,
                                      Summary summary) {
  auto* summarizer = dynamic_cast<Summarizer*>(&ctx.table());
  if (summarizer == nullptr) return std::nullopt;
  return summarizer->Summarize(ctx.call().inputs[ctx.def().InputIndex(slot)].at(0), summary);
}

std::optional<int64_t> LongestLength(const OpContext& ctx, std::string_view slot) {
  return FoldedLengths<Larger>(ctx, slot);
}

std::optional<int64_t> CommonDivisorOfLengths(const OpContext& ctx, std::string_view slot) {
  return FoldedLengths<CommonDivisor>(ctx, slot);
}

std::optional<Ints> Lengths(const OpContext& ctx, std::string_view slot, int64_t level) {
  const std::optional<Ints> all = SummaryOfLoD(ctx, slot, [](const Tensor& tensor) {
    Ints joined;
    for (const Ints& lengths : LengthsFromLoD(tensor.lod())) joined = Concatenated(joined, lengths);
    return joined;
  });
  if (!all) return std::nullopt;
  const Ints& counts = ctx.Input(slot).lod.sequences;
  level = NormalizeAxis(level, std::ssize(counts), "the level of the LoD");
  const int64_t first = std::accumulate(counts.begin(), counts.begin() + level, int64_t{0});
  return Dims(*all, first, first + counts[level]);
}

}  // namespace oarlock
