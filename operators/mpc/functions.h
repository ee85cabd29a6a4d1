#pragma once

#include "operators/mpc/secret.h"

// Functions of secrets beyond sums and products. All take and give replicated shares.
namespace oarlock::mpc {

// The precision within these functions, and of their results unless they take `bits`.
inline constexpr int64_t kFineBits = 26;

// A secret is known to lie in [2^low, 2^high). The wider that is, the more rounds it takes.
struct Range {
  int64_t low = -kFractionBits;
  int64_t high = 30;
};

// x where the bit is set, and elsewhere 0.
inline Secret Where(Value bit, const Secret& x) { return Rounded(Select(bit, x), x.bits); }
inline Value IsPositive(const Secret& x) { return IsNegative(-x); }

// The largest along axis 1 of [outer, size, inner], by a knock-out among neighbours.
class Maximum {
 public:
  explicit Maximum(const Secret& x);

  // [outer, 1, inner]
  const Secret& value() const { return value_; }
  // Secret bits of x's shape, set at the first of the largest.
  Value Position() const;

 private:
  Secret value_;
  std::vector<std::pair<Value, int64_t>> levels_;  // Where the second of a pair won, and the size.
};

// Of x <= 0.
Secret ExpOfNonPositive(const Secret& x);
Secret Log(const Secret& x, Range range);
Secret Reciprocal(const Secret& x, Range range);
// For 0 / 0 it is 0. It must be below 2^(32 - bits), and below 2^(62 - a.bits - range.high).
Secret Quotient(const Secret& a, const Secret& b, int64_t bits, Range range = {});
// Of x in (0, 2^30), which has an even number of bits.
Secret InverseRoot(const Secret& x, int64_t bits);

struct Logistic {
  explicit Logistic(const Secret& x);

  Secret Sigmoid() const;
  // log(1 + exp(x))
  Secret Softplus() const;

 private:
  Value is_negative_;
  Secret negative_part_;
  Secret x_;
  Secret half_sum_;  // (1 + exp(-|x|)) / 2
};

}  // namespace oarlock::mpc
