#include "operators/mpc/secret.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "operators/moves.h"
#include "operators/rules.h"

namespace oarlock::mpc {
namespace {

constexpr int64_t kSignificantBits = 20;

Value Word(Value beside, int64_t word) {
  return CallAll(*beside.emitter, "prim.constant", {},
                 {{"shape", Shape{}}, {"dtype", DataType::kInt64}, {"ints", Ints{word}}})[0];
}

int64_t WordOf(double value, int64_t bits) {
  const double scaled = std::ldexp(value, static_cast<int>(bits));
  OARLOCK_CHECK(std::abs(scaled) < std::ldexp(1.0, kMagnitudeBits), "the constant ", value,
                " is outside the fixed-point range");
  return std::llround(scaled);
}

Value Encoded(Value floats, int64_t bits) {
  return Call("prim.mpc_encode", {Cast(floats, DataType::kFloat64)}, {{"bits", bits}});
}

Value WithRank(Value words, int64_t rank) {
  return Reshape(words,
                 Spliced(words.shape(), 1, 0, Shape(std::max<int64_t>(rank - words.rank(), 0), 1)));
}

// A public number goes into word 0 alone.
Value InFirstWord(Value words) {
  return WithRank(CallAll(*words.emitter, "prim.mpc_first_word", {})[0], words.rank() + 1) * words;
}

Ints PastWords(Ints axes) {
  for (int64_t& axis : axes) ++axis;
  return axes;
}

Shape WordShape(const Secret& x, const Shape& shape) {
  return Concatenated({x.words.shape()[0]}, shape);
}

Secret AsTerms(const Secret& x) { return x.With(SliceAxis(x.words, 0, 0, 1)); }

Secret WithMoreBits(const Secret& x, int64_t bits) {
  const int64_t more = bits - x.bits;
  if (more == 0) return x;
  return {x.words * Word(x.words, more < 64 ? static_cast<int64_t>(uint64_t{1} << more) : 0), bits};
}

// Gives all the same bits, rank and number of words.
void Align(Secrets& parts) {
  int64_t bits = parts[0].bits;
  int64_t rank = 0;
  for (const Secret& part : parts) {
    bits = std::max(bits, part.bits);
    rank = std::max(rank, part.words.rank());
  }
  const bool are_replicated = std::ranges::all_of(parts, &Secret::is_replicated);
  for (Secret& part : parts) {
    part = WithMoreBits(are_replicated ? part : AsTerms(part), bits);
    part.words = WithRank(part.words, rank);
  }
}

// Against the words (x0, x1), these give the party's term x0 * (y0 + y1) + x1 * y0.
Value Crossed(Value y) { return oarlock::Concat({Sum(y, {0}), SliceAxis(y, 0, 0, 1)}, 0); }

Secret Product(const Secret& a, const Secret& b, Value (*multiply)(Value, Value)) {
  OARLOCK_CHECK_AS(kState, a.is_replicated() && b.is_replicated(),
                   "its decomposition multiplies a product that it has not rounded");
  const Value x = WithRank(a.words, b.words.rank());
  const Value y = WithRank(b.words, a.words.rank());
  const bool crosses_x = x.meta().numel() < y.meta().numel();
  return {Sum(crosses_x ? multiply(Crossed(x), y) : multiply(x, Crossed(y)), {0}), a.bits + b.bits};
}

}  // namespace

Secret Public(Value floats, int64_t bits) { return {InFirstWord(Encoded(floats, bits)), bits}; }

Secret Public(const Secret& beside, double value, int64_t bits) {
  return {InFirstWord(Word(beside.words, WordOf(value, bits))), bits};
}

Secret operator+(Secret a, Secret b) {
  Secrets both{a, b};
  Align(both);
  return both[0].With(both[0].words + both[1].words);
}

Secret operator-(Secret a, Secret b) {
  Secrets both{a, b};
  Align(both);
  return both[0].With(both[0].words - both[1].words);
}

Secret operator-(const Secret& x) { return x.With(-x.words); }

Secret operator+(const Secret& x, double value) {
  return value == 0 ? x : x + Public(x, value, x.bits);
}

Secret TimesPowerOfTwo(const Secret& x, int64_t exponent) { return {x.words, x.bits - exponent}; }

Secret Times(const Secret& x, double factor, int64_t bits) {
  const int64_t word = WordOf(factor, bits);
  return {word == 1 ? x.words : x.words * Word(x.words, word), x.bits + bits};
}

Secret Times(const Secret& x, Value floats, int64_t bits) {
  return {WithRank(x.words, floats.rank() + 1) * Encoded(floats, bits), x.bits + bits};
}

Secret operator*(const Secret& a, const Secret& b) {
  return Product(a, b, [](Value x, Value y) { return x * y; });
}

Secret Matmul(const Secret& a, const Secret& b) { return Product(a, b, oarlock::Matmul); }

Secret Reshape(const Secret& x, const Shape& shape) {
  return x.With(Reshape(x.words, WordShape(x, shape)));
}

Secret Transpose(const Secret& x, const Ints& axes) {
  return x.With(Transpose(x.words, Concatenated({0}, PastWords(axes))));
}

Secret Broadcast(const Secret& x, const Shape& shape) {
  return x.With(Broadcast(WithRank(x.words, std::ssize(shape) + 1), WordShape(x, shape)));
}

Secret Sum(const Secret& x, const Ints& axes) { return x.With(Sum(x.words, PastWords(axes))); }

Secret SumTo(const Secret& x, const Shape& shape) {
  const Shape aligned = Concatenated(Shape(x.shape().size() - shape.size(), 1), shape);
  return Reshape(x.With(SumTo(x.words, WordShape(x, aligned))), shape);
}

Secret SliceAxis(const Secret& x, int64_t axis, int64_t start, int64_t size, int64_t step) {
  const int64_t rank = x.words.rank();
  return x.With(Slice(
      x.words,
      Region{WithSize(Ints(rank, 0), axis + 1, start), WithSize(x.words.shape(), axis + 1, size),
             step == 1 ? Ints{} : WithSize(Ints(rank, 1), axis + 1, step)}));
}

Secret Concat(Secrets parts, int64_t axis) {
  Align(parts);
  Values words;
  for (const Secret& part : parts) words.push_back(part.words);
  return parts[0].With(Concat(words, axis + 1));
}

Secret Rounded(Secret x, int64_t bits) {
  while (x.bits > bits || !x.is_replicated()) {
    const int64_t dropped = std::clamp<int64_t>(x.bits - bits, 0, kMagnitudeBits);
    x = {Call("prim.mpc_reshare", {AsTerms(x).words}, {{"bits", dropped}}), x.bits - dropped};
  }
  return WithMoreBits(x, bits);
}

Secrets RoundedTogether(const Secrets& parts, int64_t bits) {
  Secrets results;
  for (const Secret& part : parts) results.push_back(Reshape(part, {Numel(part.shape())}));
  const Secret all = Rounded(Concat(results, 0), bits);
  int64_t start = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    const int64_t size = Numel(parts[i].shape());
    results[i] = Reshape(SliceAxis(all, 0, start, size), parts[i].shape());
    start += size;
  }
  return results;
}

