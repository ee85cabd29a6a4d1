// prim.matmul from cache-sized blocks. It reads and writes stacks of matrices in any layout, so
// the heads of an attention layer are never copied.
#include <algorithm>
#include <utility>

#include "kernels/cpu/matrix_stack.h"
#include "kernels/cpu/panels.h"
#include "kernels/cpu/thread_scratch.h"
#include "platform/flags.h"

namespace oarlock::cpu {
namespace {

// A block of B stays in the second-level cache while all rows of A pass it.
constexpr int64_t kMostDepth = 256;
constexpr int64_t kMostColumns = 256;
constexpr int64_t kMostRows = 48;

// The size of the fewest equal parts that are no larger than `most`, as a multiple of `unit`.
int64_t PartSize(int64_t size, int64_t most, int64_t unit) {
  return CeilDiv(CeilDiv(size, CeilDiv(size, most)), unit) * unit;
}

class BlockedMatmul {
 public:
  explicit BlockedMatmul(PrepareContext& ctx)
      : a_(ctx.Input("X"), ctx.Output("Out").shape),
        b_(ctx.Input("Y"), ctx.Output("Out").shape),
        c_(ResultOf(ctx), ctx.Output("Out").shape) {
    ctx.KeepLayout("X");
    ctx.KeepLayout("Y");
    if (c_.matrix().column_step != 1) {
      is_swapped_ = true;
      std::swap(a_, b_);
      for (MatrixStack* stack : {&a_, &b_, &c_}) stack->Transpose();
    }
    ShareOut();
    depth_ = PartSize(a_.matrix().columns, kMostDepth, 1);
    columns_ = PartSize(share_columns_, kMostColumns, loops_.width);
    scratch_ = ThreadScratch(ctx, depth_ * (kMostRows + columns_));
  }

  void operator()(const KernelContext& run) const {
    const float* x = run.In<float>(is_swapped_ ? "Y" : "X");
    const float* y = run.In<float>(is_swapped_ ? "X" : "Y");
    const float* bias = run.In<float>("Bias");
    float* out = run.Out<float>("Out");
    const int64_t across = CeilDiv(c_.matrix().columns, share_columns_);
    const int64_t shares = across * CeilDiv(c_.matrix().rows, share_rows_);
    const int64_t grain = GrainFor(share_rows_ * share_columns_ * CeilDiv(a_.matrix().columns, 16));
    scratch_.Share(run, c_.size() * shares, grain, [&](int64_t begin, int64_t end, float* own) {
      for (int64_t item = begin; item < end; ++item) {
        const int64_t row = item % shares / across * share_rows_;
        const int64_t column = item % across * share_columns_;
        const MatrixView<float> a = a_.At(x, item / shares);
        const MatrixView<float> b = b_.At(y, item / shares);
        Multiply(a.Block(row, 0, std::min(share_rows_, a.rows - row), a.columns),
                 b.Block(0, column, b.rows, std::min(share_columns_, b.columns - column)),
                 bias != nullptr ? bias + column : nullptr,
                 out + c_.OffsetOf(item / shares) + row * c_.matrix().row_step + column, own);
      }
    });
  }

 private:
  // In the layout that its reader wants, if its rows or its columns are contiguous there.
  static TensorMeta ResultOf(PrepareContext& ctx) {
    TensorMeta out = ctx.Output("Out");
    const Layout& wanted = ctx.surroundings.wanted_layout;
    const int64_t least_axis = out.rank() - (ctx.Has("Bias") ? 1 : 2);
    out.layout = !wanted.empty() && wanted.back() >= least_axis ? wanted : Layout{};
    ctx.SetOutputLayout("Out", out.layout);
    return out;
  }

  // Cuts each result into a share for each thread, as square as may be, unless there are enough
  // results to go round.
  void ShareOut() {
    const int64_t threads = c_.size() / 4 >= NumThreads() ? 1 : NumThreads();
    share_rows_ = c_.matrix().rows;
    share_columns_ = c_.matrix().columns;
    for (int64_t down = threads; down >= 1; --down) {
      if (threads % down != 0) continue;
      const int64_t rows = CeilDiv(c_.matrix().rows, down);
      const int64_t columns = Padded(CeilDiv(c_.matrix().columns, threads / down));
      if (rows + columns >= share_rows_ + share_columns_) continue;
      share_rows_ = rows;
      share_columns_ = columns;
    }
  }

  void Multiply(const MatrixView<float>& a, const MatrixView<float>& b, const float* bias, float* c,
                float* scratch) const {
    const int64_t c_step = c_.matrix().row_step;
    float* gathered = scratch + depth_ * columns_;
    for (int64_t column = 0; column < b.columns; column += columns_) {
      const int64_t columns = std::min(columns_, b.columns - column);
      for (int64_t k = 0; k < a.columns; k += depth_) {
        const int64_t depth = std::min(depth_, a.columns - k);
        loops_.Pack(b.Block(k, column, depth, columns), scratch);
        for (int64_t row = 0; row < a.rows; row += kMostRows) {
          MatrixView<float> block = a.Block(row, k, std::min(kMostRows, a.rows - row), depth);
          // Far-apart steps along the depth would all fall into a few sets of the cache.
          if (block.column_step > kMostRows) {
            loops_.copy(block.Transposed(), gathered, kMostRows);
            block = {gathered, block.rows, depth, 1, kMostRows};
          }
          loops_.MultiplyPacked({block, scratch, 0, columns, c + row * c_step + column, c_step,
                                 k > 0, bias != nullptr ? bias + column : nullptr});
        }
      }
    }
  }

  PanelLoops loops_ = PanelLoops::Best();
  MatrixStack a_;
  MatrixStack b_;
  MatrixStack c_;
  bool is_swapped_ = false;  // It computes the transpose, from the transposes.
  int64_t share_rows_ = 0;
  int64_t share_columns_ = 0;
  int64_t depth_ = 0;
  int64_t columns_ = 0;
  ThreadScratch scratch_;
};

Kernel PrepareBlocked(PrepareContext& ctx) {
  const TensorMeta& out = ctx.Output("Out");
  if (!flags::Optimizes(Optimization::kBlockedMatmul) || out.numel() == 0) return {};
  // oneDNN has better ways with a result that is a few lines long, and with a deep and narrow one.
  const int64_t depth = ctx.Input("X").shape.back();
  const int64_t least_side = std::min(out.shape[out.rank() - 2], out.shape.back());
  if (depth == 0 || least_side < (depth > 1024 ? 16 : 8)) return {};
  return BlockedMatmul(ctx);
}

}  // namespace

OARLOCK_REGISTER() {
  RegisterTuned("prim.matmul", kCpu, {DataType::kFloat32}, "blocked", PrepareBlocked);
}

}  // namespace oarlock::cpu
