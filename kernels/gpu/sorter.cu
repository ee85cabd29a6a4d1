#include <cub/device/device_radix_sort.cuh>

#include "kernels/gpu/launch.cuh"
#include "kernels/gpu/sorter.h"

namespace oarlock::gpu {
namespace {

void CountUp(const Run& run, int64_t* positions, int64_t count) {
  ForEach(run, count, [=] __device__(int64_t i) { positions[i] = i; });
}

// Without a workspace, it only tells how large one must be.
void SortPairs(void* workspace, size_t& bytes, const uint64_t* keys, uint64_t* sorted_keys,
               const int64_t* positions, int64_t* origins, int64_t count, int bits,
               cudaStream_t stream) {
  OARLOCK_CUDA(cub::DeviceRadixSort::SortPairs, workspace, bytes, keys, sorted_keys, positions,
               origins, count, 0, bits, stream);
}

}  // namespace

Sorter::Sorter(Prepare& ctx, int64_t count, uint64_t largest_key)
    : count_(count),
      bits_(static_cast<int>(std::bit_width(largest_key | 1))),
      keys_(ctx.Reserve<uint64_t>(count)),
      positions_(ctx.Reserve<int64_t>(count)),
      sorted_keys_(ctx.Reserve<uint64_t>(count)),
      origins_(ctx.Reserve<int64_t>(count)) {
  if (count == 0) return;
  size_t bytes = 0;
  SortPairs(nullptr, bytes, nullptr, nullptr, nullptr, nullptr, count, bits_, ctx.gpu().stream());
  workspace_ = ctx.Reserve(std::max<int64_t>(bytes, 1));
}

Sorted Sorter::Sort(const Run& run) const {
  auto* sorted_keys = run.At<uint64_t>(sorted_keys_);
  auto* origins = run.At<int64_t>(origins_);
  if (count_ > 0) {
    size_t bytes = workspace_.bytes;
    CountUp(run, run.At<int64_t>(positions_), count_);
    SortPairs(run.At(workspace_), bytes, keys(run), sorted_keys, run.At<int64_t>(positions_),
              origins, count_, bits_, run.stream());
  }
  return {sorted_keys, origins, count_};
}

}  // namespace oarlock::gpu
