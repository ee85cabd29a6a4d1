// A beam search over LoD. A step's outer level cuts the prefixes that it was given into sources,
// and its inner level cuts the candidates that it chose into those prefixes.
#include <algorithm>
#include <cmath>

#include "framework/control_context.h"
#include "operators/sequences.h"

namespace oarlock {
namespace {

void InferStep(ShapeContext& ctx) {
  const TensorMeta& scores = ctx.InputOfRank("scores", 1, 2);
  for (const char* slot : {"pre_ids", "pre_scores"}) {
    ColumnSize(ctx, slot);
    ctx.ExpectNumel(slot, scores.shape[0]);
  }
  ctx.ExpectShape("ids", scores.shape);
  IntAtLeast(ctx, "beam_size", 1);
  const char* cut = scores.lod.empty() ? "pre_ids" : "scores";
  SequenceCount(ctx, cut);
  const Ints& counts = ctx.Input(cut).lod.sequences;
  const int64_t level = IntAtLeast(ctx, "level", 0);
  OARLOCK_CHECK(counts.empty() || level < std::ssize(counts), "level must be below the ",
                counts.size(), " of the LoD, but got ", level);
  const LoDMeta lod{{counts.empty() ? kUnknown : counts[level], scores.shape[0]}};
  ctx.Set("selected_ids", {kInt64, {kUnknown, 1}, lod});
  ctx.Set("selected_scores", {scores.dtype, {kUnknown, 1}, lod});
  ctx.Set("parent_idx", {DataType::kInt32, {kUnknown}});
}

struct Step {
  Ints ids;
  Floats scores;
  Ints sources;
  Ints prefixes;
};

std::vector<Step> StepsOf(const ControlContext& ctx) {
  const TensorArray& ids = ctx.Initialized("Ids").array();
  const TensorArray& scores = ctx.Initialized("Scores").array();
  OARLOCK_CHECK(!ids.empty() && ids.size() == scores.size(),
                "Ids and Scores must have the same steps, one or more, but have ", ids.size(),
                " and ", scores.size());
  std::vector<Step> steps;
  for (size_t t = 0; t < ids.size(); ++t) {
    OARLOCK_CHECK(ids[t].initialized() && scores[t].initialized(), "step ", t,
                  " was never written");
    const LoD& lod = ids[t].lod();
    const Tensor own = scores[t].On(nullptr);
    OARLOCK_CHECK(lod.size() == 2 && lod[1].back() == ids[t].numel() &&
                      own.numel() == ids[t].numel() && kWideFloats.Has(own.dtype()),
                  "step ", t,
                  " must have ids that two levels of LoD cut, and a float32 or float64 ",
                  "score for each, but got ", MetaOf(ids[t]), " with ", lod.size(), " levels and ",
                  MetaOf(own));
    OARLOCK_CHECK(t == 0 || (lod[0].size() == steps[0].sources.size() &&
                             lod[0].back() == std::ssize(steps.back().ids)),
                  "step ", t,
                  " must have the sources of the step before, and a prefix for each of ",
                  "its candidates, but has ", lod[0].size() - 1, " and ", lod[0].back());
    steps.push_back({ids[t].ToInts(),
                     own.dtype() == DataType::kFloat32
                         ? Floats(own.data<float>(), own.data<float>() + own.numel())
                         : Floats(own.data<double>(), own.data<double>() + own.numel()),
                     lod[0], lod[1]});
  }
  return steps;
}

// From its end to its start.
struct Sentence {
  Ints ids;
  Floats scores;
};

// The best first. They end at the last step that chose any candidate for the source.
std::vector<Sentence> SentencesOf(const std::vector<Step>& steps, size_t source, int64_t end_id) {
  std::vector<Sentence> sentences;
  for (int64_t last = std::ssize(steps) - 1; last >= 0 && sentences.empty(); --last) {
    const Step& step = steps[last];
    for (int64_t at :
         Iota(step.prefixes[step.sources[source]], step.prefixes[step.sources[source + 1]])) {
      Sentence& sentence = sentences.emplace_back();
      for (int64_t t = last; t >= 0; --t) {
        // A sentence that ended early repeats end_id, which counts once.
        if (t == last || t == 0 || steps[t].ids[at] != end_id) {
          sentence.ids.push_back(steps[t].ids[at]);
          sentence.scores.push_back(steps[t].scores[at]);
        }
        at = std::ranges::upper_bound(steps[t].prefixes, at) - steps[t].prefixes.begin() - 1;
      }
    }
  }
  std::ranges::stable_sort(sentences, {}, [](const Sentence& sentence) {
    return std::isnan(sentence.scores[0]) ? kInfinity : -sentence.scores[0];
  });
  return sentences;
}

void Decode(ControlContext& ctx) {
  const std::vector<Step> steps = StepsOf(ctx);
  Sentence all;
  LoD lod{{0}, {0}};
  for (size_t source = 0; source + 1 < steps[0].sources.size(); ++source) {
    for (const Sentence& sentence : SentencesOf(steps, source, ctx.Int("end_id"))) {
      all.ids.insert(all.ids.end(), sentence.ids.rbegin(), sentence.ids.rend());
      all.scores.insert(all.scores.end(), sentence.scores.rbegin(), sentence.scores.rend());
      lod[1].push_back(std::ssize(all.ids));
    }
    lod[0].push_back(std::ssize(lod[1]) - 1);
  }
  Tensor ids(kInt64, {std::ssize(all.ids)});
  Tensor scores(ctx.In("Scores", 0).array()[0].dtype(), ids.shape());
  std::ranges::copy(all.ids, ids.mutable_data<int64_t>());
  if (scores.dtype() == DataType::kFloat32) {
    std::ranges::copy(all.scores, scores.mutable_data<float>());
  } else {
    std::ranges::copy(all.scores, scores.mutable_data<double>());
  }
  ids.set_lod(lod);
  scores.set_lod(lod);
  ctx.Set("SentenceIds", 0, ids);
  ctx.Set("SentenceScores", 0, scores);
}

}  // namespace

OARLOCK_REGISTER() {
  Op("beam_search")
      .Doc(
          "The beam_size best candidates of each source, by prefix. A prefix that has reached "
          "end_id keeps its score, and a source gets none once its best have all reached it.")
      .Input("pre_ids", {kInt64})
      .Input("pre_scores", kWideFloats)
      .Input("ids", kIntegers, kOptional)
      .Input("scores", kWideFloats)
      .Output("selected_ids")
      .Output("selected_scores")
      .Output("parent_idx", kOptional)
      .RequiredAttr("level", AttrType::kInt)
      .RequiredAttr("beam_size", AttrType::kInt)
      .RequiredAttr("end_id", AttrType::kInt)
      .Attr("is_accumulated", true)
      .NotDifferentiable()
      .DataDependentShape()
      .InferShape(InferStep);

  Op("beam_search_decode")
      .Doc("The sentences of each source, the best first, from the arrays of beam_search's steps.")
      .Input("Ids", kAnyType, kAnyKind)
      .Input("Scores", kAnyType, kAnyKind)
      .Output("SentenceIds")
      .Output("SentenceScores")
      .RequiredAttr("beam_size", AttrType::kInt)
      .RequiredAttr("end_id", AttrType::kInt)
      .NotDifferentiable()
      .InferShape([](ShapeContext& ctx) {
        const LoDMeta lod{{kUnknown, kUnknown}};
        ctx.Set("SentenceIds", {kInt64, {kUnknown}, lod});
        ctx.Set("SentenceScores", {ctx.Input("Scores").dtype, {kUnknown}, lod});
      })
      .Control(Decode);
}

}  // namespace oarlock
