#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <bit>

#include "kernels/gpu/kernel.h"

// The two shapes that every kernel of ours takes: a thread for each item, or a team for each line.
// Neither adds through atomics, so every result is the same from run to run.
namespace oarlock::gpu {

inline constexpr int kBlockThreads = 256;

template <class... Arguments>
void Launch(const Run& run, int64_t blocks, void (*kernel)(Arguments...),
            std::type_identity_t<Arguments>... arguments) {
  if (blocks == 0) return;
  if (blocks > INT32_MAX) throw Failure(OARLOCK_BAD_VALUE, "its tensors are too large to launch");
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(kBlockThreads);
  config.stream = run.stream();
  Check(cudaLaunchKernelEx(&config, kernel, arguments...), "the launch of a kernel");
}

template <class Body>
__global__ void __launch_bounds__(kBlockThreads)
    RunItems(int64_t count, const __grid_constant__ Body body) {
  const int64_t item = int64_t{blockIdx.x} * kBlockThreads + threadIdx.x;
  if (item < count) body(item);
}

// Calls body(i) for i in [0, count).
template <class Body>
void ForEach(const Run& run, int64_t count, const Body& body) {
  Launch(run, CeilDiv(count, kBlockThreads), RunItems<Body>, count, body);
}

// How a block's threads divide into teams.
struct Teams {
  // `abreast` lines are neighbours in memory, and are given to neighbouring threads. Where it is 1,
  // neighbouring threads share a line.
  static Teams For(int64_t length, int64_t abreast) {
    const auto power = [](int64_t wanted, int64_t most) {
      return static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(wanted, 1, most)));
    };
    const int size = power(length / 8, kBlockThreads / power(abreast, 32));
    return {size, abreast > 1 ? kBlockThreads / size : 1};
  }

  int size;
  int spacing;  // Between a team's threads.
};

// The threads that share a line. All of a block's threads must make the same calls to Reduce.
class Team {
 public:
  __device__ Team(Teams teams, int rank, bool has_line)
      : teams_(teams), rank_(rank), has_line_(has_line) {}

  // True for one thread of each line.
  __device__ bool leads() const { return has_line_ && rank_ == 0; }

  // Shares visit(k) out, for k in [0, length).
  template <class Visit>
  __device__ void Each(int64_t length, const Visit& visit) const {
    for (int64_t k = rank_; has_line_ && k < length; k += teams_.size) visit(k);
  }

  // Combines term(k) for k in [0, length). Every thread of the team gets the result.
  template <class T, class Combine, class Term>
  __device__ T Reduce(int64_t length, T identity, Combine combine, const Term& term) const {
    // In two levels, so that a long line loses little to rounding.
    T total = identity;
    T part = identity;
    int terms = 0;
    Each(length, [&](int64_t k) {
      part = combine(part, term(k));
      if (++terms < 128) return;
      total = combine(total, part);
      part = identity;
      terms = 0;
    });
    return Share(combine(total, part), combine);
  }

 private:
  template <class T, class Combine>
  __device__ T Share(T value, Combine combine) const {
    if (teams_.size == 1) return value;
    // Bytes, since shared memory takes no type with a constructor.
    alignas(T) __shared__ unsigned char bytes[kBlockThreads * sizeof(T)];
    T* own = reinterpret_cast<T*>(bytes) + threadIdx.x;
    *own = value;
    __syncthreads();
    for (int half = teams_.size / 2; half > 0; half /= 2) {
      if (rank_ < half) *own = combine(*own, own[int64_t{half} * teams_.spacing]);
      __syncthreads();
    }
    value = own[-int64_t{rank_} * teams_.spacing];
    // The next call overwrites what others may still be reading.
    __syncthreads();
    return value;
  }

  Teams teams_;
  int rank_;
  bool has_line_;
};

template <class Body>
__global__ void __launch_bounds__(kBlockThreads)
    RunLines(int64_t count, Teams teams, const __grid_constant__ Body body) {
  const int thread = static_cast<int>(threadIdx.x);
  const int team = teams.spacing > 1 ? thread % teams.spacing : thread / teams.size;
  const int64_t line = int64_t{blockIdx.x} * (kBlockThreads / teams.size) + team;
  // A team without a line still meets the others at their barriers.
  body(Team(teams, thread / teams.spacing % teams.size, line < count),
       line < count ? line : count - 1);
}

// Calls body(team, line) on all threads of a team, for each line in [0, count).
template <class Body>
void ForEachLine(const Run& run, int64_t count, Teams teams, const Body& body) {
  Launch(run, CeilDiv(count, kBlockThreads / teams.size), RunLines<Body>, count, teams, body);
}

template <class Body>
void ForEachLine(const Run& run, const Lines& lines, const Body& body) {
  ForEachLine(run, lines.count(), Teams::For(lines.size, lines.inner), body);
}

}  // namespace oarlock::gpu
