#pragma once

#include <cstdint>

namespace oarlock {

// The SplitMix64 output at `counter` of the stream `key`. It needs no state, so an element's random
// bits depend on its index alone and not on which thread draws them. It also derives keys from
// keys.
constexpr uint64_t RandomBits(uint64_t key, uint64_t counter) {
  uint64_t z = key + (counter + 1) * 0x9E3779B97F4A7C15ULL;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
  return z ^ (z >> 31);
}

// Keys for runs that have no seed of their own. The system seeds them until SetGlobalSeed is
// called.
uint64_t NextGlobalKey();
void SetGlobalSeed(uint64_t seed);
// For checkpoints.
uint64_t GlobalRandomState();
void SetGlobalRandomState(uint64_t state);

}  // namespace oarlock
