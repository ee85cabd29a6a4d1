// linear_chain_crf over a LoD and its gradient, which need no new steps for other lengths.
#include <algorithm>
#include <cmath>

#include "kernels/cpu/indices.h"
#include "kernels/cpu/ragged.h"
#include "kernels/cpu/types.h"

namespace oarlock::cpu {
namespace {

using Scores = std::span<const double>;

// A sum of scaled powers below this may have lost terms to underflow.
constexpr double kLeastExactSum = 1e-200;

// What to take off before exp. NaN and infinity go into the sum as they are.
double Shift(Scores scores) {
  double top = -HUGE_VAL;
  for (const double score : scores) top = std::max(top, score);
  return std::isfinite(top) ? top : 0;
}

// Replaces the scores by their softmax, or by zeros if none is possible. Returns log(sum(exp)).
double Normalize(Floats& scores) {
  const double shift = Shift(scores);
  double sum = 0;
  for (double& score : scores) sum += score = std::exp(score - shift);
  for (double& score : scores) score /= sum == 0 ? 1 : sum;
  return shift + std::log(sum);
}

class Chain {
 public:
  explicit Chain(const KernelContext& ctx)
      : offsets_(RowOffsets(ctx, "Emission")),
        labels_(ctx.InputTensor("Label").ToInts()),
        emissions_(ReadFloats(ctx, "Emission")),
        moves_(ReadFloats(ctx, "Transition")),
        tags_(ctx.Input("Emission").shape[1]),
        shift_(Shift(Scores(moves_).subspan(2 * tags_))) {
    for (const int64_t label : labels_) CheckedIndex(label, tags_);
    for (int64_t to = 0; to < tags_; ++to) {
      for (int64_t from = 0; from < tags_; ++from)
        powers_.push_back(std::exp(moves_[Pair(from, to)] - shift_));
    }
  }

  int64_t count() const { return std::ssize(offsets_) - 1; }

  // Leaves the forward scores of the sequence, and the chance of each last tag, for AddGradients.
  double Loss(int64_t sequence) {
    const int64_t first = offsets_[sequence];
    const int64_t last = offsets_[sequence + 1] - 1;
    if (last < first) return 0;
    for (int64_t tag = 0; tag < tags_; ++tag) alpha_[first * tags_ + tag] += moves_[tag];
    for (int64_t row = first + 1; row <= last; ++row)
      ForEachArrival(row, [&](int64_t to, double score, Scores /*sources*/) {
        alpha_[row * tags_ + to] += score;
      });
    for (int64_t tag = 0; tag < tags_; ++tag)
      chances_[tag] = alpha_[last * tags_ + tag] + moves_[tags_ + tag];
    double loss = Normalize(chances_) - moves_[tags_ + labels_[last]];
    for (int64_t row = first; row <= last; ++row)
      loss -= emissions_[row * tags_ + labels_[row]] + moves_[TrueMove(row, first)];
    return loss;
  }

  void AddGradients(int64_t sequence, double grad, Floats& d_emissions, Floats& d_moves) {
    const int64_t first = offsets_[sequence];
    const int64_t last = offsets_[sequence + 1] - 1;
    if (last < first) return;
    Loss(sequence);
    double* d = d_emissions.data();
    for (int64_t tag = 0; tag < tags_; ++tag)
      d_moves[tags_ + tag] += d[last * tags_ + tag] = grad * chances_[tag];
    for (int64_t row = last; row > first; --row) {
      ForEachArrival(row, [&](int64_t to, double /*score*/, Scores sources) {
        for (int64_t from = 0; from < tags_; ++from) {
          const double share = d[row * tags_ + to] * sources[from];
          d[(row - 1) * tags_ + from] += share;
          d_moves[Pair(from, to)] += share;
        }
      });
    }
    for (int64_t tag = 0; tag < tags_; ++tag) d_moves[tag] += d[first * tags_ + tag];
    d_moves[tags_ + labels_[last]] -= grad;
    for (int64_t row = first; row <= last; ++row) {
      d[row * tags_ + labels_[row]] -= grad;
      d_moves[TrueMove(row, first)] -= grad;
    }
  }

 private:
  int64_t Pair(int64_t from, int64_t to) const { return (2 + from) * tags_ + to; }
  int64_t TrueMove(int64_t row, int64_t first) const {
    return row == first ? labels_[row] : Pair(labels_[row - 1], labels_[row]);
  }

  // Calls visit(tag, the score of all ways to it, the share of each tag before).
  template <class Visit>
  void ForEachArrival(int64_t row, const Visit& visit) const {
    const Scores before = Scores(alpha_).subspan((row - 1) * tags_, tags_);
    const double shift = Shift(before);
    Floats scaled(tags_);
    Floats sources(tags_);
    for (int64_t from = 0; from < tags_; ++from) scaled[from] = std::exp(before[from] - shift);
    for (int64_t to = 0; to < tags_; ++to) {
      double sum = 0;
      for (int64_t from = 0; from < tags_; ++from)
        sum += sources[from] = scaled[from] * powers_[to * tags_ + from];
      if (sum >= kLeastExactSum && std::isfinite(sum)) {
        for (double& share : sources) share /= sum;
        visit(to, shift + shift_ + std::log(sum), sources);
        continue;
      }
      for (int64_t from = 0; from < tags_; ++from)
        sources[from] = before[from] + moves_[Pair(from, to)];
      visit(to, Normalize(sources), sources);
    }
  }

  Ints offsets_;
  Ints labels_;
  Floats emissions_;
  Floats moves_;
  int64_t tags_;
  double shift_;
  Floats powers_;
  Floats alpha_ = emissions_;
  Floats chances_ = Floats(tags_);
};

void Losses(const KernelContext& ctx) {
  Chain chain(ctx);
  Floats losses;
  for (int64_t i = 0; i < chain.count(); ++i) losses.push_back(chain.Loss(i));
  Write(ctx, "LogLikelihood", losses);
}

void Gradients(const KernelContext& ctx) {
  Chain chain(ctx);
  const Floats grads = ReadFloats(ctx, "LogLikelihood@GRAD");
  Floats d_emissions(ctx.Input("Emission").numel());
  Floats d_moves(ctx.Input("Transition").numel());
  for (int64_t i = 0; i < chain.count(); ++i) chain.AddGradients(i, grads[i], d_emissions, d_moves);
  Write(ctx, "Emission@GRAD", d_emissions);
  Write(ctx, "Transition@GRAD", d_moves);
}

}  // namespace

OARLOCK_REGISTER() {
  for (const auto& [type, run] :
       {std::pair{"linear_chain_crf", &Losses}, {"linear_chain_crf_grad", &Gradients}}) {
    RegisterShortcut(type, FloatTypes::kSet, "loop", [kernel = Kernel(run)](PrepareContext& ctx) {
      return ctx.Has("Length") ? Kernel() : kernel;
    });
  }
}

}  // namespace oarlock::cpu
