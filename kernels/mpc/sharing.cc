// Into shares and out of them.
#include <algorithm>
#include <cmath>

#include "kernels/mpc/protocol.h"

namespace oarlock::mpc {
namespace {

// Towards 0.
Word Encoded(double value, int64_t bits) {
  const double scaled = std::ldexp(value, static_cast<int>(bits));
  OARLOCK_CHECK(std::abs(scaled) < std::ldexp(1.0, kMagnitudeBits),
                "a fixed-point value must lie strictly between -2^", kMagnitudeBits - bits,
                " and 2^", kMagnitudeBits - bits, ", but got ", value);
  return static_cast<int64_t>(scaled);
}

void EncodePublic(const KernelContext& ctx, const Protocol& protocol) {
  const double* values = ctx.In<double>("X");
  Word* words = WordsOut(ctx, "Out");
  const int64_t bits = ctx.Int("bits");
  for (int64_t i = 0, count = ctx.Input("X").numel(); i < count; ++i)
    protocol.Witness(words[i] = Encoded(values[i], bits));
}

void FirstWord(const KernelContext& ctx, const Protocol& protocol) {
  Word* mask = WordsOut(ctx, "Out");
  mask[0] = protocol.role() == 0 ? 1 : 0;
  mask[1] = protocol.role() == 2 ? 1 : 0;
}

// The owner's two words come from its seeds, and it sends the third to both others.
void Input(const KernelContext& ctx, const Protocol& protocol) {
  const int64_t count = ctx.Input("X").numel();
  const Words third(count);
  Words first = third;
  Words second = third;
  if (protocol.role() == ctx.Int("party")) {
    const double* values = ctx.In<double>("X");
    first = protocol.WithPrevious(count);
    second = protocol.WithNext(count);
    for (int64_t i = 0; i < count; ++i)
      third[i] = Encoded(values[i], kFractionBits) - first[i] - second[i];
    protocol.Exchange({.to_previous = third, .to_next = third});
  } else if ((protocol.role() + 1) % 3 == ctx.Int("party")) {
    second = protocol.WithNext(count);
    protocol.Exchange({.from_next = third});
  } else {
    first = protocol.WithPrevious(count);
    protocol.Exchange({.from_previous = third});
  }
  std::copy_n(second.data(), count, std::copy_n(first.data(), count, WordsOut(ctx, "Out")));
}

// Each party gets the word that it lacks from both of its holders.
void Open(const KernelContext& ctx, const Protocol& protocol) {
  const int64_t count = ctx.Output("Out").numel();
  const Word* shares = WordsIn(ctx, "X");
  const Words first(count), second(count), third(count), third_again(count);
  std::copy_n(shares, count, first.data());
  std::copy_n(shares + count, count, second.data());
  protocol.Exchange(
      {.to_previous = second, .to_next = first, .from_previous = third, .from_next = third_again});
  Word* secrets = WordsOut(ctx, "Out");
  for (int64_t i = 0; i < count; ++i) {
    OARLOCK_CHECK(third[i] == third_again[i], "the other two parties must hold the same word ",
                  (protocol.role() + 2) % 3,
                  " of each secret, but their shares disagree at element ", i);
    secrets[i] = first[i] + second[i] + third[i];
  }
  // Nobody goes on unless all three found agreement.
  protocol.Exchange({});
}

}  // namespace

OARLOCK_REGISTER() {
  RegisterProtocol("prim.mpc_encode", {DataType::kFloat64}, EncodePublic);
  RegisterProtocol("prim.mpc_first_word", {DataType::kInt64}, FirstWord);
  RegisterProtocol("prim.mpc_input", {DataType::kFloat64}, Input);
  RegisterProtocol("prim.mpc_open", {DataType::kInt64}, Open);
}

}  // namespace oarlock::mpc
