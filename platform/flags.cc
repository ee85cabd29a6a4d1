#include "platform/flags.h"

#include <gflags/gflags.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "platform/errors.h"

namespace {

template <int kLeast, int kMost>
bool InRange(const char* /*flag*/, int32_t value) {
  return kLeast <= value && value <= kMost;
}
constexpr auto kThreadCount = &InRange<0, 1024>;
constexpr auto kPositive = &InRange<1, INT32_MAX>;
constexpr auto kNotNegative = &InRange<0, INT32_MAX>;

}  // namespace

// The names carry a prefix because gflags ends the process when two libraries define the same one.
DEFINE_bool(oarlock_use_mkldnn, true, "true or false");
DEFINE_bool(oarlock_check_kernels, false, "true or false");
DEFINE_bool(oarlock_check_nan_inf, false, "true or false");
DEFINE_bool(oarlock_allow_tf32, false, "true or false");
DEFINE_bool(oarlock_replay, true, "true or false");
DEFINE_int32(oarlock_num_threads, 0, "an integer from 0 to 1024");
DEFINE_validator(oarlock_num_threads, kThreadCount);
DEFINE_int32(oarlock_binding_cache_size, 128, "an integer of 1 or more");
DEFINE_validator(oarlock_binding_cache_size, kPositive);
DEFINE_int32(oarlock_allocator_cache_mb, 1024, "an integer of 0 or more");
DEFINE_validator(oarlock_allocator_cache_mb, kNotNegative);

namespace oarlock {
namespace {

// In the order of Optimization.
constexpr std::array kOptimizations{"oarlock_merge_steps",
                                    "oarlock_drop_dead_steps",
                                    "oarlock_skip_round_trips",
                                    "oarlock_fuse_bias",
                                    "oarlock_keep_halves",
                                    "oarlock_fuse_batch_norm",
                                    "oarlock_fuse_cross_entropy",
                                    "oarlock_recompute",
                                    "oarlock_fuse_elementwise",
                                    "oarlock_reuse_memory",
                                    "oarlock_winograd",
                                    "oarlock_patch_convolution",
                                    "oarlock_blocked_matmul",
                                    "oarlock_vector_norms",
                                    "oarlock_plain_depthwise",
                                    "oarlock_fold_constants",
                                    "oarlock_recognize_functions",
                                    "oarlock_fuse_attention",
                                    "oarlock_integer_products",
                                    "oarlock_pack_weights",
                                    "oarlock_fuse_bottlenecks"};

// Does for each of them what DEFINE_bool does.
struct Switches {
  Switches() {
    for (size_t i = 0; i < kOptimizations.size(); ++i) {
      is_on.at(i) = defaults.at(i) = true;
      const gflags::FlagRegisterer flag(kOptimizations.at(i), "true or false", __FILE__,
                                        &is_on.at(i), &defaults.at(i));
    }
  }

  std::array<bool, kOptimizations.size()> is_on{};
  std::array<bool, kOptimizations.size()> defaults{};
} switches;

const std::vector<std::string>& FlagNames() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all{
        "FLAGS_use_mkldnn",         "FLAGS_num_threads",   "FLAGS_binding_cache_size",
        "FLAGS_allocator_cache_mb", "FLAGS_check_kernels", "FLAGS_check_nan_inf",
        "FLAGS_allow_tf32",         "FLAGS_replay",        "FLAGS_v"};
    for (const std::string own : kOptimizations) all.push_back("FLAGS" + own.substr(own.find('_')));
    return all;
  }();
  return names;
}

gflags::CommandLineFlagInfo Find(const std::string& name) {
  const auto& names = FlagNames();
  OARLOCK_CHECK(std::count(names.begin(), names.end(), name), "there is no flag '", name, "'.",
                SuggestNearest(name, names));
  const std::string own = name == "FLAGS_v" ? "v" : "oarlock" + name.substr(name.find('_'));
  return gflags::GetCommandLineFlagInfoOrDie(own.c_str());
}

}  // namespace

bool flags::Optimizes(Optimization optimization) {
  return switches.is_on.at(static_cast<size_t>(optimization));
}

uint32_t flags::Optimizations() {
  uint32_t bits = 0;
  for (const bool is_on : switches.is_on) bits = 2 * bits + (is_on ? 1 : 0);
  return bits;
}

bool flags::UseMkldnn() { return FLAGS_oarlock_use_mkldnn; }
bool flags::CheckKernels() { return FLAGS_oarlock_check_kernels; }
bool flags::CheckNanInf() { return FLAGS_oarlock_check_nan_inf; }
bool flags::AllowTf32() { return FLAGS_oarlock_allow_tf32; }
bool flags::Replay() { return FLAGS_oarlock_replay; }
int flags::NumThreads() { return FLAGS_oarlock_num_threads; }
int64_t flags::BindingCacheSize() { return FLAGS_oarlock_binding_cache_size; }
int64_t flags::AllocatorCacheBytes() { return int64_t{FLAGS_oarlock_allocator_cache_mb} << 20; }

FlagInfo GetFlag(const std::string& name) {
  const auto flag = Find(name);
  return {name, flag.type, flag.current_value};
}

void SetFlag(const std::string& name, const std::string& value) {
  const auto flag = Find(name);
  OARLOCK_CHECK(!gflags::SetCommandLineOption(flag.name.c_str(), value.c_str()).empty(), name,
                " must be ", flag.name == "v" ? "an integer" : flag.description, ", but got '",
                value, "'");
}

void LoadFlagsFromEnvironment() {
  for (const std::string& name : FlagNames()) {
    const char* value = std::getenv(name.c_str());
    if (value != nullptr && *value != '\0') SetFlag(name, value);
  }
}

}  // namespace oarlock
