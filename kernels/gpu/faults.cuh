#pragma once

#include <cuda_runtime.h>

#include "kernels/gpu/runtime/faults.h"

// The kernels' side of runtime/faults.h.
namespace oarlock::gpu {

// The first fault of a run is kept.
__device__ inline void Report(FaultSite site, Fault::Kind kind, int64_t value, int64_t limit = 0) {
  Fault& fault = site.table->slots[site.table->current];
  if (atomicCAS(&fault.kind, Fault::kNone, kind) != Fault::kNone) return;
  fault.site = site.site;
  fault.value = value;
  fault.limit = limit;
}

__device__ inline bool CheckIndex(FaultSite site, int64_t index, int64_t size) {
  if (0 <= index && index < size) return true;
  Report(site, Fault::kIndex, index, size);
  return false;
}

// Whether an earlier kernel of this run has reported one. A kernel that works in place then does
// nothing, since it may be updating a parameter: on the CPU the run would have ended before it.
__device__ inline bool HasFailed(FaultSite site) {
  return site.table->slots[site.table->current].kind != Fault::kNone;
}

}  // namespace oarlock::gpu
