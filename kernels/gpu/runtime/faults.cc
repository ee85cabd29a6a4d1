#include "kernels/gpu/runtime/faults.h"

#include <algorithm>

#include "kernels/gpu/runtime/failure.h"

namespace oarlock::gpu {
namespace {

std::string Describe(const Fault& fault) {
  if (fault.kind == Fault::kIndex) {
    return "an index must be in [0, " + std::to_string(fault.limit) + "), but got " +
           std::to_string(fault.value);
  }
  const std::string dividend = fault.kind == Fault::kDivision
                                   ? std::to_string(fault.value)
                                   : std::to_string(static_cast<uint64_t>(fault.value));
  return "cannot divide the integer " + dividend + " by 0";
}

}  // namespace

Faults::Faults(cudaStream_t stream, Allocator& allocator, Staging& staging)
    : stream_(stream),
      staging_(staging),
      table_(static_cast<FaultTable*>(allocator.Allocate(sizeof(FaultTable)))) {
  OARLOCK_CUDA(cudaMemsetAsync, table_, 0, sizeof(FaultTable), stream);
}

FaultSite Faults::SiteFor(const std::string& op, const std::string& line) {
  const auto [entry, added] = sites_.try_emplace({op, line}, static_cast<int>(sources_.size()));
  if (added) sources_.push_back(entry->first);
  return {table_, entry->second};
}

void Faults::Enter() {
  auto own = slots_.find(std::this_thread::get_id());
  for (int slot = 0; own == slots_.end(); ++slot) {
    if (slot == FaultTable::kSlots)
      throw Failure(OARLOCK_FAILED,
                    "at most " + std::to_string(slot) + " threads may use a GPU at once");
    if (std::none_of(slots_.begin(), slots_.end(),
                     [&](auto& taken) { return taken.second == slot; }))
      own = slots_.emplace(std::this_thread::get_id(), slot).first;
  }
  if (own->second == current_) return;
  staging_.Upload(&table_->current, &own->second, sizeof(int));
  current_ = own->second;
}

void Faults::Collect() {
  const auto own = slots_.extract(std::this_thread::get_id());
  if (own.empty()) return OARLOCK_CUDA(cudaStreamSynchronize, stream_);
  Fault* slot = &table_->slots[own.mapped()];
  Fault fault{};
  staging_.Download(&fault, slot, sizeof fault);
  if (fault.kind == Fault::kNone) return;
  OARLOCK_CUDA(cudaMemsetAsync, slot, 0, sizeof fault, stream_);
  const auto& [op, line] = sources_.at(fault.site);
  throw Failure(fault.kind == Fault::kIndex ? OARLOCK_BAD_INDEX : OARLOCK_BAD_VALUE,
                "op '" + op + "': " + Describe(fault) +
                    (line.empty() ? "" : "\n  The op was made at " + line));
}

}  // namespace oarlock::gpu
