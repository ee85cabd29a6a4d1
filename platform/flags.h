#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace oarlock {

// What a Plan does for speed or memory alone. Each has a flag, listed in docs/optimization.md.
enum class Optimization : uint8_t {
  kMergeSteps,
  kDropDeadSteps,
  kSkipRoundTrips,
  kFuseBias,
  kKeepHalves,
  kFuseBatchNorm,
  kFuseCrossEntropy,
  kRecompute,
  kFuseElementwise,
  kReuseMemory,
  kWinograd,
  kPatchConvolution,
  kBlockedMatmul,
  kVectorNorms,
  kPlainDepthwise,
  kFoldConstants,
  kRecognizeFunctions,
  kFuseAttention,
  kIntegerProducts,
  kPackWeights,
  kFuseBottlenecks,
};

namespace flags {
bool Optimizes(Optimization optimization);
// A bit for each that is on.
uint32_t Optimizations();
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
