#pragma once

#include <algorithm>
#include <cstring>
#include <mutex>

#include "platform/place.h"
#include "platform/plugin.h"

namespace oarlock {

// Loads a shared library for good, and returns its handle.
void* OpenLibrary(const std::string& path);

// The library's table, after checking its version and that nothing is missing from it.
const OarlockPlugin& OpenPlugin(const std::string& path);

// A struct of the table as this version knows it: what an older plug-in lacks is zero.
template <class Struct>
Struct Completed(const Struct& given) {
  Struct whole{};
  std::memcpy(&whole, &given, std::min(given.size, sizeof whole));
  return whole;
}

// Throws the plug-in's error, unless the status is OARLOCK_OK. `doing` is such as "allocate".
void CheckStatus(const OarlockPlugin& plugin, OarlockStatus status, std::string_view doing);

class PluginDevice final : public Device {
 public:
  PluginDevice(const OarlockPlugin& plugin, const Place& place);

  bool BelongsTo(const OarlockPlugin& plugin) const { return &plugin == given_; }

  MemoryBlock Allocate(size_t bytes) override;
  void Free(MemoryBlock block) override;
  void Copy(void* to, const void* from, size_t bytes, Direction direction) override;
  void Synchronize() override;

  void* stream() override;
  std::unique_ptr<Recording> Record(FunctionRef<void()> work) override;

 private:
  const OarlockPlugin* given_;
  OarlockPlugin plugin_;
  std::mutex mutex_;
  bool has_stream_ = false;
  void* stream_ = nullptr;
};

}  // namespace oarlock
