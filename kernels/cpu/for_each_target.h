// Compiles the rest of the file that HWY_TARGET_INCLUDE names once for each instruction set. That
// file's loops go into the namespace HWY_NAMESPACE, and its registrations under `#if HWY_ONCE`.
// It is included once for each, so it has no guard.

// The version of an exported Prepare function that suits the processor.
#define OARLOCK_DISPATCH(function) \
  [](::oarlock::PrepareContext& ctx) { return HWY_DYNAMIC_DISPATCH(function)(ctx); }

// Lets the next loop be vectorized though its output may be one of its inputs.
#ifdef __clang__
#define OARLOCK_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define OARLOCK_INDEPENDENT _Pragma("GCC ivdep")
#endif

// For a short loop over vectors that must stay in registers.
#define OARLOCK_UNROLL _Pragma("GCC unroll 16")

#include "platform/vector_targets.h"
// After the choice of targets.
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
