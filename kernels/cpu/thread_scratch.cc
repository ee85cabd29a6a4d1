#include "kernels/cpu/thread_scratch.h"

#include <algorithm>
#include <atomic>

#include "platform/allocator.h"

namespace oarlock::cpu {

ThreadScratch::ThreadScratch(PrepareContext& ctx, int64_t floats)
    : offset_(AlignUp(ctx.choices().scratch_bytes)),
      bytes_(AlignUp(ByteSize(DataType::kFloat32, {floats}))),
      threads_(NumThreads()) {
  ctx.RequireScratch(offset_ + bytes_ * threads_);
}

int64_t ThreadScratch::Share(const KernelContext& run, int64_t count, int64_t grain,
                             FunctionRef<void(int64_t, int64_t, float*)> body) const {
  const int64_t ranges = std::clamp<int64_t>(count / grain, 1, threads_);
  ParallelFor(ranges, 1, [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i)
      body(count * i / ranges, count * (i + 1) / ranges, Of(run, i));
  });
  return ranges;
}

void ThreadScratch::HandOut(const KernelContext& run, int64_t tasks,
                            FunctionRef<void(int64_t, float*)> body) const {
  // Each starts on a range of its own, where its cache is likely to hold the last step's results.
  struct alignas(kAlignment) Cursor {
    std::atomic<int64_t> taken = 0;
  };
  const int64_t ranges = std::min(tasks, threads_);
  std::vector<Cursor> cursors(ranges);
  ParallelFor(ranges, 1, [&](int64_t first, int64_t /*last*/) {
    for (int64_t turn = 0; turn < ranges; ++turn) {
      const int64_t range = (first + turn) % ranges;
      const auto next = [&] { return tasks * range / ranges + cursors[range].taken++; };
      for (int64_t task = next(); task < tasks * (range + 1) / ranges; task = next())
        body(task, Of(run, first));
    }
  });
}

float* ThreadScratch::Of(const KernelContext& run, int64_t range) const {
  return reinterpret_cast<float*>(run.Scratch<std::byte>() + offset_ + range * bytes_);
}

}  // namespace oarlock::cpu
