// fused.attention: a few rows of one head's scores at a time, which never leave the cache.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/cpu/matrix_stack.h"
#include "kernels/cpu/packed_loops.h"
#include "kernels/cpu/thread_scratch.h"
#include "operators/rules.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention.cc"
#include "kernels/cpu/for_each_target.h"
// Once for each target.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

#include "kernels/cpu/lanes.inc"

class Attention {
 public:
  explicit Attention(PrepareContext& ctx)
      : q_(Kept(ctx, "Q")),
        k_(Kept(ctx, "K")),
        v_(Kept(ctx, "V")),
        mask_(MaskOf(ctx), ctx.Output("Out").shape),
        out_(ResultOf(ctx), ctx.Output("Out").shape),
        scale_(ctx.Float("scale")),
        zeroes_nan_(ctx.Bool("zeroes_nan")),
        keys_(k_.matrix().columns),
        depth_(k_.matrix().rows),
        shares_(std::min(CeilDiv(NumThreads(), out_.size()), CeilDiv(q_.matrix().rows, kRows))),
        scratch_(ctx, PanelsSize(k_) + PanelsSize(v_) + kRows * (Padded(keys_) + Padded(depth_))) {}

  void operator()(const KernelContext& run) const {
    const float* q = run.In<float>("Q");
    const float* k = run.In<float>("K");
    const float* v = run.In<float>("V");
    const float* mask = run.In<float>("Mask");
    float* out = run.Out<float>("Out");
    const int64_t queries = q_.matrix().rows;
    scratch_.HandOut(run, out_.size() * shares_, [&](int64_t task, float* keys) {
      const int64_t head = task / shares_;
      float* values = keys + PanelsSize(k_);
      float* block = values + PanelsSize(v_);
      float* scores = block + kRows * Padded(depth_);
      Pack(k_.At(k, head), keys);
      Pack(v_.At(v, head), values);
      const int64_t end = queries * (task % shares_ + 1) / shares_;
      for (int64_t row = queries * (task % shares_) / shares_; row < end; row += kRows) {
        const int64_t rows = std::min(kRows, end - row);
        copy_(q_.At(q, head).Block(row, 0, rows, depth_), block, Padded(depth_));
        Multiply({block, Padded(depth_), rows, depth_, keys, Padded(keys_), scores, Padded(keys_)},
                 keys_);
        for (int64_t i = 0; i < rows; ++i) {
          const int64_t mask_row = mask_.matrix().rows > 1 ? row + i : 0;
          Normalize(scores + i * Padded(keys_),
                    mask != nullptr ? mask + mask_.OffsetOf(head) + mask_row * keys_ : nullptr);
        }
        const int64_t step = out_.matrix().row_step;
        Multiply({scores, Padded(keys_), rows, keys_, values, v_.matrix().columns,
                  out + out_.OffsetOf(head) + row * step, step},
                 v_.matrix().columns);
      }
    });
  }

 private:
  static constexpr int64_t kRows = 24;

  static MatrixStack Kept(PrepareContext& ctx, std::string_view slot) {
    ctx.KeepLayout(slot);
    return {ctx.Input(slot), ctx.Output("Out").shape};
  }

  static TensorMeta MaskOf(const PrepareContext& ctx) {
    const Shape shape = ctx.Has("Mask") ? ctx.Input("Mask").shape : Shape{};
    return {DataType::kFloat32, BroadcastShapes(shape, {1, 1})};
  }

  // In the layout that its reader wants, if its rows are contiguous there.
  static TensorMeta ResultOf(PrepareContext& ctx) {
    TensorMeta out = ctx.Output("Out");
    const Layout& wanted = ctx.surroundings.wanted_layout;
    out.layout = !wanted.empty() && wanted.back() == out.rank() - 1 ? wanted : Layout{};
    ctx.SetOutputLayout("Out", out.layout);
    return out;
  }

  int64_t PanelsSize(const MatrixStack& stack) const {
    return Padded(stack.matrix().rows * CeilDiv(stack.matrix().columns, loops_.width) *
                  loops_.width);
  }

  void Pack(const MatrixView<float>& matrix, float* panels) const {
    const int64_t width = loops_.width;
    for (int64_t first = 0; first < matrix.columns; first += width) {
      const int64_t count = std::min(width, matrix.columns - first);
      float* panel = panels + first * matrix.rows;
      if (count < width) std::fill_n(panel, matrix.rows * width, 0.0F);
      copy_(matrix.Block(0, first, matrix.rows, count), panel, width);
    }
  }

  // For all of B's `columns`, and as many beyond them as the strip's allow.
  void Multiply(Strip strip, int64_t columns) const {
    const int64_t room = std::min(strip.columns, CeilDiv(columns, kWidth<float>) * kWidth<float>);
    for (int64_t first = 0; first < columns; first += loops_.width) {
      strip.columns = std::min(loops_.width, room - first);
      loops_.multiply(strip);
      strip.b += loops_.width * strip.depth;
      strip.c += strip.columns;
    }
  }

  // The row's softmax. It has room for whole vectors.
  HWY_FLATTEN void Normalize(float* row, const float* mask) const {
    constexpr int64_t kLanes = kWidth<float>;
    const int64_t keys = keys_;
    const Lanes scale = scale_;
    Lanes most = -kInfinity;
    ForEachPack(keys, [&](int64_t at, auto count) HWY_ATTR {
      Lanes score = Load(row + at, kLanes) * scale;
      if (mask != nullptr) score = score + Load(mask + at, count);
      score = FirstOr(score, count, -kInfinity);
      most = EitherLarger(score, most);
      Store(score, row + at, kLanes);
    });
    most = MaxOfLanes(most);
    Lanes sum = 0;
    for (int64_t at = 0; at < keys; at += kLanes) {
      const Lanes power = Exp(Load(row + at, kLanes) - most);
      sum = sum + power;
      Store(power, row + at, kLanes);
    }
    const Lanes norm = 1 / SumOfLanes(sum);
    if (zeroes_nan_ && std::isnan(hn::GetLane(norm.v))) {
      std::fill_n(row, keys, 0.0F);
      return;
    }
    for (int64_t at = 0; at < keys; at += kLanes)
      Store(Load(row + at, kLanes) * norm, row + at, kLanes);
  }

  PackedLoops loops_ = PackedLoops::Best();
  decltype(PanelLoops::copy) copy_ = PanelLoops::Best().copy;
  MatrixStack q_;
  MatrixStack k_;
  MatrixStack v_;
  MatrixStack mask_;
  MatrixStack out_;
  double scale_;
  bool zeroes_nan_;
  int64_t keys_;
  int64_t depth_;
  int64_t shares_;  // Of one head's queries.
  ThreadScratch scratch_;
};

Kernel PrepareAttention(PrepareContext& ctx) {
  const TensorMeta& keys = ctx.Input("K");
  const bool mask_suits = !ctx.Has("Mask") || (ctx.Input("Mask").rank() > 0 &&
                                               ctx.Input("Mask").shape.back() == keys.shape.back());
  return keys.numel() > 0 && mask_suits ? Attention(ctx) : Kernel{};
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::cpu {

HWY_EXPORT(PrepareAttention);

OARLOCK_REGISTER() {
  RegisterTuned("fused.attention", kCpu, {DataType::kFloat32}, "blocked",
                OARLOCK_DISPATCH(PrepareAttention));
}

}  // namespace oarlock::cpu
#endif
