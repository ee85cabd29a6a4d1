#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <string>

// Stands in for a GPU, so that the plug-in's own sources can be tested without one. It is as strict
// as it can be: nothing happens until the host waits, the host faults if it touches the device's
// memory, and a block's threads run in a random order between their barriers.
namespace simulator {

// Ends the process over something that a GPU would not forgive.
void Require(bool condition, const char* what);

// The work is done at the next wait, or kept if the stream is capturing.
void Queue(cudaStream_t stream, std::function<void()> work);

// Whether these bytes lie within one allocation of the device.
bool IsOnDevice(const void* address, size_t bytes);

// Calls `thread` for each thread of a grid, with the two indices below set.
void RunGrid(unsigned blocks, unsigned threads, const std::function<void()>& thread);
void Barrier();

inline uint3 block_index;
inline uint3 thread_index;

}  // namespace simulator
