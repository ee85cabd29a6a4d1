#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "kernels/gpu/kernel.h"

// What the kernels of cuBLASLt and of cuDNN share.
namespace oarlock::gpu {

// One of a library's objects, such as a descriptor.
template <class Pointer>
using Owned = std::shared_ptr<std::remove_pointer_t<Pointer>>;

// A library's handle for a GPU, made at its first use and kept for good.
template <class Handle>
Handle HandleFor(const Gpu& gpu, Handle (*create)()) {
  static auto* mutex = new std::mutex;
  static auto* handles = new std::map<const Gpu*, Handle>;
  const std::scoped_lock lock(*mutex);
  if (!handles->contains(&gpu)) handles->emplace(&gpu, create());
  return handles->at(&gpu);
}

// The factors alpha = 1 and beta = 0, in the type in which the libraries take them for `dtype`.
inline const void* One(OarlockDtype dtype) {
  alignas(16) static constexpr float kSingle[2] = {1, 0};
  alignas(16) static constexpr double kDouble[2] = {1, 0};
  if (dtype == OARLOCK_FLOAT64 || dtype == OARLOCK_COMPLEX128) return kDouble;
  return kSingle;
}

inline const void* Zero() {
  alignas(16) static constexpr double kZero[2] = {0, 0};
  return kZero;
}

// The libraries take no empty tensors, and count in 32 bits.
inline bool IsCountable(int64_t count) { return 0 < count && count <= INT32_MAX; }

}  // namespace oarlock::gpu
