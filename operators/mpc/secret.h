#pragma once

#include "framework/party.h"
#include "operators/expr.h"

// Fixed-point arithmetic on shares, for decompositions. Axes and shapes are the secret's, without
// the axis of the words. Operands broadcast as NumPy's do.
namespace oarlock::mpc {

// Its words are [2, ...] for replicated shares, or [1, ...] for the party's term of a product. Sums
// of terms cost nothing, so a result is rounded as late as it can be.
struct Secret {
  Shape shape() const { return Dims(words.shape(), 1, words.rank()); }
  bool is_replicated() const { return words.shape()[0] == 2; }
  Secret With(Value other_words) const { return {other_words, bits}; }

  Value words;
  int64_t bits = kFractionBits;  // After the point.
};
using Secrets = std::vector<Secret>;

// Local.
Secret Public(Value floats, int64_t bits = kFractionBits);
Secret Public(const Secret& beside, double value, int64_t bits);
Secret operator+(Secret a, Secret b);
Secret operator-(Secret a, Secret b);
Secret operator-(const Secret& x);
Secret operator+(const Secret& x, double value);
// Exact, as it only moves the point.
Secret TimesPowerOfTwo(const Secret& x, int64_t exponent);
// The factor is cut to `bits` after the point, and the product has that many more.
Secret Times(const Secret& x, double factor, int64_t bits = 0);
Secret Times(const Secret& x, Value floats, int64_t bits);
// Of replicated shares.
Secret operator*(const Secret& a, const Secret& b);
Secret Matmul(const Secret& a, const Secret& b);

Secret Reshape(const Secret& x, const Shape& shape);
Secret Transpose(const Secret& x, const Ints& axes);
Secret Broadcast(const Secret& x, const Shape& shape);
Secret Sum(const Secret& x, const Ints& axes);
Secret SumTo(const Secret& x, const Shape& shape);
Secret SliceAxis(const Secret& x, int64_t axis, int64_t start, int64_t size, int64_t step = 1);
Secret Concat(Secrets parts, int64_t axis);

// Replicated shares with that many bits. Dropping bits takes two rounds, and rounds up or down at
// random, without bias. Otherwise terms take one round, and replicated shares none.
Secret Rounded(Secret x, int64_t bits = kFractionBits);
// In the rounds of one.
Secrets RoundedTogether(const Secrets& parts, int64_t bits = kFractionBits);
// Rounded(x * factor), with 20 significant bits of the factor. The result must be below
// 2^(40 - bits), unless the factor is a whole number.
Secret Scaled(const Secret& x, double factor, int64_t bits = kFractionBits);

// A secret bit is the lowest bit of a Value of [2, ...], shared under XOR. This takes 8 rounds.
Value IsNegative(const Secret& x);
Value Not(Value bit);
// Terms of bit * x, in one round.
Secret Select(Value bit, const Secret& x);

// All three parties learn it. Both take two rounds.
Value RevealedWords(const Secret& x);
Value RevealedBits(Value bit);

}  // namespace oarlock::mpc
