// From one term for each party, as a product leaves them, back to replicated shares.
#include <algorithm>

#include "kernels/mpc/protocol.h"

namespace oarlock::mpc {
namespace {

struct Task {
  const Word* terms;
  Word* first;
  Word* second;
  int64_t count;
  int64_t bits;
};

// The three masks add up to 0.
void Refresh(const Task& task, const Protocol& protocol) {
  const int64_t count = task.count;
  const Words own = protocol.WithPrevious(count);
  const Words mask = protocol.WithNext(count);
  for (int64_t i = 0; i < count; ++i) task.first[i] = own[i] += task.terms[i] - mask[i];
  std::copy_n(protocol.PassBack(own).data(), count, task.second);
}

// Truncation. Parties 0 and 1 learn c = x + 2^62 + r, for a uniform r that party 2 knows. As
// x + 2^62 has no top bit, the sum wrapped exactly if r has one and c has none. So the result is
// (c >> bits) - (r >> bits) + (wrapped << (64 - bits)) - (2^62 >> bits), which is linear in the
// shares of r's two parts that party 2 deals. A party's hints are those shares.
void DealMask(const Task& task, const Protocol& protocol) {
  const int64_t count = task.count;
  const int64_t bits = task.bits;
  const Words mask_0 = protocol.WithNext(count);
  const Words hints_0 = protocol.WithNext(2 * count);
  const Words mask_1 = protocol.WithPrevious(count);
  const Words for_0 = protocol.Private(count);
  const Words for_1(3 * count);
  for (int64_t i = 0; i < count; ++i) {
    const Word r = mask_0[i] + mask_1[i] + for_0[i];
    for_1[i] = for_0[i] += task.terms[i];
    for_1[count + i] = (r >> bits) - hints_0[i];
    for_1[2 * count + i] = (r >> 63) - hints_0[count + i];
  }
  protocol.Exchange({.to_previous = for_1, .to_next = for_0});
  std::copy_n(protocol.WithPrevious(count).data(), count, task.first);
  std::copy_n(protocol.WithNext(count).data(), count, task.second);
  protocol.Exchange({});
}

void ShiftMasked(const Task& task, const Protocol& protocol) {
  constexpr Word kOffset = Word{1} << kMagnitudeBits;
  const int64_t count = task.count;
  const int64_t bits = task.bits;
  const bool is_first = protocol.role() == 0;
  const auto with_dealer = [&](int64_t size) {
    return is_first ? protocol.WithPrevious(size) : protocol.WithNext(size);
  };
  const Words own = with_dealer(count);
  const Words other(count);
  const Words dealt(is_first ? count : 3 * count);
  const Words drawn = with_dealer(is_first ? 2 * count : 0);
  const Word* hints = is_first ? drawn.data() : dealt.data() + count;
  for (int64_t i = 0; i < count; ++i) own[i] += task.terms[i];
  protocol.Exchange(is_first
                        ? Round{.to_next = own, .from_previous = dealt, .from_next = other}
                        : Round{.to_previous = own, .from_previous = other, .from_next = dealt});

  // Words 0 and 2 of the result come from the dealer's seeds. The two work out word 1.
  const Words kept = with_dealer(count);
  for (int64_t i = 0; i < count; ++i) {
    const Word c = own[i] + other[i] + dealt[i] + kOffset;
    const Word wrapped = hints[count + i] & ((c >> 63) - 1);
    const Word known = is_first ? (c >> bits) - (kOffset >> bits) : 0;
    own[i] = known - hints[i] + (wrapped << (64 - bits)) - kept[i];
  }
  protocol.Exchange(is_first ? Round{.to_next = own, .from_next = other}
                             : Round{.to_previous = own, .from_previous = other});
  std::copy_n(kept.data(), count, is_first ? task.first : task.second);
  Word* middle = is_first ? task.second : task.first;
  for (int64_t i = 0; i < count; ++i) middle[i] = own[i] + other[i];
}

void Reshare(const KernelContext& ctx, const Protocol& protocol) {
  const int64_t count = ctx.Input("X").numel();
  Word* shares = WordsOut(ctx, "Out");
  const Task task{WordsIn(ctx, "X"), shares, shares + count, count, ctx.Int("bits")};
  if (task.bits == 0) return Refresh(task, protocol);
  protocol.role() == 2 ? DealMask(task, protocol) : ShiftMasked(task, protocol);
}

}  // namespace

OARLOCK_REGISTER() { RegisterProtocol("prim.mpc_reshare", {DataType::kInt64}, Reshare); }

}  // namespace oarlock::mpc
