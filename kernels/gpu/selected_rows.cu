// Kernels of SelectedRows. Their values are on the GPU, and the numbers of their rows on the host.
#include <numeric>
#include <unordered_map>

#include "kernels/gpu/faults.cuh"
#include "kernels/gpu/launch.cuh"
#include "kernels/gpu/numbers.cuh"

namespace oarlock::gpu {
namespace {

// Adds each row of `from` to the row of `to` that `targets` names. An optimizer passes its `rate`,
// to subtract that multiple instead, and a `guard`, to do nothing once the run has failed.
template <class T>
void AddRows(const Run& run, Numbers<T> to, Numbers<T> from, const Ints& targets, int64_t width,
             const T* rate = nullptr, FaultSite guard = {}) {
  const int64_t count = std::ssize(targets);
  Ints sorted = PlainOrder(count);
  std::stable_sort(sorted.begin(), sorted.end(),
                   [&](int64_t a, int64_t b) { return targets[a] < targets[b]; });
  for (int64_t i = 0; i < count; ++i) sorted.push_back(targets[sorted[i]]);
  const std::shared_ptr<const int64_t> uploaded = run.Upload(sorted);
  const int64_t* sources = uploaded.get();
  const int64_t* rows = sources + count;
  // The first source of a target adds them all.
  ForEach(run, count * width, [=] __device__(int64_t item) {
    const int64_t first = item / width;
    if ((first > 0 && rows[first - 1] == rows[first]) || (guard.table && HasFailed(guard))) return;
    const int64_t at = rows[first] * width + item % width;
    T sum = to[at];
    for (int64_t i = first; i < count && rows[i] == rows[first]; ++i) {
      const T term = from[sources[i] * width + item % width];
      sum = rate != nullptr ? sum - *rate * term : sum + term;
    }
    to.Set(at, sum);
  });
}

int64_t BytesOf(const Meta& meta) { return meta.numel() * SizeOf(meta.dtype); }

Kernel PrepareSelectRows(Prepare& ctx) {
  ctx.ForbidReplay();
  return [x = ctx.Input("X"), height = ctx.Int("height")](const Run& run) {
    const Ints rows = run.Download(run.In<int64_t>("Index"), x.shape[0]);
    for (const int64_t row : rows) {
      if (0 <= row && row < height) continue;
      throw Failure(OARLOCK_BAD_INDEX, "an index must be in [0, " + std::to_string(height) +
                                           "), but got " + std::to_string(row));
    }
    run.SetRows("Out", rows);
    run.Copy(run.Out("Out").data, run.In("X").data, BytesOf(x));
  };
}

template <class T>
Kernel PrepareToDense(Prepare& ctx) {
  ctx.ForbidReplay();
  return [out = ctx.Output("Out")](const Run& run) {
    run.Zero(run.Out("Out").data, BytesOf(out));
    AddRows<T>(run, {run.Out("Out")}, {run.In("X")}, run.Rows("X"), out.row_size());
  };
}

template <class T>
Kernel PrepareMergeRows(Prepare& ctx) {
  ctx.ForbidReplay();
  return [described = ctx.Output("Out")](const Run& run) {
    Ints merged;
    for (int64_t i = 0; i < run.Count("X"); ++i) {
      for (const int64_t row : run.Rows("X", i)) merged.push_back(row);
    }
    std::sort(merged.begin(), merged.end());
    merged.erase(std::unique(merged.begin(), merged.end()), merged.end());
    Meta out = described;
    out.shape[0] = std::ssize(merged);
    const Array sums = run.AllocateOutput("Out", out.shape);
    run.Zero(sums.data, BytesOf(out));
    for (int64_t i = 0; i < run.Count("X"); ++i) {
      Ints positions = run.Rows("X", i);
      for (int64_t& row : positions)
        row = std::lower_bound(merged.begin(), merged.end(), row) - merged.begin();
      AddRows<T>(run, {sums}, {run.In("X", i)}, positions, out.row_size());
    }
    run.SetRows("Out", merged);
  };
}

Kernel PrepareRowMask(Prepare& ctx) {
  ctx.ForbidReplay();
  return [height = ctx.Input("X").height](const Run& run) {
    std::vector<uint8_t> mask(height);
    for (const int64_t row : run.Rows("X")) mask[row] = 1;
    run.gpu().staging().Upload(run.Out("Out").data, mask.data(), height);
  };
}

// Where in Param's memory each row of Grad belongs.
Ints TargetRows(const Run& run) {
  Ints rows = run.Rows("Grad");
  if (!run.Input("Param").sparse()) return rows;
  std::unordered_map<int64_t, int64_t> positions;
  int64_t next = 0;
  for (const int64_t row : run.Rows("Param")) positions.emplace(row, next++);
  for (int64_t& row : rows) {
    if (!positions.contains(row)) {
      throw Failure(OARLOCK_BAD_INDEX, "each row of Grad must be among those of Param, but got " +
                                           std::to_string(row));
    }
    row = positions[row];
  }
  return rows;
}

template <class T>
Kernel PrepareSparseSgd(Prepare& ctx) {
  if (!ctx.Input("Grad").sparse()) return {};
  ctx.ForbidReplay();
  return [param = ctx.Input("Param"), guard = ctx.Faults()](const Run& run) {
    const Ints rows = TargetRows(run);
    run.Copy(run.Out("ParamOut").data, run.In("Param").data, BytesOf(param));
    AddRows<T>(run, {run.Out("ParamOut")}, {run.In("Grad")}, rows, param.row_size(),
               run.In<T>("LearningRate"), guard);
  };
}

}  // namespace

OARLOCK_GPU_KERNELS() {
  Register("prim.select_rows", kAnyType, PrepareSelectRows, OARLOCK_TAKES_ROWS);
  Register("prim.row_mask", kAnyType, PrepareRowMask, OARLOCK_TAKES_ROWS);
  // A sum of 16-bit floats would be rounded again for each input.
  FloatTypes::RegisterExact("prim.merge_rows", OARLOCK_FOR_TYPE(PrepareMergeRows),
                            OARLOCK_TAKES_ROWS);
  RealTypes::Register("prim.to_dense", OARLOCK_FOR_TYPE(PrepareToDense), OARLOCK_TAKES_ROWS);
  FloatTypes::RegisterExact("prim.sgd", OARLOCK_FOR_TYPE(PrepareSparseSgd), OARLOCK_TAKES_ROWS);
}

}  // namespace oarlock::gpu
