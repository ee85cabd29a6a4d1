#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "kernels/gpu/runtime/allocator.h"
#include "kernels/gpu/runtime/staging.h"

// Bad data that only a kernel can see. A device-side assert would ruin the whole process's context,
// so the kernel notes the fault and goes on, and the next synchronization raises it.
namespace oarlock::gpu {

struct Fault {
  enum Kind : int { kNone, kIndex, kDivision, kUnsignedDivision };

  int kind;
  int site;
  int64_t value;
  int64_t limit;
};

// In the GPU's memory. Threads share the stream, so each has a slot from its first kernel to its
// next synchronization, and `current` follows them in stream order.
struct FaultTable {
  static constexpr int kSlots = 1024;

  int current;
  Fault slots[kSlots];
};

// Where a kernel reports, and as which op.
struct FaultSite {
  FaultTable* table;
  int site;
};

class Faults {
 public:
  Faults(cudaStream_t stream, Allocator& allocator, Staging& staging);

  FaultSite SiteFor(const std::string& op, const std::string& line);
  // Kernels that are queued from now on are the calling thread's.
  void Enter();
  // Waits for the stream, and throws the first fault of the calling thread's kernels.
  void Collect();

 private:
  using Source = std::pair<std::string, std::string>;

  cudaStream_t stream_;
  Staging& staging_;
  FaultTable* table_;
  int current_ = 0;
  std::map<std::thread::id, int> slots_;
  std::map<Source, int> sites_;
  std::vector<Source> sources_;
};

}  // namespace oarlock::gpu
