// CUDA's extensions of C++, for a host compiler. It is included before each .cu file.
#pragma once

#include <cuda_runtime.h>

#include <cmath>
#include <type_traits>

#include "unittests/gpu_simulator/simulator.h"

#undef __shared__
#undef __grid_constant__
#undef __launch_bounds__
// One block runs at a time.
#define __shared__ static
#define __grid_constant__
#define __launch_bounds__(threads)
#define __syncthreads simulator::Barrier
#define cudaLaunchKernelEx simulator::Launch

inline const uint3& blockIdx = simulator::block_index;
inline const uint3& threadIdx = simulator::thread_index;

inline int atomicCAS(int* address, int expected, int value) {
  const int old = *address;
  if (old == expected) *address = value;
  return old;
}

namespace simulator {

template <class... Arguments>
cudaError_t Launch(const cudaLaunchConfig_t* config, void (*kernel)(Arguments...),
                   std::type_identity_t<Arguments>... arguments) {
  // A GPU gets the arguments' bytes, so a captured vector would point into the host's memory.
  static_assert((std::is_trivially_copy_constructible_v<Arguments> && ...));
  static_assert((sizeof(Arguments) + ...) <= 4096);
  const unsigned blocks = config->gridDim.x;
  const unsigned threads = config->blockDim.x;
  if (blocks == 0 || threads == 0 || threads > 1024) return cudaErrorInvalidConfiguration;
  Queue(config->stream, [=] { RunGrid(blocks, threads, [&] { kernel(arguments...); }); });
  return cudaSuccess;
}

}  // namespace simulator
