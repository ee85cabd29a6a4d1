// prim.lstm_steps and its gradient. Sequences do not meet, so each thread takes its own through all
// the steps, and never waits for another.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "framework/kernel.h"
#include "framework/storage.h"
#include "kernels/cpu/panels.h"
#include "kernels/functors/shared.h"
#include "platform/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/lstm_steps.cc"
#include "kernels/cpu/for_each_target.h"
// Once for each target.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

#include "kernels/cpu/lanes.inc"
// These need Lanes.
#include "kernels/cpu/lane_functions.inc"
#include "kernels/functors/activation.inc"

class LstmSteps {
 public:
  explicit LstmSteps(PrepareContext& ctx)
      : steps_(ctx.Input("X").shape[0]),
        batch_(ctx.Input("X").shape[1]),
        size_(ctx.Input("Weight").shape[1]),
        is_reversed_(ctx.Bool("reverse")),
        is_gradient_(ctx.def().forward != nullptr) {
    if (!is_gradient_) return;
    // The gradients of both states, and that of X if the Plan has no place for it.
    const int64_t rows = 2 + (ctx.HasOutput("X@GRAD") ? 0 : 4 * steps_);
    ctx.RequireScratch(ByteSize(DataType::kFloat32, {rows, batch_, size_}));
  }

  void operator()(const KernelContext& run) const { is_gradient_ ? Backward(run) : Forward(run); }

 private:
  // The first row of the step that comes at this turn.
  int64_t RowAt(int64_t turn) const { return (is_reversed_ ? steps_ - 1 - turn : turn) * batch_; }
  const float* Before(int64_t turn, const float* first, const float* all) const {
    return turn == 0 ? first : all + RowAt(turn - 1) * size_;
  }
  int64_t grain() const { return std::max<int64_t>(GrainFor(steps_ * size_ * size_ / 4), 2); }

  std::shared_ptr<const Storage> PackedWeight(const KernelContext& run) const {
    const Tensor& weight = run.InputTensor("Weight");
    MatrixView<float> matrix{weight.data<float>(), 4 * size_, size_};
    if (!is_gradient_) matrix = matrix.Transposed();
    return weight.storage()->Derived(
        Join({"panels ", loops_.width, " of ", matrix.rows, " by ", matrix.columns, " at ",
              weight.offset()}),
        matrix.rows * Padded(matrix.columns) * sizeof(float),
        [&](void* panels) { loops_.Pack(matrix, static_cast<float*>(panels)); });
  }

  // Turns one sequence's sums into its gates.
  void Step(float* gates, const float* last_cell, float* cell, float* hidden) const {
    ForEachPack(size_, [=, size = size_](int64_t i, auto count) HWY_ATTR {
      const Lanes input = Logistic(Load(gates + i, count));
      const Lanes forget = Logistic(Load(gates + size + i, count));
      const Lanes fresh = Tanh(Load(gates + 2 * size + i, count));
      const Lanes output = Logistic(Load(gates + 3 * size + i, count));
      const Lanes next = MulAdd(forget, Load(last_cell + i, count), input * fresh);
      Store(input, gates + i, count);
      Store(forget, gates + size + i, count);
      Store(fresh, gates + 2 * size + i, count);
      Store(output, gates + 3 * size + i, count);
      Store(next, cell + i, count);
      Store(output * Tanh(next), hidden + i, count);
    });
  }

  void Forward(const KernelContext& run) const {
    const auto weight = PackedWeight(run);
    const float* x = run.In<float>("X");
    const bool* live = run.In<bool>("Live");
    float* gates = run.Out<float>("Gates");
    float* cells = run.Out<float>("Cells");
    float* hidden = run.Out<float>("Hidden");
    const int64_t width = 4 * size_;
    ParallelFor(batch_, grain(), [&](int64_t begin, int64_t end) {
      for (int64_t turn = 0; turn < steps_; ++turn) {
        const float* last_hidden = Before(turn, run.In<float>("H0"), hidden);
        const float* last_cell = Before(turn, run.In<float>("C0"), cells);
        const int64_t first = RowAt(turn) + begin;
        std::copy_n(x + first * width, (end - begin) * width, gates + first * width);
        loops_.MultiplyPacked({{last_hidden + begin * size_, end - begin, size_},
                               reinterpret_cast<const float*>(weight->data()),
                               0,
                               width,
                               gates + first * width,
                               width,
                               true});
        for (int64_t i = begin, row = first; i < end; ++i, ++row) {
          if (live[row]) {
            Step(gates + row * width, last_cell + i * size_, cells + row * size_,
                 hidden + row * size_);
            continue;
          }
          std::fill_n(gates + row * width, width, 0.0F);
          std::copy_n(last_cell + i * size_, size_, cells + row * size_);
          std::copy_n(last_hidden + i * size_, size_, hidden + row * size_);
        }
      }
    });
    std::copy_n(hidden + RowAt(steps_ - 1) * size_, batch_ * size_, run.Out<float>("LastHidden"));
    std::copy_n(cells + RowAt(steps_ - 1) * size_, batch_ * size_, run.Out<float>("LastCell"));
  }

