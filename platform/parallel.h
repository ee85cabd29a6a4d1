#pragma once

#include <cstdint>

#include "platform/function_ref.h"

namespace oarlock {

// Elements of light work below which a second thread costs more than it saves.
inline constexpr int64_t kGrain = 16384;

// The grain for items that each cost about `elements_per_item`.
constexpr int64_t GrainFor(int64_t elements_per_item) {
  return 1 + kGrain / (elements_per_item > 0 ? elements_per_item : 1);
}

// FLAGS_num_threads, or OpenMP's default where that is 0.
int NumThreads();

// Makes oneDNN, OpenBLAS and ParallelFor use `threads` threads when called from this thread.
void UseThreads(int threads);

// Calls body(begin, end) on disjoint ranges that cover [0, count), each of about `grain` or more.
// A nested call runs on its caller's thread. An exception from the body is thrown on.
void ParallelFor(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body);

}  // namespace oarlock
