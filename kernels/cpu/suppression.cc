// Kernels that turn a detector's overlapping boxes into detections.
#include <algorithm>
#include <cmath>

#include "kernels/cpu/boxes.h"
#include "kernels/cpu/types.h"
#include "platform/parallel.h"

namespace oarlock::cpu {
namespace {

// The candidates of one class in one image.
struct Candidates {
  Floats outlines;
  Floats scores;
  Floats indices;  // In the input.
};

// Those of one image.
class Detections {
 public:
  void Add(int64_t label, const Candidates& from, int64_t i, int64_t size) {
    const Outline outline = OutlineAt(from.outlines, i, size);
    rows_.insert(rows_.end(), {static_cast<double>(label), from.scores[i]});
    rows_.insert(rows_.end(), outline.begin(), outline.end());
    scores_.push_back(from.scores[i]);
    indices_.push_back(from.indices[i]);
  }

  // Gives the `most` best: by score, or else as they were added.
  void Take(int64_t most, bool by_score, Floats& rows, Floats& indices) const {
    Ints order = Iota(0, std::ssize(scores_));
    KeepBest(order, scores_, most);
    if (!by_score) std::ranges::sort(order);
    for (const int64_t i : order) {
      const Outline row = OutlineAt(rows_, i, std::ssize(rows_) / std::ssize(scores_));
      rows.insert(rows.end(), row.begin(), row.end());
      indices.push_back(indices_[i]);
    }
  }