Secret Scaled(const Secret& x, double factor, int64_t bits) {
  WordOf(factor, kFractionBits);
  if (factor == std::trunc(factor)) return Rounded(Times(x, factor), bits);
  int exponent = 0;
  const double mantissa = std::frexp(factor, &exponent);
  const Secret moved = TimesPowerOfTwo(x, exponent);
  const int64_t needed =
      kSignificantBits -
      std::countr_zero(static_cast<uint64_t>(WordOf(mantissa, kSignificantBits)));
  // Bits that the result will not have would only take from its range.
  const bool has_room = moved.bits + needed <= bits + 2 + kSignificantBits;
  return Rounded(Times(has_room ? moved : Rounded(moved, bits + 2), mantissa, needed), bits);
}

Value IsNegative(const Secret& x) { return Call("prim.mpc_sign", {Rounded(x, x.bits).words}); }

Value Not(Value bit) {
  return Call("prim.bitwise_xor", {bit, WithRank(InFirstWord(Word(bit, 1)), bit.rank())});
}

Secret Select(Value bit, const Secret& x) {
  const Secret chooser{bit};
  const Shape shape = BroadcastShapes(chooser.shape(), x.shape());
  return x.With(
      Call("prim.mpc_select", {Broadcast(chooser, shape).words, Broadcast(x, shape).words}));
}

Value RevealedWords(const Secret& x) { return Call("prim.mpc_open", {x.words}); }

Value RevealedBits(Value bit) {
  return Call("prim.bitwise_and", {RevealedWords({bit}), Word(bit, 1)});
}

}  // namespace oarlock::mpc
