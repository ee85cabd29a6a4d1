#include "kernels/gpu/runtime/staging.h"

#include <algorithm>
#include <cstring>

#include "kernels/gpu/runtime/failure.h"

namespace oarlock::gpu {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 20;

}  // namespace

Staging::Staging(cudaStream_t stream) : stream_(stream) {
  void* pinned = nullptr;
  OARLOCK_CUDA(cudaHostAlloc, &pinned, chunks_.size() * kChunkBytes, cudaHostAllocDefault);
  for (size_t i = 0; i < chunks_.size(); ++i) {
    chunks_[i].data = static_cast<std::byte*>(pinned) + i * kChunkBytes;
    OARLOCK_CUDA(cudaEventCreateWithFlags, &chunks_[i].done, cudaEventDisableTiming);
  }
}

void Staging::Upload(void* to, const void* from, size_t bytes) {
  for (size_t at = 0; at < bytes; at += kChunkBytes) {
    const Chunk& chunk = chunks_[next_++ % chunks_.size()];
    const size_t count = std::min(kChunkBytes, bytes - at);
    OARLOCK_CUDA(cudaEventSynchronize, chunk.done);
    std::memcpy(chunk.data, static_cast<const std::byte*>(from) + at, count);
    OARLOCK_CUDA(cudaMemcpyAsync, static_cast<std::byte*>(to) + at, chunk.data, count,
                 cudaMemcpyHostToDevice, stream_);
    OARLOCK_CUDA(cudaEventRecord, chunk.done, stream_);
  }
}

// An upload that still reads a chunk is ahead in the stream, so no chunk need be waited for first.
void Staging::Download(void* to, const void* from, size_t bytes) {
  const auto chunk_at = [&](size_t at) { return chunks_[at / kChunkBytes % chunks_.size()]; };
  for (size_t queued = 0, read = 0; read < bytes; read += kChunkBytes) {
    for (; queued < std::min(bytes, read + chunks_.size() * kChunkBytes); queued += kChunkBytes) {
      OARLOCK_CUDA(cudaMemcpyAsync, chunk_at(queued).data,
                   static_cast<const std::byte*>(from) + queued,
                   std::min(kChunkBytes, bytes - queued), cudaMemcpyDeviceToHost, stream_);
      OARLOCK_CUDA(cudaEventRecord, chunk_at(queued).done, stream_);
    }
    OARLOCK_CUDA(cudaEventSynchronize, chunk_at(read).done);
    std::memcpy(static_cast<std::byte*>(to) + read, chunk_at(read).data,
                std::min(kChunkBytes, bytes - read));
  }
}

}  // namespace oarlock::gpu
