#pragma once

#include <mutex>

#include "platform/place.h"
#include "platform/plugin.h"

namespace oarlock {

// Loads a shared library for good, and returns its handle.
void* OpenLibrary(const std::string& path);

// The library's table, after checking its version and that nothing is missing from it.
const OarlockPlugin& OpenPlugin(const std::string& path);

// Throws the plug-in's error, unless the status is OARLOCK_OK. `doing` is such as "allocate".
void CheckStatus(const OarlockPlugin& plugin, OarlockStatus status, std::string_view doing);

class PluginDevice final : public Device {
 public:
  PluginDevice(const OarlockPlugin& plugin, int index) : plugin_(plugin), index_(index) {}

  MemoryBlock Allocate(size_t bytes) override;
  void Free(MemoryBlock block) override;
  void Copy(void* to, const void* from, size_t bytes, Direction direction) override;
  void Synchronize() override;

  void* stream();

 private:
  const OarlockPlugin& plugin_;
  int index_;
  std::mutex mutex_;
  bool has_stream_ = false;
  void* stream_ = nullptr;
};

}  // namespace oarlock
