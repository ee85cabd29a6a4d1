#pragma once

#include "framework/kernel.h"
#include "framework/party.h"

// What the kernels of the three-party protocols are written with. docs/mpc-security.md has the
// protocols.
namespace oarlock::mpc {

using Word = uint64_t;

// A vector of words that can be sent.
class Words {
 public:
  Words() = default;
  explicit Words(int64_t count);
  Words(int64_t count, Keystream& stream);

  int64_t size() const { return size_; }
  Word* data() const { return data_; }
  Word& operator[](int64_t index) const { return data_[index]; }
  operator const Tensor&() const { return tensor_; }

 private:
  Tensor tensor_;
  Word* data_ = nullptr;
  int64_t size_ = 0;
};

// Of an int64 tensor. Shares are the party's first words, and then its second.
const Word* WordsIn(const KernelContext& ctx, std::string_view slot);
Word* WordsOut(const KernelContext& ctx, std::string_view slot);

// A party's turn at one kernel.
class Protocol {
 public:
  Protocol(Party& party, const std::string& step) : party_(party), step_(step) {}

  int role() const { return party_.role; }
  Words WithPrevious(int64_t count) const { return {count, party_.with_previous}; }
  Words WithNext(int64_t count) const { return {count, party_.with_next}; }
  Words Private(int64_t count) const { return {count, party_.own}; }

  void Exchange(const Round& round) const;
  // Sends the words to the previous party, and returns those of the next.
  Words PassBack(const Words& words) const;
  // The others must have the same, or the next round fails.
  void Witness(Word word) const { party_.history.Add(word); }

 private:
  Party& party_;
  const std::string& step_;
};

using ProtocolKernel = void (*)(const KernelContext&, const Protocol&);

void RegisterProtocol(std::string_view op_type, DataTypes dtypes, ProtocolKernel kernel);

}  // namespace oarlock::mpc
