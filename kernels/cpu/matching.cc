// Kernels that pair priors or detections with true boxes.
#include <algorithm>
#include <cmath>

#include "kernels/cpu/boxes.h"
#include "kernels/cpu/types.h"

namespace oarlock::cpu {
namespace {

constexpr double kLeastSimilarity = 1e-6;

void MatchGreedily(const KernelContext& ctx) {
  const Floats all = ReadFloats(ctx, "DistMat");
  const Ints offsets = RowOffsets(ctx, "DistMat");
  const int64_t columns = ctx.Input("DistMat").shape[1];
  Floats matches(ctx.Output("ColToRowMatchDist").numel(), -1);
  Floats similarities(matches.size());
  for (int64_t image = 0; image + 1 < std::ssize(offsets); ++image) {
    const int64_t rows = offsets[image + 1] - offsets[image];
    const Outline pairs = Outline(all).subspan(offsets[image] * columns, rows * columns);
    const Ints order = BestAbove(pairs, kLeastSimilarity, -1);
    const auto match = [&](int64_t pair) {
      const int64_t at = image * columns + pair % columns;
      const int64_t row = pair / columns;
      if (matches[at] >= 0) return false;
      matches[at] = static_cast<double>(row);
      similarities[at] = pairs[pair];
      return true;
    };
    std::vector<bool> is_taken(rows);
    for (const int64_t pair : order) {
      if (!is_taken[pair / columns]) is_taken[pair / columns] = match(pair);
    }
    if (ctx.String("match_type") != "per_prediction") continue;
    const double least = ctx.Float("dist_threshold");
    for (const int64_t pair : order) {
      if (pairs[pair] >= least) match(pair);
    }
  }
  Write(ctx, "ColToRowMatchIndices", matches);
  Write(ctx, "ColToRowMatchDist", similarities);
}

void MineHardExamples(const KernelContext& ctx) {
  const Shape& shape = ctx.Input("ClsLoss").shape;
  const bool takes_any = ctx.String("mining_type") == "hard_example";
  Floats losses = ReadFloats(ctx, "ClsLoss");
  if (takes_any && ctx.Has("LocLoss"))
    std::ranges::transform(losses, ReadFloats(ctx, "LocLoss"), losses.begin(), std::plus{});
  const Floats similarities = ReadFloats(ctx, "MatchDist");
  const Ints matches = ctx.InputTensor("MatchIndices").ToInts();
  const double most_similar = ctx.Float("neg_dist_threshold");
  Floats updated = takes_any ? Floats(matches.size(), -1) : Floats(matches.begin(), matches.end());
  std::vector<Floats> negatives(shape[0]);
  for (int64_t image = 0; image < shape[0]; ++image) {
    Ints chosen = Iota(image * shape[1], (image + 1) * shape[1]);
    const auto positives =
        std::ranges::count_if(chosen, [&](int64_t i) { return matches[i] >= 0; });
    const double wanted = std::fmin(static_cast<double>(positives) * ctx.Float("neg_pos_ratio"),
                                    static_cast<double>(shape[1]));
    std::erase_if(chosen, [&](int64_t i) {
      return !takes_any && (matches[i] >= 0 || !(similarities[i] < most_similar));
    });
    KeepBest(chosen, losses, takes_any ? ctx.Int("sample_size") : static_cast<int64_t>(wanted));
    std::ranges::sort(chosen);
    for (const int64_t i : chosen) {
      updated[i] = static_cast<double>(matches[i]);
      if (matches[i] < 0) negatives[image].push_back(static_cast<double>(i % shape[1]));
    }
  }
  WriteSequences(ctx, "NegIndices", negatives);
  Write(ctx, "UpdatedMatchIndices", updated);
}

// For each class: its number of true boxes, and rows (score, 0 or 1) of its detections.
struct Tally {
  explicit Tally(int64_t classes) : truths(classes), hits(classes), misses(classes) {}

