#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>

namespace oarlock::gpu {

// Copies between the host and a stream through a ring of pinned chunks, so that the host fills or
// drains one while the GPU moves another.
class Staging {
 public:
  explicit Staging(cudaStream_t stream);

  // Returns once `from` has been read, which is before the copy has ended.
  void Upload(void* to, const void* from, size_t bytes);
  // Waits for the stream.
  void Download(void* to, const void* from, size_t bytes);

 private:
  struct Chunk {
    std::byte* data = nullptr;
    cudaEvent_t done = nullptr;
  };

  cudaStream_t stream_;
  std::array<Chunk, 16> chunks_;
  size_t next_ = 0;
};

}  // namespace oarlock::gpu
