// A block's threads, as fibers that take turns at its barriers.
#include <ucontext.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "unittests/gpu_simulator/simulator.h"

namespace simulator {
namespace {

constexpr size_t kStackBytes = size_t{64} << 10;

struct Fiber {
  ucontext_t context{};
  std::unique_ptr<char[]> stack{new char[kStackBytes]};
  bool has_ended = false;
};

ucontext_t scheduler;
Fiber* running = nullptr;
const std::function<void()>* body = nullptr;

std::mt19937& Random() {
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a failure must repeat.
  static std::mt19937 random(1);
  return random;
}

std::vector<unsigned> Shuffled(unsigned count) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), Random());
  return order;
}

Fiber& FiberOf(unsigned thread) {
  static auto* fibers = new std::vector<std::unique_ptr<Fiber>>(1024);
  if (!(*fibers)[thread]) {
    (*fibers)[thread] = std::make_unique<Fiber>();
    getcontext(&(*fibers)[thread]->context);
  }
  return *(*fibers)[thread];
}

// Runs the thread to its next barrier, and returns whether it has ended instead.
bool Advance(unsigned thread, bool from_start) {
  running = &FiberOf(thread);
  if (from_start) {
    running->has_ended = false;
    running->context.uc_stack = {.ss_sp = running->stack.get(), .ss_size = kStackBytes};
    running->context.uc_link = &scheduler;
    const auto enter = [] {
      (*body)();
      running->has_ended = true;
    };
    makecontext(&running->context, +enter, 0);
  }
  thread_index.x = thread;
  swapcontext(&scheduler, &running->context);
  return std::exchange(running, nullptr)->has_ended;
}

// Returns whether it had barriers.
bool RunBlock(std::vector<unsigned>& threads, bool may_have_barriers) {
  bool has_ended = !may_have_barriers || Advance(threads[0], true);
  if (has_ended) {
    for (size_t i = may_have_barriers ? 1 : 0; i < threads.size(); ++i) {
      thread_index.x = threads[i];
      (*body)();
    }
    return false;
  }
  for (size_t first = 1; !has_ended; first = 0) {
    for (size_t i = first; i < threads.size(); ++i) {
      const bool ends = Advance(threads[i], first == 1);
      if (i == 0) has_ended = ends;
      Require(ends == has_ended, "all threads of a block must meet the same barriers");
    }
    std::shuffle(threads.begin(), threads.end(), Random());
  }
  return true;
}

}  // namespace

void Barrier() {
  Require(running != nullptr, "all threads of a block must meet the same barriers");
  swapcontext(&running->context, &scheduler);
}

void RunGrid(unsigned blocks, unsigned threads, const std::function<void()>& thread) {
  body = &thread;
  std::vector<unsigned> order = Shuffled(threads);
  bool has_barriers = true;
  for (const unsigned block : Shuffled(blocks)) {
    block_index.x = block;
    has_barriers = RunBlock(order, has_barriers);
  }
}

}  // namespace simulator
