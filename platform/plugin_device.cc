#include "platform/plugin_device.h"

#include <dlfcn.h>
#include <elf.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "platform/errors.h"

namespace oarlock {
namespace {

// The sizes of ABI 1 as first released. Later fields must be read only where `size` reaches them.
constexpr size_t kLeastPluginSize = offsetof(OarlockPlugin, kernel_count) + sizeof(size_t);
constexpr size_t kLeastKernelSize = offsetof(OarlockKernel, run) + sizeof(void*);

static_assert(static_cast<int>(Device::Direction::kToDevice) == OARLOCK_TO_DEVICE &&
              static_cast<int>(Device::Direction::kToHost) == OARLOCK_TO_HOST &&
              static_cast<int>(Device::Direction::kWithin) == OARLOCK_WITHIN_DEVICE);

// dlopen maps a library's segments unchecked, and reading past the file's end would kill the
// process.
void CheckNotCutShort(const std::string& path) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  const auto size = static_cast<uint64_t>(file.tellg());
  const auto read = [&](uint64_t offset, auto& record) {
    return file.seekg(static_cast<std::streamoff>(offset))
        .read(reinterpret_cast<char*>(&record), sizeof record)
        .good();
  };
  Elf64_Ehdr header;
  if (!read(0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return;
  Elf64_Phdr segment;
  for (size_t i = 0; i < header.e_phnum && read(header.e_phoff + i * sizeof segment, segment);
       ++i) {
    const uint64_t end = segment.p_offset + segment.p_filesz;
    OARLOCK_CHECK(end <= size, path, " is cut short: expected ", end, " bytes or more, but got ",
                  size);
  }
}

ErrorKind KindOf(OarlockStatus status) {
  switch (status) {
    case OARLOCK_BAD_VALUE:
      return ErrorKind::kValue;
    case OARLOCK_BAD_INDEX:
      return ErrorKind::kIndex;
    case OARLOCK_OUT_OF_MEMORY:
      return ErrorKind::kMemory;
    default:
      return ErrorKind::kState;
  }
}

class PluginRecording final : public Recording {
 public:
  PluginRecording(const OarlockPlugin& plugin, void* stream, void* handle)
      : plugin_(plugin), stream_(stream), handle_(handle) {}
  PluginRecording(const PluginRecording&) = delete;
  PluginRecording& operator=(const PluginRecording&) = delete;
  ~PluginRecording() override { plugin_.release_recording(stream_, handle_); }

  void Replay() const override {
    CheckStatus(plugin_, plugin_.replay(stream_, handle_), "replay its work");
  }

 private:
  const OarlockPlugin& plugin_;
  void* stream_;
  void* handle_;
};

}  // namespace

void* OpenLibrary(const std::string& path) {
  CheckNotCutShort(path);
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  OARLOCK_CHECK(library, "cannot load ", path, " as a shared library: ", std::string(dlerror()));
  return library;
}

const OarlockPlugin& OpenPlugin(const std::string& path) {
  const auto entry =
      reinterpret_cast<decltype(&oarlock_plugin)>(dlsym(OpenLibrary(path), "oarlock_plugin"));
  OARLOCK_CHECK(entry, path, " is no plug-in: it must export the function oarlock_plugin");
  const OarlockPlugin* plugin = entry();
  OARLOCK_CHECK(plugin, "the plug-in ", path, " must give a table, but gave null");
  OARLOCK_CHECK(plugin->abi == OARLOCK_PLUGIN_ABI, "the plug-in ", path, " has ABI version ",
                plugin->abi, ", but this oarlock takes version ", OARLOCK_PLUGIN_ABI,
                ". Build it again against platform/plugin.h");
  OARLOCK_CHECK(plugin->size >= kLeastPluginSize, "the table of the plug-in ", path, " must have ",
                kLeastPluginSize, " bytes or more, but says it has ", plugin->size);
  const auto expect = [&](bool present, const char* field) {
    OARLOCK_CHECK(present, "the table of the plug-in ", path, " lacks ", field);
  };
  expect(plugin->name != nullptr, "name");
  expect(plugin->init != nullptr, "init");
  expect(plugin->last_error != nullptr, "last_error");
  expect(plugin->create_stream != nullptr, "create_stream");
  expect(plugin->synchronize != nullptr, "synchronize");
  expect(plugin->allocate != nullptr, "allocate");
  expect(plugin->release != nullptr, "release");
  expect(plugin->copy != nullptr, "copy");
  expect(plugin->kernels != nullptr || plugin->kernel_count == 0, "kernels");
  if (const OarlockPlugin whole = Completed(*plugin); whole.record != nullptr) {
    expect(whole.replay != nullptr, "replay");
    expect(whole.release_recording != nullptr, "release_recording");
  }
  for (size_t i = 0; i < plugin->kernel_count; ++i) {
    const OarlockKernel* kernel = plugin->kernels[i];
    OARLOCK_CHECK(kernel && kernel->size >= kLeastKernelSize && kernel->op_type && kernel->name &&
                      kernel->run,
                  "kernel ", i, " of the plug-in ", path,
                  " must have its size, op_type, name and run");
  }
  return *plugin;
}

void CheckStatus(const OarlockPlugin& plugin, OarlockStatus status, std::string_view doing) {
  if (status == OARLOCK_OK) return;
  const char* reason = plugin.last_error();
  Fail(KindOf(status), {"the plug-in '", plugin.name, "' cannot ", doing, ": ",
                        reason != nullptr ? reason : "it gives no reason"});
}

PluginDevice::PluginDevice(const OarlockPlugin& plugin, const Place& place)
    : given_(&plugin), plugin_(Completed(plugin)) {
  place_ = place;
  traits_ = {.copies_to_any_layout = (plugin_.features & OARLOCK_COPIES_TO_ANY_ORDER) != 0,
             .dlpack_type = plugin_.dlpack_device_type};
}

void* PluginDevice::stream() {
  const std::scoped_lock lock(mutex_);
  if (!has_stream_)
    CheckStatus(plugin_, plugin_.create_stream(place_.device, &stream_), "create a stream");
  has_stream_ = true;
  return stream_;
}

MemoryBlock PluginDevice::Allocate(size_t bytes) {
  MemoryBlock block{nullptr, std::max<size_t>(bytes, 1)};
  CheckStatus(plugin_, plugin_.allocate(stream(), block.bytes, &block.data), "allocate");
  return block;
}

void PluginDevice::Free(MemoryBlock block) { plugin_.release(stream_, block.data); }

void PluginDevice::Copy(void* to, const void* from, size_t bytes, Direction direction) {
  CheckStatus(plugin_,
              plugin_.copy(stream(), to, from, bytes, static_cast<OarlockDirection>(direction)),
              "copy");
  const bool is_staged = (plugin_.features & OARLOCK_STAGES_UPLOADS) != 0;
  if (direction == Direction::kToHost || (direction == Direction::kToDevice && !is_staged))
    Synchronize();
}

void PluginDevice::Synchronize() {
  CheckStatus(plugin_, plugin_.synchronize(stream()), "finish its work");
}

// Nothing has been done if recording fails, so the caller does the work in the plain way, and meets
// there whatever was truly wrong.
std::unique_ptr<Recording> PluginDevice::Record(FunctionRef<void()> work) {
  if (plugin_.record == nullptr) return nullptr;
  struct Job {
    FunctionRef<void()> work;
    bool failed = false;
  } job{work};
  const auto shielded = [](void* context) noexcept {
    Job& held = *static_cast<Job*>(context);
    try {
      held.work();
    } catch (...) {
      held.failed = true;
    }
  };
  void* handle = nullptr;
  if (plugin_.record(stream(), shielded, &job, &handle) != OARLOCK_OK) return nullptr;
  auto recording = std::make_unique<PluginRecording>(plugin_, stream(), handle);
  return job.failed ? nullptr : std::move(recording);
}

}  // namespace oarlock
