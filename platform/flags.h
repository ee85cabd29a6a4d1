#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace oarlock {

namespace flags {
bool UseMkldnn();
bool CheckKernels();
bool CheckNanInf();
bool AllowTf32();
bool Replay();
int NumThreads();
int64_t BindingCacheSize();
int64_t AllocatorCacheBytes();
}  // namespace flags

struct FlagInfo {
  std::string name;  // With its FLAGS_ prefix.
  std::string type;  // "bool" or "int32".
  std::string value;
};

FlagInfo GetFlag(const std::string& name);
void SetFlag(const std::string& name, const std::string& value);

// gflags can read the environment too, but it ends the process on a bad value.
void LoadFlagsFromEnvironment();

}  // namespace oarlock
