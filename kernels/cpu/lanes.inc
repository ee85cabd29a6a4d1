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
// Calls visit(offset, count) for each pack of so many floats. A whole pack's count is a constant.
template <class Visitor>
HWY_INLINE HWY_FLATTEN void ForEachPack(int64_t size, const Visitor& visit) {
  int64_t at = 0;
  for (; at + kWidth<float> <= size; at += kWidth<float>)
    visit(at, std::integral_constant<int64_t, kWidth<float>>());
  if (at < size) visit(at, size - at);
}
HWY_INLINE double FirstOr(double value, int64_t /*count*/, double /*rest*/) { return value; }
HWY_INLINE Lanes FirstOr(Lanes value, int64_t count, Lanes rest) {
  if (count == kWidth<float>) return value;
  return hn::IfThenElse(hn::FirstN(FloatTag(), count), value.v, rest.v);
}

HWY_INLINE double SumOfLanes(double x) { return x; }
HWY_INLINE Lanes SumOfLanes(Lanes x) { return hn::SumOfLanes(FloatTag(), x.v); }
// Either of the two, if one is NaN.
HWY_INLINE double EitherLarger(double a, double b) { return a > b ? a : b; }
HWY_INLINE Lanes EitherLarger(Lanes a, Lanes b) { return hn::Max(a.v, b.v); }
HWY_INLINE double MaxOfLanes(double x) { return x; }
HWY_INLINE Lanes MaxOfLanes(Lanes x) { return hn::MaxOfLanes(FloatTag(), x.v); }

HWY_INLINE Lanes operator+(Lanes a, Lanes b) { return hn::Add(a.v, b.v); }
HWY_INLINE Lanes operator-(Lanes a, Lanes b) { return hn::Sub(a.v, b.v); }
HWY_INLINE Lanes operator*(Lanes a, Lanes b) { return hn::Mul(a.v, b.v); }
HWY_INLINE Lanes operator/(Lanes a, Lanes b) { return hn::Div(a.v, b.v); }
HWY_INLINE Lanes operator-(Lanes x) { return hn::Neg(x.v); }
HWY_INLINE Lanes MulAdd(Lanes a, Lanes b, Lanes c) { return hn::MulAdd(a.v, b.v, c.v); }
// From the highest power down.
template <size_t kCount>
HWY_INLINE Lanes Polynomial(Lanes x, const double (&coefficients)[kCount]) {
  Lanes sum = coefficients[0];
  OARLOCK_UNROLL for (size_t i = 1; i < kCount; ++i) sum = MulAdd(sum, x, coefficients[i]);
  return sum;
}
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

// x * 2^n, for a whole n within twice the range of exponents.
HWY_INLINE Lanes TimesPowerOfTwo(Lanes x, Lanes n) {
#if HWY_TARGET <= HWY_AVX3
  return hn::MulByFloorPow2(x.v, n.v);
#else
  const hn::RebindToSigned<FloatTag> integers;
  const auto biased = hn::Add(hn::ConvertInRangeTo(integers, n.v), hn::Set(integers, 2 * 127));
  const auto half = hn::ShiftRight<1>(biased);
  return x * hn::BitCast(FloatTag(), hn::ShiftLeft<23>(half)) *
         hn::BitCast(FloatTag(), hn::ShiftLeft<23>(hn::Sub(biased, half)));
#endif
}

// Half the instructions of Highway's with the same guards. The polynomial is a minimax fit on
// |r| < ln(2) / 2, with a relative error of 3e-9.
HWY_INLINE Lanes Exp(Lanes x) {
  constexpr double kRounder = 0x1.8p23;
  constexpr double kLn2Head = 0x1.63p-1;
  // Underflow is slow, and masked logits would meet it all the time.
  const LaneMask vanishes = x < -104;
  const Lanes safe = If(vanishes, 0, If(x > 100, 100, x));
  const Lanes n = MulAdd(safe, std::numbers::log2e, kRounder) - kRounder;
  const Lanes r = MulAdd(n, kLn2Head - std::numbers::ln2, MulAdd(n, -kLn2Head, safe));
  // Terms go in pairs here and in Erfc, since a long chain of them leaves the processor waiting.
  const Lanes square = r * r;
  Lanes series = MulAdd(square, 0.001381456, MulAdd(r, 0.0083687356, 0.0416683899));
  series = MulAdd(square, series, MulAdd(r, 0.1666652048, 0.4999999344));
  series = MulAdd(square, series, r) + 1;
  return If(vanishes, 0, TimesPowerOfTwo(series, n));
}
HWY_INLINE Lanes Expm1(Lanes x) {
  return KeepNan(x, If(x > 100, kInfinity, hn::Expm1(FloatTag(), Clamp(x, -30, 100).v)));
}
HWY_INLINE Lanes Log(Lanes x) { return LogWithin(x, 0, hn::Log(FloatTag(), x.v)); }
HWY_INLINE Lanes Log1p(Lanes x) { return LogWithin(x, -1, hn::Log1p(FloatTag(), x.v)); }
HWY_INLINE Lanes Tanh(Lanes x) { return KeepNan(x, hn::Tanh(FloatTag(), x.v)); }

// A minimax fit whose relative error is 5e-8 everywhere, so that the tail stays accurate.
HWY_INLINE Lanes Erfc(Lanes x) {
  const Lanes t = 2 / (2 + Abs(x));
  const Lanes square = t * t;
  const Lanes high =
      MulAdd(square, MulAdd(square, -0.0591491057, MulAdd(t, 0.2849668248, -0.4880131612)),
             MulAdd(t, 0.2789998884, -0.0272699379));
  const Lanes low =
      MulAdd(square, MulAdd(t, 0.2029602577, 0.2430344528), MulAdd(t, 0.2823848669, 0.282085871));
  const Lanes tail = MulAdd(square * square, high, low) * (t * Exp(-x * x));
  return If(x < 0, 2 - tail, tail);
}

// Near 0, where 1 - erfc(x) cancels, Maclaurin's series takes over.
HWY_INLINE Lanes Erf(Lanes x) {
  const Lanes series =
      Polynomial(x * x, {1.0 / 9360, -1.0 / 1320, 1.0 / 216, -1.0 / 42, 1.0 / 10, -1.0 / 3, 1});
  return If(Abs(x) < 0.5, series * x * (2 * std::numbers::inv_sqrtpi), 1 - Erfc(x));
}