  Floats truths;
  std::vector<Floats> hits;
  std::vector<Floats> misses;
};

Tally EarlierTally(const KernelContext& ctx) {
  const int64_t classes = ctx.Int("class_num");
  Tally tally(classes);
  if (!ctx.Has("HasState") || ctx.InputTensor("HasState").ToInts()[0] == 0) return tally;
  OARLOCK_CHECK(ctx.Has("PosCount") && ctx.Has("TruePos") && ctx.Has("FalsePos"),
                "HasState is not 0, so PosCount, TruePos and FalsePos must all be given");
  const Ints counts = ctx.InputTensor("PosCount").ToInts();
  OARLOCK_CHECK(std::ssize(counts) == classes, "input PosCount must have ", classes,
                " elements, but got ", ctx.Input("PosCount"));
  tally.truths.assign(counts.begin(), counts.end());
  for (const auto& [slot, lists] :
       {std::pair{"TruePos", &tally.hits}, {"FalsePos", &tally.misses}}) {
    OARLOCK_CHECK(MayEqual(ctx.Input(slot).shape, Shape{kUnknown, 2}), "input ", slot,
                  " must have 2 columns, but got ", ctx.Input(slot));
    const Ints offsets = RowOffsets(ctx, slot);
    OARLOCK_CHECK(std::ssize(offsets) == classes + 1, "input ", slot, " must have a sequence for ",
                  "each of ", classes, " classes, but has ", offsets.size() - 1);
    const Floats rows = ReadFloats(ctx, slot);
    for (int64_t label = 0; label < classes; ++label)
      (*lists)[label].assign(rows.begin() + 2 * offsets[label],
                             rows.begin() + 2 * offsets[label + 1]);
  }
  for (int64_t label = 0; label < classes; ++label) {
    OARLOCK_CHECK(tally.hits[label].size() == tally.misses[label].size(),
                  "TruePos and FalsePos must have one LoD, but differ for class ", label);
  }
  return tally;
}

int64_t ClassOf(Outline row, int64_t classes) {
  OARLOCK_CHECK_AS(kIndex, 0 <= row[0] && row[0] < static_cast<double>(classes),
                   "a class must be in [0, ", classes, "), but got ", row[0]);
  return static_cast<int64_t>(row[0]);
}

Floats Column(const Floats& rows, int64_t width, int64_t column) {
  Floats values;
  for (int64_t i = column; i < std::ssize(rows); i += width) values.push_back(rows[i]);
  return values;
}

void AddBatch(const KernelContext& ctx, Tally& tally) {
  const int64_t classes = ctx.Int("class_num");
  const int64_t width = ctx.Input("Label").shape[1];
  const Floats truths = ReadFloats(ctx, "Label");
  const Floats found = ReadFloats(ctx, "DetectRes");
  const Floats scores = Column(found, 6, 1);
  const Ints truth_offsets = RowOffsets(ctx, "Label");
  const Ints found_offsets = RowOffsets(ctx, "DetectRes");
  const bool skips_difficult = width == 6 && !ctx.Bool("evaluate_difficult");
  const auto counts = [&](int64_t i) { return !skips_difficult || truths[i * width + 1] == 0; };
  for (int64_t i = 0; i < truth_offsets.back(); ++i)
    tally.truths[ClassOf(OutlineAt(truths, i, width), classes)] += counts(i) ? 1 : 0;
  std::vector<bool> is_claimed(truth_offsets.back());
  for (size_t image = 0; image + 1 < found_offsets.size(); ++image) {
    Ints order = Iota(found_offsets[image], found_offsets[image + 1]);
    KeepBest(order, scores);
    for (const int64_t detection : order) {
      const Outline row = OutlineAt(found, detection, 6);
      const int64_t label = ClassOf(row, classes);
      const Box box = Clipped({row[2], row[3], row[4], row[5]}, 1, 1);
      int64_t best = -1;
      double most = ctx.Float("overlap_threshold");
      for (int64_t i = truth_offsets[image]; i < truth_offsets[image + 1]; ++i) {
        const Outline truth = OutlineAt(truths, i, width);
        const double overlap = Overlap(box, truth.last(4), 0);
        if (ClassOf(truth, classes) != label || !(overlap > most)) continue;
        most = overlap;
        best = i;
      }
      if (best >= 0 && !counts(best)) continue;
      const double hit = best >= 0 && !is_claimed[best] ? 1 : 0;
      if (best >= 0) is_claimed[best] = true;
      tally.hits[label].insert(tally.hits[label].end(), {row[1], hit});
      tally.misses[label].insert(tally.misses[label].end(), {row[1], 1 - hit});
    }
  }
}

double AveragePrecision(const Tally& tally, int64_t label, bool at_eleven_points) {
  const Floats scores = Column(tally.hits[label], 2, 0);
  Ints order = Iota(0, std::ssize(scores));
  KeepBest(order, scores);
  std::array<double, 11> best_from{};
  double hits = 0;
  double misses = 0;
  double area = 0;
  for (const int64_t i : order) {
    const double hit = tally.hits[label][2 * i + 1];
    hits += hit;
    misses += tally.misses[label][2 * i + 1];
    const double precision = hits == 0 ? 0 : hits / (hits + misses);
    area += precision * hit / tally.truths[label];
    for (int tenths = 0; tenths <= 10 && tenths * tally.truths[label] <= 10 * hits; ++tenths)
      best_from[tenths] = std::max(best_from[tenths], precision);
  }
  if (!at_eleven_points) return area;
  double mean = 0;
  for (const double precision : best_from) mean += precision / 11;
  return mean;
}

void MeanAveragePrecision(const KernelContext& ctx) {
  Tally tally = EarlierTally(ctx);
  AddBatch(ctx, tally);
  double sum = 0;
  double classes = 0;
  for (int64_t label = 0; label < ctx.Int("class_num"); ++label) {
    if (tally.truths[label] <= 0 || label == ctx.Int("background_label")) continue;
    sum += AveragePrecision(tally, label, ctx.String("ap_type") == "11point");
    ++classes;
  }
  Write(ctx, "MAP", {classes == 0 ? 0 : sum / classes});
  Write(ctx, "AccumPosCount", tally.truths);
  WriteSequences(ctx, "AccumTruePos", tally.hits);
  WriteSequences(ctx, "AccumFalsePos", tally.misses);
}

}  // namespace

OARLOCK_REGISTER() {
  RegisterKernel("bipartite_match", kCpu, FloatTypes::kSet, "loop", MatchGreedily);
  RegisterKernel("mine_hard_examples", kCpu, FloatTypes::kSet, "loop", MineHardExamples);
  RegisterKernel("detection_map", kCpu, FloatTypes::kSet, "loop", MeanAveragePrecision);
}

}  // namespace oarlock::cpu
