// The part of CUDA's runtime that the plug-in calls. SIMULATED_GPU_MB sets the size of the memory
// that its two devices share.
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "unittests/gpu_simulator/simulator.h"

using Works = std::vector<std::function<void()>>;

struct CUstream_st {
  int device;
  Works* capture = nullptr;
};

struct CUevent_st {
  size_t after = 0;  // How many works of the queue it follows.
};

struct CUgraph_st {
  Works works;
};

struct CUgraphExec_st {
  Works works;
};

namespace simulator {
namespace {

constexpr int kDevices = 2;
constexpr size_t kUnit = 512;

thread_local int current_device = 0;

// One queue serves all streams, which is one of the orders that a GPU may take.
class Machine {
 public:
  Machine() {
    const char* megabytes = std::getenv("SIMULATED_GPU_MB");
    total = (megabytes != nullptr ? std::strtoull(megabytes, nullptr, 10) : 4096) << 20;
    base_ = static_cast<std::byte*>(
        mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    Require(base_ != MAP_FAILED, "its memory must fit the address space");
    madvise(base_, total, MADV_HUGEPAGE);
  }

  // Fresh memory holds NaN.
  void* Allocate(size_t bytes) {
    bytes = (bytes + kUnit - 1) / kUnit * kUnit;
    std::byte* at = base_;
    for (const auto& [start, size] : blocks_) {
      if (at + bytes <= start) break;
      at = start + size;
    }
    if (at + bytes > base_ + total) return nullptr;
    blocks_[at] = bytes;
    used += bytes;
    queue.emplace_back([=] { std::memset(at, 0xff, bytes); });
    return at;
  }

  void Free(void* address) {
    Wait(queued());
    Require(blocks_.contains(static_cast<std::byte*>(address)), "only allocations may be freed");
    used -= blocks_.extract(static_cast<std::byte*>(address)).mapped();
  }

  bool Holds(const void* address, size_t bytes) const {
    auto* first = static_cast<std::byte*>(const_cast<void*>(address));
    auto block = blocks_.upper_bound(first);
    if (block == blocks_.begin()) return false;
    --block;
    return first + bytes <= block->first + block->second;
  }

  size_t queued() const { return done_ + queue.size(); }

  void Wait(size_t until) {
    if (done_ >= until) return;
    mprotect(base_, total, PROT_READ | PROT_WRITE);
    for (; done_ < until; ++done_, queue.pop_front()) queue.front()();
    mprotect(base_, total, PROT_NONE);
  }

  std::recursive_mutex mutex;
  std::deque<std::function<void()>> queue;
  size_t total;
  size_t used = 0;

 private:
  std::byte* base_;
  std::map<std::byte*, size_t> blocks_;
  size_t done_ = 0;
};

// Locks the machine until the end of the expression.
struct Locked {
  static Machine& Get() {
    static auto* machine = new Machine;
    return *machine;
  }
  Machine* operator->() const { return &Get(); }

  std::scoped_lock<std::recursive_mutex> lock{Get().mutex};
};

thread_local bool is_capturing = false;

void RequireNoCapture() { Require(!is_capturing, "a capturing thread may only queue work"); }

}  // namespace

void Require(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "simulated GPU: %s\n", what);
  std::abort();
}

void Queue(cudaStream_t stream, std::function<void()> work) {
  Require(stream != nullptr && stream->device == current_device,
          "work goes to a stream of the current device");
  Require(is_capturing == (stream->capture != nullptr), "a thread captures all its work or none");
  if (stream->capture != nullptr) return stream->capture->push_back(std::move(work));
  Locked()->queue.push_back(std::move(work));
}

bool IsOnDevice(const void* address, size_t bytes) { return Locked()->Holds(address, bytes); }

}  // namespace simulator

using namespace simulator;

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "a simulated error";
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = kDevices;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= kDevices) return cudaErrorInvalidDevice;
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const Locked machine;
  *free = machine->total - machine->used;
  *total = machine->total;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** address, size_t bytes) {
  RequireNoCapture();
  *address = Locked()->Allocate(bytes);
  return *address != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFree(void* address) {
  RequireNoCapture();
  Locked()->Free(address);
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  *address = std::malloc(bytes);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  Require(IsOnDevice(to, bytes) == (kind != cudaMemcpyDeviceToHost) &&
              IsOnDevice(from, bytes) == (kind != cudaMemcpyHostToDevice),
          "a copy goes in its stated direction, within allocations");
  if (kind != cudaMemcpyDeviceToDevice) RequireNoCapture();
  Queue(stream, [=] { std::memcpy(to, from, bytes); });
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  Require(IsOnDevice(to, bytes), "memory is set within an allocation");
  Queue(stream, [=] { std::memset(to, value, bytes); });
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = new CUstream_st{current_device};
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) {
  RequireNoCapture();
  const Locked machine;
  machine->Wait(machine->queued());
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t /*stream*/) {
  event->after = Locked()->queued();
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  RequireNoCapture();
  Locked()->Wait(event->after);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  RequireNoCapture();
  is_capturing = true;
  stream->capture = new Works;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  is_capturing = false;
  *graph = new CUgraph_st{std::move(*stream->capture)};
  delete std::exchange(stream->capture, nullptr);
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  *executable = new CUgraphExec_st{graph->works};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  for (const auto& work : executable->works) Queue(stream, work);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}
