#include "framework/extension.h"

#include <algorithm>
#include <mutex>
#include <optional>

#include "framework/plugin_kernel.h"
#include "platform/plugin_device.h"

namespace oarlock {
namespace {

using Registrations = std::vector<void (*)()>;

// An exception cannot leave dlopen, so the blocks of a library are noted there and run afterwards.
thread_local Registrations* deferred = nullptr;

struct OpLibrary {
  Registrations registrations;
  std::optional<Strings> types;
};

struct Loaded {
  std::mutex mutex;
  std::map<void*, OpLibrary> libraries;
  std::map<std::string, const OarlockPlugin*> plugins;
};

Loaded& AllLoaded() {
  static auto* loaded = new Loaded;
  return *loaded;
}

void CheckDeclaration(const OpDef& def) {
  OARLOCK_CHECK(def.infer_shape || def.control, "op '", def.type, "' must declare an InferShape");
  OARLOCK_CHECK(!def.outputs.empty(), "op '", def.type, "' must declare an output");
}

bool IsPlaceName(const std::string& name) {
  const auto valid = [](char c) {
    return ('a' <= c && c <= 'z') || ('0' <= c && c <= '9') || c == '_';
  };
  return !name.empty() && std::all_of(name.begin(), name.end(), valid);
}

// Returns the number of devices.
int Start(const OarlockPlugin& plugin, const std::string& path) {
  int32_t count = 0;
  CheckStatus(plugin, plugin.init(&PluginHost(), &count), "start");
  OARLOCK_CHECK_AS(kState, 0 < count && count <= 4096, "the plug-in ", path,
                   " must have 1 to 4096 devices, but has ", count);
  return count;
}

void RegisterKernels(const OarlockPlugin& plugin, const std::string& place) {
  RegisterAtomically([&] {
    for (const OarlockKernel* kernel : std::span(plugin.kernels, plugin.kernel_count)) {
      RegisterPluginKernel(plugin, *kernel, place);
    }
  });
}

void RegisterDevices(const OarlockPlugin& plugin, const std::string& place, int count) {
  std::vector<Device*> devices(count);
  for (int index = 0; index < count; ++index)
    devices[index] = new PluginDevice(plugin, {place, index});
  RegisterPlace(place, std::move(devices));
}

}  // namespace

void RunRegistration(void (*block)()) {
  if (deferred != nullptr) return deferred->push_back(block);
  block();
}

Strings RegisterAtomically(FunctionRef<void()> declare) {
  Strings added;
  const auto declare_and_check = [&] {
    const Strings before = OpTypes();
    declare();
    const Strings after = OpTypes();
    std::set_difference(after.begin(), after.end(), before.begin(), before.end(),
                        std::back_inserter(added));
    for (const std::string& type : added) CheckDeclaration(GetOp(type));
  };
  UndoOpsOnFailure([&] { UndoKernelsOnFailure(declare_and_check); });
  return added;
}

Strings LoadOpLibrary(const std::string& path) {
  const std::scoped_lock lock(AllLoaded().mutex);
  Registrations found;
  void* handle = nullptr;
  deferred = &found;
  try {
    handle = OpenLibrary(path);
  } catch (...) {
    deferred = nullptr;
    throw;
  }
  deferred = nullptr;
  OpLibrary& library = AllLoaded().libraries.try_emplace(handle, OpLibrary{found}).first->second;
  OARLOCK_CHECK(!library.registrations.empty(), path,
                " must have an OARLOCK_REGISTER block, but has none");
  if (!library.types) {
    library.types = RegisterAtomically([&] {
      for (const auto block : library.registrations) block();
    });
  }
  return *library.types;
}

std::string LoadPlugin(const std::string& path, const std::string& name) {
  const std::scoped_lock lock(AllLoaded().mutex);
  const OarlockPlugin& plugin = OpenPlugin(path);
  std::string place = name.empty() ? plugin.name : name;
  auto& plugins = AllLoaded().plugins;
  if (plugins.contains(place) && plugins[place] == &plugin) return place;
  OARLOCK_CHECK(IsPlaceName(place), "the name of the plug-in ", path,
                " must be lower-case letters, digits and underscores, but got '", place, "'");
  OARLOCK_CHECK(!IsAvailable({place}), "cannot load the plug-in ", path, " as '", place,
                "': that place exists");

  const int count = Start(plugin, path);
  RegisterKernels(plugin, place);
  RegisterDevices(plugin, place, count);
  plugins[place] = &plugin;
  return place;
}

void OfferPlugin(const std::string& path, const std::string& name) {
  const std::scoped_lock lock(AllLoaded().mutex);
  if (IsAvailable({name})) return;
  try {
    const OarlockPlugin& plugin = OpenPlugin(path);
    RegisterKernels(plugin, name);
    RegisterDevices(plugin, name, Start(plugin, path));
    AllLoaded().plugins[name] = &plugin;
  } catch (const Error& error) {
    RegisterAbsentPlace(name, error.what());
  }
}

}  // namespace oarlock
