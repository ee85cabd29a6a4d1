#include "kernels/cpu/thread_scratch.h"

#include <algorithm>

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

float* ThreadScratch::Of(const KernelContext& run, int64_t range) const {
  return reinterpret_cast<float*>(run.Scratch<std::byte>() + offset_ + range * bytes_);
}

}  // namespace oarlock::cpu
