// Shares of bits: the sign of a secret, and a bit times a secret.
#include <algorithm>

#include "kernels/mpc/protocol.h"

namespace oarlock::mpc {
namespace {

constexpr int64_t kWordBits = 64;

// Afterwards word k holds bit k of each of the 64 words.
void TransposeBits(Word* block) {
  Word mask = 0xFFFFFFFF;
  for (int width = kWordBits / 2; width > 0; width /= 2, mask ^= mask << width) {
    for (int start = 0; start < kWordBits; start += 2 * width) {
      for (int i = start; i < start + width; ++i) {
        const Word swapped = ((block[i] >> width) ^ block[i + width]) & mask;
        block[i] ^= swapped << width;
        block[i + width] ^= swapped;
      }
    }
  }
}

// Replicated shares under XOR.
struct Bits {
  Words first;
  Words second;
};

Words Zeros(int64_t count) {
  Words zeros(count);
  std::fill_n(zeros.data(), count, 0);
  return zeros;
}

// This party's term of x[i] & y[j].
Word AndTerm(const Bits& x, int64_t i, const Bits& y, int64_t j) {
  return (x.first[i] & (y.first[j] ^ y.second[j])) ^ (x.second[i] & y.first[j]);
}

// From each party's term of every word, in one round.
template <class Term>
Bits Reshared(const Protocol& protocol, int64_t count, const Term& term) {
  const Words own = protocol.WithPrevious(count);
  const Words mask = protocol.WithNext(count);
  for (int64_t i = 0; i < count; ++i) own[i] ^= mask[i] ^ term(i);
  return {own, protocol.PassBack(own)};
}

// The secret is a + b, where party 0 knows a = x0 + x1 and the others know b = x2. Returns shares
// of both in blocks of 64 elements, where each word holds one place of them all.
std::pair<Bits, Bits> Summands(const Protocol& protocol, const Word* shares, int64_t count) {
  const int role = protocol.role();
  const int64_t size = (count + kWordBits - 1) / kWordBits * kWordBits;
  const Words known = Zeros(size);
  const Words zeros = Zeros(size);
  for (int64_t i = 0; i < count; ++i)
    known[i] = (role != 1 ? shares[i] : 0) + (role != 2 ? shares[count + i] : 0);
  for (int64_t i = 0; i < size; i += kWordBits) TransposeBits(&known[i]);
  if (role == 0) {
    const Words mask = protocol.WithPrevious(size);
    for (int64_t i = 0; i < size; ++i) known[i] ^= mask[i];
    protocol.Exchange({.to_next = known});
    return {{mask, known}, {zeros, zeros}};
  }
  if (role == 1) {
    const Words masked(size);
    protocol.Exchange({.from_previous = masked});
    return {{masked, zeros}, {zeros, known}};
  }
  protocol.Exchange({});
  return {{zeros, protocol.WithNext(size)}, {known, zeros}};
}

// The top bit of a + b, by a tree of carries. A span of places generates a carry, or propagates
// one.
void Sign(const KernelContext& ctx, const Protocol& protocol) {
  const int64_t count = ctx.Input("X").numel() / 2;
  const std::pair<Bits, Bits> summands = Summands(protocol, WordsIn(ctx, "X"), count);
  const Bits& a = summands.first;
  const Bits& b = summands.second;
  int64_t spans = a.first.size();
  // The top place passes on its own sum and the carry, so the tree's root is the sign.
  const auto is_top = [](int64_t i) { return i % kWordBits == kWordBits - 1; };
  Bits generates = Reshared(protocol, spans, [&](int64_t i) {
    return is_top(i) ? a.first[i] ^ b.first[i] : AndTerm(a, i, b, i);
  });
  Bits propagates{Words(spans), Words(spans)};
  const Word first_of_one = protocol.role() == 0 ? ~Word{0} : 0;
  const Word second_of_one = protocol.role() == 2 ? ~Word{0} : 0;
  for (int64_t i = 0; i < spans; ++i) {
    propagates.first[i] = is_top(i) ? first_of_one : a.first[i] ^ b.first[i];
    propagates.second[i] = is_top(i) ? second_of_one : a.second[i] ^ b.second[i];
  }
  // From here on, one vector holds both: all that generate, and then all that propagate.
  int64_t offset = 0;
  for (int64_t width = kWordBits; width > 1; width /= 2) {
    spans /= 2;
    generates = propagates = Reshared(protocol, width > 2 ? 2 * spans : spans, [&](int64_t i) {
      const int64_t low = 2 * (i < spans ? i : i - spans);
      return i < spans
                 ? generates.first[low + 1] ^ AndTerm(propagates, offset + low + 1, generates, low)
                 : AndTerm(propagates, offset + low + 1, propagates, offset + low);
    });
    offset = spans;
  }
  Word* signs = WordsOut(ctx, "Out");
  for (int64_t i = 0; i < count; ++i) {
    signs[i] = generates.first[i / kWordBits] >> (i % kWordBits) & 1;
    signs[count + i] = generates.second[i / kWordBits] >> (i % kWordBits) & 1;
  }
}

// The bit is b2 + (1 - 2 * b2) * d, where party 0 knows d = b0 ^ b1 and the others know b2. Party 0
// splits d and d * (x0 + x1) between them, and the rest of the product is linear in those.
void Select(const KernelContext& ctx, const Protocol& protocol) {
  const int64_t count = ctx.Output("Out").numel();
  const Word* bits = WordsIn(ctx, "Bit");
  const Word* x = WordsIn(ctx, "X");
  Word* terms = WordsOut(ctx, "Out");
  if (protocol.role() == 0) {
    const Words parts = protocol.WithPrevious(2 * count);
    for (int64_t i = 0; i < count; ++i) {
      const Word d = (bits[i] ^ bits[count + i]) & 1;
      parts[i] = d - parts[i];
      parts[count + i] = d * (x[i] + x[count + i]) - parts[count + i];
      terms[i] = 0;
    }
    return protocol.Exchange({.to_next = parts});
  }
  const bool is_last = protocol.role() == 2;
  const Words parts = is_last ? protocol.WithNext(2 * count) : Words(2 * count);
  protocol.Exchange(is_last ? Round{} : Round{.from_previous = parts});
  const int64_t third = is_last ? 0 : count;
  for (int64_t i = 0; i < count; ++i) {
    const Word b2 = bits[third + i] & 1;
    const Word own_part = is_last ? x[count + i] : x[i] + x[count + i];
    terms[i] = (1 - 2 * b2) * (parts[count + i] + parts[i] * x[third + i]) + b2 * own_part;
  }
}

}  // namespace

OARLOCK_REGISTER() {
  RegisterProtocol("prim.mpc_sign", {DataType::kInt64}, Sign);
  RegisterProtocol("prim.mpc_select", {DataType::kInt64}, Select);
}

}  // namespace oarlock::mpc
