// The table of platform/plugin.h.
#include <algorithm>
#include <array>
#include <utility>

#include "kernels/gpu/kernel.h"
#include "kernels/gpu/runtime/gpu.h"

namespace oarlock::gpu {
namespace {

thread_local std::string last_error;

template <class Work>
OarlockStatus Shielded(const Work& work) noexcept {
  try {
    work();
    return OARLOCK_OK;
  } catch (const Failure& failure) {
    last_error = failure.what();
    return failure.status;
  } catch (const std::exception& error) {
    last_error = error.what();
    return dynamic_cast<const std::bad_alloc*>(&error) ? OARLOCK_OUT_OF_MEMORY : OARLOCK_FAILED;
  }
}

template <class Work>
OarlockStatus InTurn(void* stream, const Work& work) noexcept {
  return Shielded([&] {
    Gpu& gpu = Gpu::Of(stream);
    const Gpu::Turn turn(gpu);
    work(gpu);
  });
}

std::string VersionName(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

int CountDevices() {
  int driver = 0;
  OARLOCK_CUDA(cudaDriverGetVersion, &driver);
  if (driver == 0) throw Failure(OARLOCK_FAILED, "no NVIDIA driver was found");
  if (driver / 1000 < CUDART_VERSION / 1000) {
    throw Failure(OARLOCK_FAILED, "it was built for CUDA " + VersionName(CUDART_VERSION) +
                                      ", but the NVIDIA driver supports " + VersionName(driver));
  }
  int count = 0;
  OARLOCK_CUDA(cudaGetDeviceCount, &count);
  return count;
}

OarlockStatus Init(const OarlockHost* host, int32_t* device_count) {
  SetHost(host);
  return Shielded([&] { *device_count = CountDevices(); });
}

OarlockStatus CreateStream(int32_t device, void** stream) {
  return Shielded([&] { *stream = Gpu::Open(device); });
}

OarlockStatus Synchronize(void* stream) {
  return InTurn(stream, [](Gpu& gpu) { gpu.faults().Collect(); });
}

OarlockStatus Allocate(void* stream, size_t bytes, void** address) {
  return InTurn(stream, [&](Gpu& gpu) { *address = gpu.allocator().Allocate(bytes); });
}

void Release(void* stream, void* address) {
  Shielded([&] { Gpu::Of(stream).allocator().Free(address); });
}

OarlockStatus Copy(void* stream, void* to, const void* from, size_t bytes,
                   OarlockDirection direction) {
  return InTurn(stream, [&](Gpu& gpu) {
    if (direction == OARLOCK_TO_DEVICE) return gpu.staging().Upload(to, from, bytes);
    if (direction == OARLOCK_TO_HOST) return gpu.staging().Download(to, from, bytes);
    OARLOCK_CUDA(cudaMemcpyAsync, to, from, bytes, cudaMemcpyDeviceToDevice, gpu.stream());
  });
}

OarlockStatus Record(void* stream, void (*work)(void*), void* context, void** recording) {
  return InTurn(stream, [&](Gpu& gpu) {
    gpu.faults().Enter();
    *recording = gpu.Record(work, context);
  });
}

OarlockStatus Replay(void* stream, void* recording) {
  return InTurn(stream, [&](Gpu& gpu) {
    gpu.faults().Enter();
    OARLOCK_CUDA(cudaGraphLaunch, static_cast<cudaGraphExec_t>(recording), gpu.stream());
  });
}

void ReleaseRecording(void* stream, void* recording) {
  InTurn(stream, [&](Gpu& /*gpu*/) {
    OARLOCK_CUDA(cudaGraphExecDestroy, static_cast<cudaGraphExec_t>(recording));
  });
}

OarlockStatus PrepareKernel(const KernelDef& def, OarlockCall* call, void* stream, void** state) {
  Kernel kernel;
  const OarlockStatus status = InTurn(stream, [&](Gpu& gpu) {
    Prepare ctx(call, gpu, def.op_type);
    kernel = ctx.Finish(def);
    if (kernel) *state = new Kernel(kernel);
  });
  return status == OARLOCK_OK && !kernel ? OARLOCK_DECLINED : status;
}

OarlockStatus RunKernel(OarlockCall* call, void* stream, const void* state) {
  return InTurn(stream, [&](Gpu& gpu) {
    gpu.faults().Enter();
    (*static_cast<const Kernel*>(state))(Run(call, gpu));
  });
}

// The table's functions carry no context, so each kernel takes one of these.
template <size_t... kIndex>
constexpr auto Preparers(std::index_sequence<kIndex...> /*indices*/) {
  return std::array{+[](OarlockCall* call, void* stream, void** state) {
    return PrepareKernel(KernelDefs()[kIndex], call, stream, state);
  }...};
}

std::vector<const OarlockKernel*> MakeKernels() {
  static constexpr auto kPreparers = Preparers(std::make_index_sequence<1024>());
  std::stable_partition(KernelDefs().begin(), KernelDefs().end(),
                        [](const KernelDef& def) { return def.is_library; });
  std::vector<const OarlockKernel*> kernels;
  for (const KernelDef& def : KernelDefs()) {
    kernels.push_back(
        new OarlockKernel{.size = sizeof(OarlockKernel),
                          .op_type = def.op_type.c_str(),
                          .name = def.name,
                          .dtypes = def.dtypes,
                          .prepare = kPreparers.at(kernels.size()),
                          .release = [](void* state) { delete static_cast<Kernel*>(state); },
                          .run = RunKernel,
                          .abilities = def.abilities});
  }
  return kernels;
}

}  // namespace
}  // namespace oarlock::gpu

const OarlockPlugin* oarlock_plugin() {
  using namespace oarlock::gpu;
  static const auto* kernels = new std::vector(MakeKernels());
  static const OarlockPlugin plugin{
      .abi = OARLOCK_PLUGIN_ABI,
      .size = sizeof(OarlockPlugin),
      .name = OARLOCK_PLACE_NAME,
      .init = Init,
      .last_error = [] { return last_error.c_str(); },
      .create_stream = CreateStream,
      .synchronize = Synchronize,
      .allocate = Allocate,
      .release = Release,
      .copy = Copy,
      .kernels = kernels->data(),
      .kernel_count = kernels->size(),
      .features = OARLOCK_STAGES_UPLOADS | OARLOCK_COPIES_TO_ANY_ORDER,
      .dlpack_device_type = OARLOCK_DLPACK_DEVICE_TYPE,
      .record = Record,
      .replay = Replay,
      .release_recording = ReleaseRecording};
  return &plugin;
}
