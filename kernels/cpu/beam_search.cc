// One step of a beam search.
#include <algorithm>
#include <cmath>

#include "kernels/cpu/ragged.h"
#include "kernels/cpu/types.h"

namespace oarlock::cpu {
namespace {

// The rows at which each source's prefixes begin.
Ints SourceOffsets(const KernelContext& ctx) {
  const char* slot = ctx.Input("scores").lod.empty() ? "pre_ids" : "scores";
  RowOffsets(ctx, slot);
  const LoD& lod = ctx.InputTensor(slot).lod();
  Ints offsets = lod[ctx.Int("level")];
  for (size_t level = ctx.Int("level") + 1; level < lod.size(); ++level) {
    for (int64_t& offset : offsets) offset = lod[level][offset];
  }
  return offsets;
}

void Step(const KernelContext& ctx) {
  const Ints sources = SourceOffsets(ctx);
  const Ints last_ids = ctx.InputTensor("pre_ids").ToInts();
  const Floats last_scores = ReadFloats(ctx, "pre_scores");
  const Ints ids = ctx.Has("ids") ? ctx.InputTensor("ids").ToInts() : Ints{};
  const int64_t end_id = ctx.Int("end_id");
  const int64_t width = Numel(ctx.Input("scores").shape, 1, ctx.Input("scores").rank());
  const bool is_accumulated = ctx.Bool("is_accumulated");
  const auto has_ended = [&](int64_t candidate) { return last_ids[candidate / width] == end_id; };
  Floats scores = ReadFloats(ctx, "scores");
  for (int64_t i = 0; i < std::ssize(scores); ++i) {
    if (has_ended(i)) {
      scores[i] = last_scores[i / width];
    } else if (!is_accumulated) {
      scores[i] = last_scores[i / width] + std::log(scores[i]);
    }
  }

  Ints chosen;
  for (size_t source = 0; source + 1 < sources.size(); ++source) {
    Ints best = Iota(sources[source] * width, sources[source + 1] * width);
    // A prefix that has ended has one way to go on.
    std::erase_if(best, [&](int64_t i) { return has_ended(i) && i % width > 0; });
    KeepBest(best, scores, ctx.Int("beam_size"));
    if (std::ranges::all_of(best, has_ended)) continue;
    std::ranges::stable_sort(best, {}, [&](int64_t i) { return i / width; });
    chosen.insert(chosen.end(), best.begin(), best.end());
  }

  Ints children(last_ids.size());
  Floats parents;
  Floats chosen_scores;
  Tensor& out = ctx.AllocateOutput("selected_ids", {std::ssize(chosen), 1});
  auto* next_id = out.mutable_data<int64_t>();
  for (const int64_t i : chosen) {
    const int64_t parent = i / width;
    *next_id++ = has_ended(i) ? end_id : ids.empty() ? i % width : ids[i];
    ++children[parent];
    parents.push_back(static_cast<double>(parent));
    chosen_scores.push_back(scores[i]);
  }
  out.set_lod({sources, LoDFromLengths({children})[0]});
  Write(ctx, "selected_scores", chosen_scores, out.lod());
  Write(ctx, "parent_idx", parents);
}

}  // namespace

OARLOCK_REGISTER() { RegisterKernel("beam_search", kCpu, {DataType::kInt64}, "loop", Step); }

}  // namespace oarlock::cpu
