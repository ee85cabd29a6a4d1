// Numbers for functors that are written once and run on any width: `Lanes` is a vector of floats,
// and a double stands for itself. Included once for each target, inside its namespace.

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;

struct LaneMask {
  hn::Mask<FloatTag> mask;
};

struct Lanes {
  HWY_INLINE Lanes(hn::Vec<FloatTag> vector) : v(vector) {}
  HWY_INLINE Lanes(double value) : v(hn::Set(FloatTag(), static_cast<float>(value))) {}

  hn::Vec<FloatTag> v;
};

template <class T>
using Pack = std::conditional_t<std::is_same_v<T, float>, Lanes, double>;
template <class T>
inline constexpr int64_t kWidth = sizeof(Pack<T>) / sizeof(T);  // NOLINT(bugprone-sizeof-*)

// These take the first `count` elements of a pack.
HWY_INLINE double Load(const double* from, int64_t /*count*/) { return *from; }
HWY_INLINE Lanes Load(const float* from, int64_t count) {
  return count == kWidth<float> ? hn::LoadU(FloatTag(), from) : hn::LoadN(FloatTag(), from, count);
}
HWY_INLINE void Store(double value, double* to, int64_t /*count*/) { *to = value; }
HWY_INLINE void Store(Lanes value, float* to, int64_t count) {
  if (count == kWidth<float>) return hn::StoreU(value.v, FloatTag(), to);
  hn::StoreN(value.v, FloatTag(), to, count);
}
HWY_INLINE double FirstOr(double value, int64_t /*count*/, double /*rest*/) { return value; }
HWY_INLINE Lanes FirstOr(Lanes value, int64_t count, Lanes rest) {
  return hn::IfThenElse(hn::FirstN(FloatTag(), count), value.v, rest.v);
}

HWY_INLINE double SumOfLanes(double x) { return x; }
HWY_INLINE Lanes SumOfLanes(Lanes x) { return hn::SumOfLanes(FloatTag(), x.v); }
HWY_INLINE double MaxOfLanes(double x) { return x; }
HWY_INLINE Lanes MaxOfLanes(Lanes x) { return hn::MaxOfLanes(FloatTag(), x.v); }

HWY_INLINE Lanes operator+(Lanes a, Lanes b) { return hn::Add(a.v, b.v); }
HWY_INLINE Lanes operator-(Lanes a, Lanes b) { return hn::Sub(a.v, b.v); }
HWY_INLINE Lanes operator*(Lanes a, Lanes b) { return hn::Mul(a.v, b.v); }
HWY_INLINE Lanes operator/(Lanes a, Lanes b) { return hn::Div(a.v, b.v); }
HWY_INLINE Lanes operator-(Lanes x) { return hn::Neg(x.v); }
HWY_INLINE LaneMask operator<(Lanes a, Lanes b) { return {hn::Lt(a.v, b.v)}; }
HWY_INLINE LaneMask operator>(Lanes a, Lanes b) { return {hn::Gt(a.v, b.v)}; }
HWY_INLINE LaneMask operator<=(Lanes a, Lanes b) { return {hn::Le(a.v, b.v)}; }
HWY_INLINE LaneMask operator>=(Lanes a, Lanes b) { return {hn::Ge(a.v, b.v)}; }
HWY_INLINE LaneMask operator==(Lanes a, Lanes b) { return {hn::Eq(a.v, b.v)}; }
HWY_INLINE LaneMask operator&&(LaneMask a, LaneMask b) { return {hn::And(a.mask, b.mask)}; }

HWY_INLINE double If(bool condition, double a, double b) { return condition ? a : b; }
HWY_INLINE Lanes If(LaneMask condition, Lanes a, Lanes b) {
  return hn::IfThenElse(condition.mask, a.v, b.v);
}

HWY_INLINE double Abs(double x) { return std::abs(x); }
HWY_INLINE double Sqrt(double x) { return std::sqrt(x); }
HWY_INLINE double Exp(double x) { return std::exp(x); }
HWY_INLINE double Expm1(double x) { return std::expm1(x); }
HWY_INLINE double Log(double x) { return std::log(x); }
HWY_INLINE double Log1p(double x) { return std::log1p(x); }
HWY_INLINE double Tanh(double x) { return std::tanh(x); }
HWY_INLINE double Erf(double x) { return std::erf(x); }
HWY_INLINE double Erfc(double x) { return std::erfc(x); }

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// NaN passes.
template <class T>
HWY_INLINE T Clamp(T x, double low, double high) {
  return If(x < low, T(low), If(x > high, T(high), x));
}

// Highway's functions hold only for finite arguments within their domains.
HWY_INLINE Lanes KeepNan(Lanes x, Lanes result) { return If({hn::IsNaN(x.v)}, x, result); }
HWY_INLINE Lanes LogWithin(Lanes x, double pole, Lanes result) {
  return If(x > pole, If(x < kInfinity, result, x), If(x == pole, -kInfinity, kNan));
}

HWY_INLINE Lanes Abs(Lanes x) { return hn::Abs(x.v); }
HWY_INLINE Lanes Sqrt(Lanes x) { return hn::Sqrt(x.v); }
HWY_INLINE Lanes Exp(Lanes x) {
  // Underflow is slow, and masked logits would meet it all the time.
  const LaneMask vanishes = x < -104;
  return KeepNan(x, If(vanishes, 0, hn::Exp(FloatTag(), If(vanishes, 0, If(x > 100, 100, x)).v)));
}
HWY_INLINE Lanes Expm1(Lanes x) {
  return KeepNan(x, If(x > 100, kInfinity, hn::Expm1(FloatTag(), Clamp(x, -30, 100).v)));
}
HWY_INLINE Lanes Log(Lanes x) { return LogWithin(x, 0, hn::Log(FloatTag(), x.v)); }
HWY_INLINE Lanes Log1p(Lanes x) { return LogWithin(x, -1, hn::Log1p(FloatTag(), x.v)); }
HWY_INLINE Lanes Tanh(Lanes x) { return KeepNan(x, hn::Tanh(FloatTag(), x.v)); }

// A Chebyshev fit whose relative error is 1.2e-7 everywhere, so that the tail stays accurate.
HWY_INLINE Lanes Erfc(Lanes x) {
  const Lanes t = 2 / (2 + Abs(x));
  Lanes series = 0.17087277;
  for (const double coefficient : {-0.82215223, 1.48851587, -1.13520398, 0.27886807, -0.18628806,
                                   0.09678418, 0.37409196, 1.00002368, -1.26551223}) {
    series = series * t + coefficient;
  }
  const Lanes tail = t * Exp(series - x * x);
  return If(x < 0, 2 - tail, tail);
}

// Near 0, where 1 - erfc(x) cancels, Maclaurin's series takes over.
HWY_INLINE Lanes Erf(Lanes x) {
  Lanes series = 1.0 / 9360;
  for (const double coefficient : {-1.0 / 1320, 1.0 / 216, -1.0 / 42, 1.0 / 10, -1.0 / 3, 1.0}) {
    series = series * x * x + coefficient;
  }
  return If(Abs(x) < 0.5, series * x * (2 * std::numbers::inv_sqrtpi), 1 - Erfc(x));
}