  // Uses up one sequence's d_hidden, and leaves the gradient of the cell before in d_cell.
  void StepBack(const float* gates, const float* last_cell, const float* cell, float* d_hidden,
                float* d_cell, float* d_sums) const {
    ForEachPack(size_, [=, size = size_](int64_t i, auto count) HWY_ATTR {
      const Lanes input = Load(gates + i, count);
      const Lanes forget = Load(gates + size + i, count);
      const Lanes fresh = Load(gates + 2 * size + i, count);
      const Lanes output = Load(gates + 3 * size + i, count);
      const Lanes squashed = Tanh(Load(cell + i, count));
      const Lanes arrived = Load(d_hidden + i, count);
      const Lanes whole =
          Load(d_cell + i, count) + TanhFunctor().Backward(arrived * output, squashed);
      const SigmoidFunctor gate;
      Store(gate.Backward(whole * fresh, input), d_sums + i, count);
      Store(gate.Backward(whole * Load(last_cell + i, count), forget), d_sums + size + i, count);
      Store(TanhFunctor().Backward(whole * input, fresh), d_sums + 2 * size + i, count);
      Store(gate.Backward(arrived * squashed, output), d_sums + 3 * size + i, count);
      Store(whole * forget, d_cell + i, count);
      Store(Lanes(0), d_hidden + i, count);
    });
  }

  void Backward(const KernelContext& run) const {
    const int64_t state = batch_ * size_;
    const int64_t width = 4 * size_;
    float* d_hidden = run.Scratch<float>();
    float* d_cell = d_hidden + state;
    float* d_sums = run.HasOutput("X@GRAD") ? run.Out<float>("X@GRAD") : d_cell + state;
    std::fill_n(d_hidden, 2 * state, 0.0F);
    if (const float* given = run.In<float>("LastHidden@GRAD")) std::copy_n(given, state, d_hidden);
    if (const float* given = run.In<float>("LastCell@GRAD")) std::copy_n(given, state, d_cell);

    const auto weight = PackedWeight(run);
    const bool* live = run.In<bool>("Live");
    const float* gates = run.In<float>("Gates");
    const float* cells = run.In<float>("Cells");
    const float* arrived = run.In<float>("Hidden@GRAD");
    ParallelFor(batch_, grain(), [&](int64_t begin, int64_t end) HWY_ATTR {
      for (int64_t turn = steps_ - 1; turn >= 0; --turn) {
        const float* last_cell = Before(turn, run.In<float>("C0"), cells);
        const int64_t first = RowAt(turn) + begin;
        for (int64_t i = 0; arrived != nullptr && i < (end - begin) * size_; ++i)
          d_hidden[begin * size_ + i] += arrived[first * size_ + i];
        for (int64_t i = begin, row = first; i < end; ++i, ++row) {
          if (live[row]) {
            StepBack(gates + row * width, last_cell + i * size_, cells + row * size_,
                     d_hidden + i * size_, d_cell + i * size_, d_sums + row * width);
          } else {
            std::fill_n(d_sums + row * width, width, 0.0F);
          }
        }
        loops_.MultiplyPacked({{d_sums + first * width, end - begin, width},
                               reinterpret_cast<const float*>(weight->data()),
                               0,
                               size_,
                               d_hidden + begin * size_,
                               size_,
                               true});
      }
    });
    if (float* out = run.Out<float>("H0@GRAD")) std::copy_n(d_hidden, state, out);
    if (float* out = run.Out<float>("C0@GRAD")) std::copy_n(d_cell, state, out);
    if (run.HasOutput("Weight@GRAD")) FindWeightGradient(run, d_sums);
  }

  // Each step's sums came from the states of the step before, and the first's from H0.
  void FindWeightGradient(const KernelContext& run, const float* d_sums) const {
    const auto sums = [&](int64_t row, int64_t count) {
      return MatrixView<float>{d_sums + row * 4 * size_, count, 4 * size_}.Transposed();
    };
    float* out = run.Out<float>("Weight@GRAD");
    const int64_t later = (steps_ - 1) * batch_;
    Gemm(sums(RowAt(0), batch_), {run.In<float>("H0"), batch_, size_}, out);
    Gemm(sums(is_reversed_ ? 0 : batch_, later),
         {run.In<float>("Hidden") + (is_reversed_ ? batch_ * size_ : 0), later, size_}, out, true);
  }

  PanelLoops loops_ = PanelLoops::Best();
  int64_t steps_;
  int64_t batch_;
  int64_t size_;
  bool is_reversed_;
  bool is_gradient_;
};

Kernel PrepareLstmSteps(PrepareContext& ctx) {
  const bool lacks_results =
      ctx.def().forward != nullptr && !(ctx.Has("Hidden") && ctx.Has("Cells") && ctx.Has("Gates"));
  return ctx.Input("X").numel() == 0 || lacks_results ? Kernel{} : LstmSteps(ctx);
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::cpu {

HWY_EXPORT(PrepareLstmSteps);

OARLOCK_REGISTER() {
  for (const char* type : {"prim.lstm_steps", "prim.lstm_steps_grad"})
    RegisterShortcut(type, {DataType::kFloat32}, "vector", OARLOCK_DISPATCH(PrepareLstmSteps));
}

}  // namespace oarlock::cpu
#endif
