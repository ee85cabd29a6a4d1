#pragma once

#include <mutex>

#include "framework/attribute.h"
#include "framework/tensor.h"
#include "platform/crypto.h"
#include "platform/digest.h"

namespace oarlock {

// A secret x is the integer x * 2^16, as three words that add up to it modulo 2^64. Party i holds
// the words i and i + 1.
inline constexpr int64_t kFractionBits = 16;
// Words below 2^62 can be truncated, and their differences have a sign.
inline constexpr int64_t kMagnitudeBits = 62;

// One of three. The previous party also holds its first word, and the next its second.
struct Party {
  Party(int number, std::string_view previous_seed, std::string_view next_seed,
        std::string_view own_seed)
      : role(number), with_previous(previous_seed), with_next(next_seed), own(own_seed) {}

  const int role;
  // Both holders of a seed must draw alike.
  Keystream with_previous;
  Keystream with_next;
  Keystream own;
  // Of all steps so far, and their public operands. Every message bears it.
  Digest history;
  std::mutex in_use;
};

// One round: a message each way with both other parties. A tensor that is left out is an empty one.
struct Round {
  Tensor to_previous;
  Tensor to_next;
  Tensor from_previous;
  Tensor from_next;
};

// The way to the other parties of the thread that calls.
class Peers {
 public:
  virtual ~Peers() = default;

  // With the attributes of mpc_init.
  virtual void Connect(const Attributes& settings) = 0;
  virtual std::shared_ptr<Party> OwnParty() = 0;
  // Throws unless the others have the same `step` and `history`.
  virtual void Exchange(std::string_view step, uint64_t history, const Round& round) = 0;
  // Tells the others not to wait, after a failure that they cannot see.
  virtual void Leave(std::string_view step) = 0;
};

// It must live for ever.
void SetPeers(Peers* peers);
// Throws where there are none, as in a program without Python.
Peers& OtherParties();

}  // namespace oarlock
