#include "kernels/gpu/runtime/gpu.h"

#include <map>
#include <utility>

namespace oarlock::gpu {
namespace {

struct Opened {
  std::mutex mutex;
  std::map<void*, Gpu*> gpus;
};

Opened& AllOpened() {
  static auto* opened = new Opened;
  return *opened;
}

}  // namespace

cudaStream_t Gpu::Open(int index) {
  const DeviceGuard device(index);
  cudaStream_t stream = nullptr;
  // A blocking stream takes turns with the default one, on which PyTorch and CuPy work. Memory that
  // DLPack shares then needs no synchronization by the user.
  OARLOCK_CUDA(cudaStreamCreateWithFlags, &stream, cudaStreamDefault);
  auto* gpu = new Gpu(index, stream);
  const std::scoped_lock lock(AllOpened().mutex);
  AllOpened().gpus[stream] = gpu;
  return stream;
}

Gpu& Gpu::Of(void* stream) {
  const std::scoped_lock lock(AllOpened().mutex);
  return *AllOpened().gpus.at(stream);
}

Gpu::Gpu(int index, cudaStream_t stream)
    : index_(index),
      queue_(stream),
      allocator_(stream),
      staging_(stream),
      faults_(stream, allocator_, staging_) {
  // Capturing the first stream would swallow what out-of-tree kernels queue from other threads, and
  // forbid all use of the default stream meanwhile.
  OARLOCK_CUDA(cudaStreamCreateWithFlags, &recorder_, cudaStreamNonBlocking);
}

cudaGraphExec_t Gpu::Record(void (*work)(void*), void* context) {
  OARLOCK_CUDA(cudaStreamBeginCapture, recorder_, cudaStreamCaptureModeThreadLocal);
  std::swap(queue_, recorder_);
  work(context);
  std::swap(queue_, recorder_);
  cudaGraph_t graph = nullptr;
  OARLOCK_CUDA(cudaStreamEndCapture, recorder_, &graph);
  cudaGraphExec_t executable = nullptr;
  const cudaError_t error = cudaGraphInstantiate(&executable, graph, 0);
  cudaGraphDestroy(graph);
  Check(error, "cudaGraphInstantiate");
  return executable;
}

std::shared_ptr<const void> Gpu::Keep(const void* data, size_t bytes) {
  const std::shared_ptr<void> copy(allocator_.Allocate(bytes),
                                   [this](void* address) { allocator_.Free(address); });
  staging_.Upload(copy.get(), data, bytes);
  return copy;
}

}  // namespace oarlock::gpu
