#include "operators/mpc/functions.h"

#include <cmath>
#include <numbers>

#include "operators/rules.h"

namespace oarlock::mpc {
namespace {

Secret Fine(const Secret& x) { return Rounded(x, kFineBits); }
Secrets Fine(const Secret& a, const Secret& b) { return RoundedTogether({a, b}, kFineBits); }

// Of |x| <= 1, with the constant first. Each product of the powers so far doubles their number.
Secret Polynomial(const Secret& x, const Floats& coefficients) {
  const size_t degree = coefficients.size() - 1;
  Secrets powers{Fine(x)};
  while (powers.size() < degree) {
    Secrets products;
    for (size_t i = 0; i < std::min(powers.size(), degree - powers.size()); ++i)
      products.push_back(powers.back() * powers[i]);
    for (const Secret& power : RoundedTogether(products, kFineBits)) powers.push_back(power);
  }
  Secret total = Public(x, coefficients[0], 2 * kFineBits);
  for (size_t i = 0; i < degree; ++i)
    total = total + Times(powers[i], coefficients[i + 1], kFineBits);
  return Fine(total);
}

// A binary search for x's exponent, which stays secret. It ends with
// mantissa = x * factor^root, in [2^-root, 1), where the factor is a power of two.
struct Normalized {
  Normalized(Secret x, Range range, int64_t root) {
    factor = Broadcast(Public(x, 1, 0), x.shape());
    for (int64_t left = (range.high - range.low) / root - 1; left > 0; left /= 2) {
      const auto step = static_cast<int>((left + 1) / 2);
      const auto shift = static_cast<int>(step * root);
      const Value is_small = IsNegative(x + -std::ldexp(1.0, static_cast<int>(range.high) - shift));
      const Shape one = Concatenated({1}, x.shape());
      const Secret growth =
          Concat({Reshape(Times(x, std::ldexp(1.0, shift) - 1), one),
                  Reshape(x.With(Times(factor, std::ldexp(1.0, step) - 1).words), one)},
                 0);
      const Secret chosen = Where(is_small, growth);
      x = x + Reshape(SliceAxis(chosen, 0, 0, 1), x.shape());
      factor = factor + factor.With(Reshape(SliceAxis(chosen, 0, 1, 1), x.shape()).words);
      shifts.emplace_back(is_small, shift);
    }
    mantissa = Fine(TimesPowerOfTwo(x, -range.high));
    factor = TimesPowerOfTwo(factor, -range.high / root);
  }

  Secret mantissa;
  Secret factor;
  std::vector<std::pair<Value, int>> shifts;  // Whether x was doubled that often.
};

// Of m in [1/2, 1], by Goldschmidt's iteration. The first guess is off by under 0.086, and each
// step squares that.
Secret InverseOfMantissa(const Secret& m) {
  Secret inverse = Times(m, -2) + 2.9142;
  Secret error = -Fine(m * inverse) + 1;
  for (int step = 0; step < 2; ++step) {
    const Secrets next = Fine(inverse * (error + 1), error * error);
    inverse = next[0];
    error = next[1];
  }
  return Fine(inverse * (error + 1));
}

// Of m in [1/2, 1], by the series around 3/4.
Secret LogOfMantissa(const Secret& m) {
  Floats coefficients{std::log(0.75)};
  for (int n = 1; n <= 10; ++n) coefficients.push_back(-std::pow(-1.0 / 3, n) / n);
  return Polynomial(Times(m, 4) + -3, coefficients);
}

}  // namespace

Maximum::Maximum(const Secret& x) : value_(x) {
  for (int64_t size = x.shape()[1]; size > 1; size -= size / 2) {
    const Secret first = SliceAxis(value_, 1, 0, size / 2, 2);
    const Secret lead = SliceAxis(value_, 1, 1, size / 2, 2) - first;
    const Value second_wins = IsPositive(lead);
    Secrets next{first + Where(second_wins, lead)};
    if (size % 2 == 1) next.push_back(SliceAxis(value_, 1, size - 1, 1));
    value_ = Concat(next, 1);
    levels_.emplace_back(second_wins, size);
  }
}

Value Maximum::Position() const {
  const Shape shape = value_.shape();
  Secret won = Broadcast(Public(value_, 1, 0), shape);
  for (auto level = levels_.rbegin(); level != levels_.rend(); ++level) {
    const auto& [second_wins, size] = *level;
    const Secret pair = SliceAxis(won, 1, 0, size / 2);
    const Secret second = Where(second_wins, pair);
    Secrets next{Reshape(Concat({pair - second, second}, 2), WithSize(shape, 1, size / 2 * 2))};
    if (size % 2 == 1) next.push_back(SliceAxis(won, 1, size / 2, 1));
    won = Concat(next, 1);
  }
  // The lowest bits of words that add up to a bit are shares of it under XOR.
  return Call("prim.bitwise_and", {won.words, Scalar(won.words, 1)});
}

// exp(x / 64)^64. Below -32 the result has no bit left.
Secret ExpOfNonPositive(const Secret& x) {
  const Secret clamped = x - Where(IsNegative(x + 32), x + 32);
  Secret power = Polynomial(TimesPowerOfTwo(clamped, -6), {1, 1, 1.0 / 2, 1.0 / 6, 1.0 / 24});
  for (int step = 0; step < 6; ++step) power = Fine(power * power);
  return power;
}

Secret Log(const Secret& x, Range range) {
  const Normalized normal(x, range, 1);
  Secret total =
      LogOfMantissa(normal.mantissa) + static_cast<double>(range.high) * std::numbers::ln2;
  for (const auto& [is_shifted, shift] : normal.shifts)
    total = total - Select(is_shifted, Public(x, shift * std::numbers::ln2, kFineBits));
  return Fine(total);
}

Secret Reciprocal(const Secret& x, Range range) {
  const Normalized normal(x, range, 1);
  return Fine(normal.factor * InverseOfMantissa(normal.mantissa));
}

Secret Quotient(const Secret& a, const Secret& b, int64_t bits, Range range) {
  const Normalized normal(b, range, 1);
  return Rounded(Rounded(a * normal.factor, bits + 4) * InverseOfMantissa(normal.mantissa), bits);
}

// Newton's y <- 1.5 y - 0.5 y^2 (m y), from a line that is off by under 9%.
Secret InverseRoot(const Secret& x, int64_t bits) {
  const Normalized normal(x, {.low = -x.bits}, 2);
  Secret y = Fine(Times(normal.mantissa, -1.215, kFractionBits) + 2.13);
  for (int step = 0; step < 3; ++step) {
    const Secrets factors = Fine(y * y, normal.mantissa * y);
    y = Fine(TimesPowerOfTwo(Times(y, 3) - factors[0] * factors[1], -1));
  }
  return Rounded(y * normal.factor, bits);
}

Logistic::Logistic(const Secret& x)
    : is_negative_(IsNegative(x)),
      negative_part_(Where(is_negative_, x)),
      x_(x),
      half_sum_(Fine(TimesPowerOfTwo(ExpOfNonPositive(Times(negative_part_, 2) - x) + 1, -1))) {}

Secret Logistic::Sigmoid() const {
  const Secret of_magnitude = TimesPowerOfTwo(InverseOfMantissa(half_sum_), -1);
  return Fine(of_magnitude + Select(is_negative_, Times(of_magnitude, -2) + 1));
}

Secret Logistic::Softplus() const {
  return x_ - negative_part_ + LogOfMantissa(half_sum_) + std::numbers::ln2;
}

}  // namespace oarlock::mpc