 private:
  Floats rows_;
  Floats scores_;
  Floats indices_;
};

void Detect(const KernelContext& ctx, bool by_score, FunctionRef<Detections(int64_t)> in_image) {
  const TensorMeta& out = ctx.Output("Out");
  std::vector<Floats> rows(out.lod.sequences[0]);
  std::vector<Floats> indices(rows.size());
  ParallelFor(std::ssize(rows), 1, [&](int64_t begin, int64_t end) {
    for (int64_t image = begin; image < end; ++image)
      in_image(image).Take(ctx.Int("keep_top_k"), by_score, rows[image], indices[image]);
  });
  WriteSequences(ctx, "Out", rows);
  WriteSequences(ctx, "Index", indices);
  for (const char* slot : {"RoisNum", "NmsRoisNum"}) Write(ctx, slot, RowCounts(indices, 1));
}

// Merges each run of neighbours that overlap into its first, and returns the runs.
Candidates Merged(const Candidates& all, const Suppression& rule) {
  Candidates runs;
  for (int64_t i = 0; i < std::ssize(all.scores); ++i) {
    const Outline next = OutlineAt(all.outlines, i, rule.size);
    const int64_t last = std::ssize(runs.scores) - 1;
    if (last < 0 || !(Overlap(next, OutlineAt(runs.outlines, last, rule.size), rule.far_corner) >
                      rule.threshold)) {
      runs.outlines.insert(runs.outlines.end(), next.begin(), next.end());
      runs.scores.push_back(all.scores[i]);
      runs.indices.push_back(all.indices[i]);
      continue;
    }
    runs.scores[last] += all.scores[i];
    const double share = runs.scores[last] == 0 ? 0 : all.scores[i] / runs.scores[last];
    for (int64_t k = 0; k < rule.size; ++k) {
      double& coordinate = runs.outlines[last * rule.size + k];
      coordinate += share * (next[k] - coordinate);
    }
  }
  return runs;
}

// Lowers the scores of `order`, which is by score, and returns those that stay high enough.
Ints Decayed(const KernelContext& ctx, Candidates& all, const Ints& order,
             const Suppression& rule) {
  const bool is_gaussian = ctx.Bool("use_gaussian");
  const double sigma = ctx.Float("gaussian_sigma");
  Floats most_hidden(order.size());
  Ints kept;
  for (size_t i = 0; i < order.size(); ++i) {
    double decay = 1;
    for (size_t j = 0; j < i; ++j) {
      const double overlap = Overlap(OutlineAt(all.outlines, order[i], rule.size),
                                     OutlineAt(all.outlines, order[j], rule.size), rule.far_corner);
      most_hidden[i] = std::max(most_hidden[i], overlap);
      const double own = most_hidden[j];
      decay = std::min(decay, is_gaussian ? std::exp((own * own - overlap * overlap) * sigma)
                                          : (1 - overlap) / (1 - own));
    }
    all.scores[order[i]] *= decay;
    if (all.scores[order[i]] > ctx.Float("post_threshold")) kept.push_back(order[i]);
  }
  return kept;
}

void ListKept(const KernelContext& ctx) {
  const Floats boxes = ReadFloats(ctx, "Boxes");
  const Floats scores = ReadFloats(ctx, "Scores");
  const Floats limits = ReadFloats(ctx, "Limits");
  const AxisSplit sizes(ctx.Input("Scores").shape, 1);
  const int64_t count = sizes.inner;
  Floats rows;
  for (int64_t image = 0; limits[0] >= 1 && image < sizes.outer; ++image) {
    const Floats own(boxes.begin() + image * count * 4, boxes.begin() + (image + 1) * count * 4);
    const auto most = static_cast<int64_t>(std::min(limits[0], static_cast<double>(count)));
    for (int64_t label = 0; label < sizes.size; ++label) {
      const auto line = std::span(scores).subspan((image * sizes.size + label) * count, count);
      for (const int64_t box :
           Suppression{limits[1], 1, 0}.Keep(own, BestAbove(line, limits[2], -1), most)) {
        for (const int64_t index : {image, label, box}) rows.push_back(static_cast<double>(index));
      }
    }
  }
  Write(ctx, "Out", rows);
}

void SuppressByClass(const KernelContext& ctx) {
  const bool decays = ctx.def().type == "matrix_nms";
  const bool merges = ctx.def().type == "locality_aware_nms";
  const Floats outlines = ReadFloats(ctx, "BBoxes");
  const Floats scores = ReadFloats(ctx, "Scores");
  const Shape& shape = ctx.Input("Scores").shape;
  const int64_t classes = shape[1];
  const bool is_ragged = shape.size() == 2;
  const Ints offsets = is_ragged ? RowOffsets(ctx, "BBoxes", "RoisNum") : Ints{};
  const Suppression rule{decays ? 0 : ctx.Float("nms_threshold"), decays ? 1 : ctx.Float("nms_eta"),
                         ctx.Bool("normalized") ? 0.0 : 1.0, ctx.Input("BBoxes").shape[2]};
  const double least = ctx.Float("score_threshold");

  const auto candidates = [&](int64_t image, int64_t label) {
    Candidates found;
    const int64_t count = is_ragged ? offsets[image + 1] - offsets[image] : shape[2];
    for (int64_t i = 0; i < count; ++i) {
      const int64_t index = is_ragged ? (offsets[image] + i) * classes + label : image * count + i;
      const double score = scores[is_ragged ? index : (image * classes + label) * count + i];
      if (!merges && !(score > least)) continue;
      const Outline outline = OutlineAt(outlines, index, rule.size);
      found.outlines.insert(found.outlines.end(), outline.begin(), outline.end());
      found.scores.push_back(score);
      found.indices.push_back(static_cast<double>(index));
    }
    return merges ? Merged(found, rule) : found;
  };
  Detect(ctx, decays, [&](int64_t image) {
    Detections detections;
    for (int64_t label = 0; label < classes; ++label) {
      if (label == ctx.Int("background_label")) continue;
      Candidates all = candidates(image, label);
      const Ints order = BestAbove(all.scores, least, ctx.Int("nms_top_k"));
      Ints kept = decays ? Decayed(ctx, all, order, rule) : rule.Keep(all.outlines, order);
      if (is_ragged) std::ranges::sort(kept);
      for (const int64_t i : kept) detections.Add(label, all, i, rule.size);
    }
    return detections;
  });
}

void Retinanet(const KernelContext& ctx) {
  struct Level {
    Floats deltas;
    Floats scores;
    Floats anchors;
  };
  std::vector<Level> levels;
  levels.reserve(ctx.Count("BBoxes"));
  for (size_t i = 0; i < ctx.Count("BBoxes"); ++i) {
    levels.push_back({ReadFloats(ctx, "BBoxes", i), ReadFloats(ctx, "Scores", i),
                      ReadFloats(ctx, "Anchors", i)});
  }
  const Floats infos = ReadFloats(ctx, "ImInfo");
  const int64_t classes = ctx.Input("Scores").shape[2];
  const Suppression rule{ctx.Float("nms_threshold"), ctx.Float("nms_eta"), 1};
  Detect(ctx, true, [&](int64_t image) {
    const Outline info = OutlineAt(infos, image, 3);
    std::vector<Candidates> by_class(classes);
    for (const Level& level : levels) {
      const int64_t anchors = std::ssize(level.anchors) / 4;
      const Outline scores = OutlineAt(level.scores, image, anchors * classes);
      // The coarsest level has so few boxes that all of them count.
      const double least = &level == &levels.back() ? 0 : ctx.Float("score_threshold");
      for (const int64_t i : BestAbove(scores, least, ctx.Int("nms_top_k"))) {
        const Outline d = OutlineAt(level.deltas, image * anchors + i / classes);
        Box box = Decoded(OutlineAt(level.anchors, i / classes), {d[0], d[1], d[2], d[3]}, 1);
        for (double& coordinate : box) coordinate /= info[2];
        box = Clipped(box, std::round(info[1] / info[2]) - 1, std::round(info[0] / info[2]) - 1);
        Candidates& own = by_class[i % classes];
        own.outlines.insert(own.outlines.end(), box.begin(), box.end());
        own.scores.push_back(scores[i]);
        own.indices.push_back(static_cast<double>(i));
      }
    }
    Detections detections;
    for (int64_t label = 0; label < classes; ++label) {
      const Candidates& all = by_class[label];
      Ints order = Iota(0, std::ssize(all.scores));
      KeepBest(order, all.scores);
      for (const int64_t i : rule.Keep(all.outlines, order)) detections.Add(label + 1, all, i, 4);
    }
    return detections;
  });
}

void SuppressInOrder(const KernelContext& ctx) {
  const int64_t count = ctx.Input("Boxes").shape[0];
  Ints kept =
      Suppression{ctx.Float("iou_threshold"), 1, 0}.Keep(ReadFloats(ctx, "Boxes"), Iota(0, count));
  kept.resize(count);
  std::ranges::copy(kept, ctx.Out<int64_t>("KeepBoxesIdxs"));
}

}  // namespace

OARLOCK_REGISTER() {
  RegisterKernel("nms_by_class", kCpu, FloatTypes::kSet, "loop", ListKept);
  for (const char* type :
       {"multiclass_nms", "multiclass_nms2", "multiclass_nms3", "locality_aware_nms", "matrix_nms"})
    RegisterKernel(type, kCpu, FloatTypes::kSet, "loop", SuppressByClass);
  RegisterKernel("retinanet_detection_output", kCpu, FloatTypes::kSet, "loop", Retinanet);
  RegisterKernel("nms", kCpu, FloatTypes::kSet, "loop", SuppressInOrder);
}

}  // namespace oarlock::cpu
