#include "platform/random.h"

#include <atomic>
#include <random>

namespace oarlock {
namespace {

std::atomic<uint64_t>& GlobalCounter() {
  static std::atomic<uint64_t> counter = [] {
    std::random_device device;
    return (uint64_t{device()} << 32) | device();
  }();
  return counter;
}

}  // namespace

uint64_t NextGlobalKey() { return RandomBits(0, GlobalCounter()++); }

void SetGlobalSeed(uint64_t seed) { GlobalCounter() = RandomBits(seed, 0); }

uint64_t GlobalRandomState() { return GlobalCounter(); }

void SetGlobalRandomState(uint64_t state) { GlobalCounter() = state; }

}  // namespace oarlock
