#include "framework/communicator.h"

#include <atomic>

namespace oarlock {
namespace {

std::atomic<Communicator*> installed = nullptr;

}  // namespace

void SetCommunicator(Communicator* communicator) { installed = communicator; }

Communicator* OtherRanks() {
  Communicator* communicator = installed;
  return communicator != nullptr && communicator->size() > 1 ? communicator : nullptr;
}

int64_t WorldSize() {
  Communicator* others = OtherRanks();
  return others != nullptr ? others->size() : 1;
}

int64_t OwnRank() {
  Communicator* others = OtherRanks();
  return others != nullptr ? others->rank() : 0;
}

}  // namespace oarlock
