// The plug-in's table: devices, streams, memory and copies.
#include "device.h"

#include <cstdlib>
#include <cstring>
#include <utility>

namespace example {
namespace {

constexpr int32_t kDevices = 2;
constexpr size_t kLargestBlock = size_t{1} << 32;

thread_local std::string last_error;

OarlockStatus Init(const OarlockHost* given, int32_t* device_count) {
  host = given;
  *device_count = kDevices;
  return OARLOCK_OK;
}

OarlockStatus CreateStream(int32_t /*device*/, void** stream) {
  return Attempt([&] { *stream = new Stream; });
}

OarlockStatus Synchronize(void* stream) {
  return Attempt([&] { Stream::From(stream).Wait(); });
}

OarlockStatus Allocate(void* /*stream*/, size_t bytes, void** address) {
  return Attempt([&] {
    void* memory = nullptr;
    if (bytes > kLargestBlock || posix_memalign(&memory, 64, bytes) != 0) {
      throw Failure(OARLOCK_OUT_OF_MEMORY,
                    "there is no room for " + std::to_string(bytes) + " bytes");
    }
    *address = Flip<void>(memory);
  });
}

void Release(void* stream, void* address) {
  Attempt([&] { Stream::From(stream).Queue([address] { std::free(Flip<void>(address)); }); });
}

OarlockStatus Copy(void* stream, void* to, const void* from, size_t bytes,
                   OarlockDirection direction) {
  return Attempt([&] {
    Stream::From(stream).Queue([=] {
      std::memmove(direction == OARLOCK_TO_HOST ? to : Flip<void>(to),
                   direction == OARLOCK_TO_DEVICE ? from : Flip<void>(from), bytes);
    });
  });
}

}  // namespace

const OarlockHost* host = nullptr;

OarlockStatus Attempt(const std::function<void()>& work) {
  try {
    work();
    return OARLOCK_OK;
  } catch (const Failure& failure) {
    last_error = failure.what();
    return failure.status;
  } catch (const std::exception& failure) {
    last_error = failure.what();
    return OARLOCK_FAILED;
  }
}

void Stream::Queue(std::function<void()> work) {
  const std::scoped_lock lock(mutex_);
  queue_.push_back(std::move(work));
}

void Stream::Wait() {
  const std::scoped_lock lock(mutex_);
  std::exception_ptr first;
  for (const auto& work : std::exchange(queue_, {})) {
    try {
      work();
    } catch (...) {
      if (!first) first = std::current_exception();
    }
  }
  if (first) std::rethrow_exception(first);
}

}  // namespace example

const OarlockPlugin* oarlock_plugin() {
  using namespace example;
  static const OarlockPlugin plugin{.abi = OARLOCK_PLUGIN_ABI,
                                    .size = sizeof(OarlockPlugin),
                                    .name = "example",
                                    .init = Init,
                                    .last_error = [] { return last_error.c_str(); },
                                    .create_stream = CreateStream,
                                    .synchronize = Synchronize,
                                    .allocate = Allocate,
                                    .release = Release,
                                    .copy = Copy,
                                    .kernels = Kernels().data(),
                                    .kernel_count = Kernels().size()};
  return &plugin;
}
