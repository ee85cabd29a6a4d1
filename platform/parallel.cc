#include "platform/parallel.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <exception>
#include <mutex>

#include "platform/flags.h"

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace oarlock {
namespace {

const int default_threads = omp_get_max_threads();

// A forked child inherits the pool's bookkeeping but not its threads, and would wait for ever.
[[maybe_unused]] const int fork_handler =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);

// ThreadSanitizer cannot see how OpenMP's threads wait for each other, so it is told.
#ifdef __SANITIZE_THREAD__
void NoteSignal(void* event) { __tsan_release(event); }
void NoteWait(void* event) { __tsan_acquire(event); }
#else
void NoteSignal(void* /*event*/) {}
void NoteWait(void* /*event*/) {}
#endif

[[gnu::no_sanitize_thread]] void OnEachThread(FunctionRef<void()> work) {
  char started = 0;
  char ended = 0;
  NoteSignal(&started);
#pragma omp parallel default(shared)
  {
    NoteWait(&started);
    work();
    NoteSignal(&ended);
  }
  NoteWait(&ended);
}

}  // namespace

// oneDNN and OpenBLAS divide their work by the threads that were asked for. With fewer, they leave
// a part undone or wait for ever.
int NumThreads() {
  const int wanted = flags::NumThreads() > 0 ? flags::NumThreads() : default_threads;
  return std::min(wanted, omp_get_thread_limit());
}

void UseThreads(int threads) {
  omp_set_dynamic(0);
  omp_set_max_active_levels(1);
  omp_set_num_threads(threads);
}

void ParallelFor(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  const int64_t most = count / std::max<int64_t>(grain, 1);
  if (most < 2 || omp_get_max_threads() == 1 || omp_in_parallel() != 0) {
    body(0, count);
    return;
  }
  std::exception_ptr failure;
  std::mutex failure_mutex;
  // The whole team starts even for little work: OpenMP ends and respawns threads when its size
  // changes.
  OnEachThread([&] {
    const int64_t parts = std::min<int64_t>(most, omp_get_num_threads());
    const int64_t part = omp_get_thread_num();
    const auto start = [&](int64_t i) { return count / parts * i + std::min(i, count % parts); };
    try {
      if (part < parts) body(start(part), start(part + 1));
    } catch (...) {
      const std::scoped_lock lock(failure_mutex);
      if (!failure) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace oarlock
