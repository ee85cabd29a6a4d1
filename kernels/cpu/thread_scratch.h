#pragma once

#include "framework/kernel.h"
#include "platform/parallel.h"

namespace oarlock::cpu {

// A part of a step's scratch memory for each thread.
class ThreadScratch {
 public:
  ThreadScratch() = default;
  ThreadScratch(PrepareContext& ctx, int64_t floats);

  // As ParallelFor, with memory of its own for each range. Returns how many ranges there were.
  int64_t Share(const KernelContext& run, int64_t count, int64_t grain,
                FunctionRef<void(int64_t begin, int64_t end, float* own)> body) const;

  // Calls body(task, own) for each task. A thread takes the next one whenever it is free.
  void HandOut(const KernelContext& run, int64_t tasks,
               FunctionRef<void(int64_t task, float* own)> body) const;

  // What that range left in its memory.
  float* Of(const KernelContext& run, int64_t range) const;

 private:
  size_t offset_ = 0;
  size_t bytes_ = 0;
  int64_t threads_ = 1;
};

}  // namespace oarlock::cpu
