#pragma once

// Marks a function that the CPU's kernels and the GPU's both call.
#ifdef __CUDACC__
#define OARLOCK_SHARED __host__ __device__ __forceinline__
#else
#define OARLOCK_SHARED __attribute__((always_inline)) inline
#endif
