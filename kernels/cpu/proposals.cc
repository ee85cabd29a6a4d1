// Kernels that propose regions, and sort them into the levels of a feature pyramid.
#include <algorithm>
#include <cmath>

#include "kernels/cpu/boxes.h"
#include "kernels/cpu/types.h"
#include "platform/parallel.h"

namespace oarlock::cpu {
namespace {

// An anchor of 16 pixels may grow to 1000.
constexpr double kMostGrowth = 1000.0 / 16;

void Append(Floats& to, Outline values) { to.insert(to.end(), values.begin(), values.end()); }

double FarCorner(const KernelContext& ctx) {
  return !ctx.HasAttr("pixel_offset") || ctx.Bool("pixel_offset") ? 1 : 0;
}

// `info` is the image's height, its width and perhaps its scale.
bool IsUsable(const Box& box, Outline info, double least, double far_corner) {
  const double scale = info.size() == 3 ? info[2] : 1;
  const auto fits = [&](size_t axis) {
    const double span = box[axis + 2] - box[axis];
    return span / scale + far_corner >= least &&
           (far_corner == 0 || box[axis] + (span + 1) / 2 <= info[1 - axis]);
  };
  return fits(0) && fits(1);
}

void Propose(const KernelContext& ctx) {
  const char* sizes = ctx.Has("ImInfo") ? "ImInfo" : "ImShape";
  const Floats infos = ReadFloats(ctx, sizes);
  const Floats all_scores = ReadFloats(ctx, "Scores");
  const Floats deltas = ReadFloats(ctx, "BboxDeltas");
  const Floats anchors = ReadFloats(ctx, "Anchors");
  const Floats variances = ReadFloats(ctx, "Variances");
  const Shape& shape = ctx.Input("Scores").shape;
  const int64_t cells = shape[2] * shape[3];
  const double least = std::max(ctx.Float("min_size"), 1.0);
  const Suppression rule{ctx.Float("nms_thresh"), ctx.Float("eta"), FarCorner(ctx)};
  std::vector<Floats> regions(shape[0]);
  std::vector<Floats> chances(shape[0]);

  const auto propose = [&](int64_t image) {
    const Outline info = OutlineAt(infos, image, ctx.Input(sizes).shape[1]);
    // Anchors vary fastest within a cell, but the network's outputs within a plane.
    const auto plane = [&](int64_t i) { return image * shape[1] + i % shape[1]; };
    Ints order = Iota(0, cells * shape[1]);
    Floats scores;
    for (const int64_t i : order) scores.push_back(all_scores[plane(i) * cells + i / shape[1]]);
    KeepBest(order, scores, ctx.Int("pre_nms_topN") > 0 ? ctx.Int("pre_nms_topN") : -1);
    Floats boxes;
    Floats usable;
    for (const int64_t i : order) {
      Box move;
      for (int64_t k = 0; k < 4; ++k) {
        move[k] = deltas[(plane(i) * 4 + k) * cells + i / shape[1]] * variances[4 * i + k];
        if (k >= 2) move[k] = std::min(move[k], std::log(kMostGrowth));
      }
      const Box box = Clipped(Decoded(OutlineAt(anchors, i), move, rule.far_corner),
                              info[1] - rule.far_corner, info[0] - rule.far_corner);
      if (!IsUsable(box, info, least, rule.far_corner)) continue;
      Append(boxes, box);
      usable.push_back(scores[i]);
    }
    if (usable.empty()) {
      boxes.resize(4);
      usable.resize(1);
    }
    Ints kept = Iota(0, std::ssize(usable));
    if (rule.threshold > 0) kept = rule.Keep(boxes, kept, ctx.Int("post_nms_topN"));
    for (const int64_t i : kept) {
      Append(regions[image], OutlineAt(boxes, i));
      chances[image].push_back(usable[i]);
    }
  };
  ParallelFor(shape[0], 1, [&](int64_t begin, int64_t end) {
    for (int64_t image = begin; image < end; ++image) propose(image);
  });
  WriteSequences(ctx, "RpnRois", regions);
  WriteSequences(ctx, "RpnRoiProbs", chances);
  Write(ctx, "RpnRoisNum", RowCounts(chances, 1));
}

void Collect(const KernelContext& ctx) {
  Floats boxes;
  Floats scores;
  Ints images;
  for (size_t level = 0; level < ctx.Count("MultiLevelRois"); ++level) {
    Append(boxes, ReadFloats(ctx, "MultiLevelRois", level));
    Append(scores, ReadFloats(ctx, "MultiLevelScores", level));
    const Ints offsets = RowOffsets(ctx, "MultiLevelRois", "MultiLevelRoIsNum", level);
    for (int64_t image = 0; image + 1 < std::ssize(offsets); ++image)
      images.insert(images.end(), offsets[image + 1] - offsets[image], image);
  }
  Ints order = Iota(0, std::ssize(scores));
  KeepBest(order, scores, ctx.Int("post_nms_topN"));
  std::vector<Floats> regions(ctx.Output("FpnRois").lod.sequences[0]);
  for (const int64_t i : order) Append(regions[images[i]], OutlineAt(boxes, i));
  WriteSequences(ctx, "FpnRois", regions);
  Write(ctx, "RoisNum", RowCounts(regions, 4));
}

int64_t LevelOf(const KernelContext& ctx, Outline box) {
  const double size = std::sqrt(Area(box, FarCorner(ctx)));
  const double level = std::log2(size / static_cast<double>(ctx.Int("refer_scale")) + 1e-6) +
                       static_cast<double>(ctx.Int("refer_level"));
  int64_t whole = ctx.Int("min_level");
  while (whole < ctx.Int("max_level") && level >= static_cast<double>(whole + 1)) ++whole;
  return whole - ctx.Int("min_level");
}

void Distribute(const KernelContext& ctx) {
  const Floats boxes = ReadFloats(ctx, "FpnRois");
  const Ints offsets = RowOffsets(ctx, "FpnRois", "RoisNum");
  Ints levels;
  for (int64_t i = 0; i < offsets.back(); ++i) levels.push_back(LevelOf(ctx, OutlineAt(boxes, i)));
  Floats positions(levels.size());
  double position = 0;
  for (int64_t level = 0; level <= ctx.Int("max_level") - ctx.Int("min_level"); ++level) {
    std::vector<Floats> regions(offsets.size() - 1);
    for (size_t image = 0; image < regions.size(); ++image) {
      for (int64_t i = offsets[image]; i < offsets[image + 1]; ++i) {
        if (levels[i] != level) continue;
        Append(regions[image], OutlineAt(boxes, i));
        positions[i] = position++;
      }
    }
    WriteSequences(ctx, "MultiFpnRois", regions, level);
    Write(ctx, "MultiLevelRoIsNum", RowCounts(regions, 4), {}, level);
  }
  Write(ctx, "RestoreIndex", positions);
}

}  // namespace

OARLOCK_REGISTER() {
  for (const char* type : {"generate_proposals", "generate_proposals_v2"})
    RegisterKernel(type, kCpu, FloatTypes::kSet, "loop", Propose);
  RegisterKernel("collect_fpn_proposals", kCpu, FloatTypes::kSet, "loop", Collect);
  RegisterKernel("distribute_fpn_proposals", kCpu, FloatTypes::kSet, "loop", Distribute);
}

}  // namespace oarlock::cpu
