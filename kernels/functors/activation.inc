// The activations, written once for vectors and scalars, in the vocabulary of cpu/lanes.inc
// and cpu/lane_functions.inc, which gpu/real.cuh repeats.
//
// A functor's members are the op's attributes in the order of their declaration. Backward takes the
// gradient of Out, and X or Out as the op's GradientReads says. Comparisons are so turned that NaN
// passes through.

template <class T>
OARLOCK_SHARED T Logistic(T x) {
  const T small = Exp(-Abs(x));
  return If(x < 0, small, T(1)) / (1 + small);
}

// x * gate, where a closed gate stops even an infinite x.
template <class T>
OARLOCK_SHARED T Gated(T x, T gate) {
  return If(gate == 0, gate, x * gate);
}

#define OARLOCK_FORWARD(...)            \
  template <class T>                    \
  OARLOCK_SHARED T Forward(T x) const { \
    return __VA_ARGS__;                 \
  }
#define OARLOCK_BACKWARD(read, ...)                 \
  template <class T>                                \
  OARLOCK_SHARED T Backward(T grad, T read) const { \
    return __VA_ARGS__;                             \
  }

struct ReluFunctor {
  OARLOCK_FORWARD(If(x <= 0, T(0), x))
  OARLOCK_BACKWARD(out, If(out <= 0, T(0), grad))
};

struct SigmoidFunctor {
  OARLOCK_FORWARD(Logistic(x))
  OARLOCK_BACKWARD(out, (1 - out) * out * grad)
};

struct TanhFunctor {
  OARLOCK_FORWARD(Tanh(x))
  OARLOCK_BACKWARD(out, (1 - out * out) * grad)
};

struct ExpFunctor {
  OARLOCK_FORWARD(Exp(x))
  OARLOCK_BACKWARD(out, out* grad)
};

struct ErfFunctor {
  OARLOCK_FORWARD(Erf(x))
  OARLOCK_BACKWARD(x, 2 * std::numbers::inv_sqrtpi * Exp(-x * x) * grad)
};

struct LogFunctor {
  OARLOCK_FORWARD(Log(x))
  OARLOCK_BACKWARD(x, grad / x)
};

struct Log1pFunctor {
  OARLOCK_FORWARD(Log1p(x))
  OARLOCK_BACKWARD(x, grad / (1 + x))
};

struct SqrtFunctor {
  OARLOCK_FORWARD(Sqrt(x))
  OARLOCK_BACKWARD(out, 0.5 * grad / out)
};

struct RsqrtFunctor {
  OARLOCK_FORWARD(1 / Sqrt(x))
  OARLOCK_BACKWARD(out, -0.5 * grad * out * out * out)
};

struct ReciprocalFunctor {
  OARLOCK_FORWARD(1 / x)
  OARLOCK_BACKWARD(out, -grad * out * out)
};

struct AbsFunctor {
  OARLOCK_FORWARD(Abs(x))
  OARLOCK_BACKWARD(x, If(x == 0, T(0), If(x < 0, -grad, grad)))
};

struct LeakyReluFunctor {
  double alpha;
  OARLOCK_FORWARD(If(x > 0, x, Gated(x, T(alpha))))
  OARLOCK_BACKWARD(x, If(x > 0, grad, alpha* grad))
};

struct Relu6Functor {
  double threshold;
  OARLOCK_FORWARD(Clamp(x, 0, threshold))
  OARLOCK_BACKWARD(out, If(out > 0 && out < threshold, grad, T(0)))
};

struct EluFunctor {
  double alpha;
  OARLOCK_FORWARD(If(x > 0, x, alpha* Expm1(x)))
  OARLOCK_BACKWARD(x, If(x > 0, grad, alpha * grad * Exp(x)))
};

struct GeluFunctor {
  static constexpr double kScale = 1.5957691216057308;  // 2 * sqrt(2 / pi)
  static constexpr double kCubic = 0.044715;
  static constexpr double kPeak = 0.3989422804014327;  // 1 / sqrt(2 * pi)

  // The approximation's (1 + tanh(u)) / 2 is the logistic function of 2 * u.
  template <class T>
  OARLOCK_SHARED T Gate(T x) const {
    if (approximate != 0) return Logistic(kScale * x * (1 + kCubic * x * x));
    return 0.5 * Erfc(x * (-1 / std::numbers::sqrt2));
  }
  template <class T>
  OARLOCK_SHARED T Slope(T x) const {
    const T gate = Gate(x);
    if (approximate == 0) return gate + Gated(x, kPeak * Exp(-0.5 * x * x));
    return gate + Gated(kScale * x * (1 + 3 * kCubic * x * x), gate * (1 - gate));
  }

  double approximate;
  OARLOCK_FORWARD(Gated(x, Gate(x)))
  OARLOCK_BACKWARD(x, Slope(x) * grad)
};

struct SwishFunctor {
  template <class T>
  OARLOCK_SHARED T Slope(T x) const {
    const T gate = Logistic(beta * x);
    return gate + Gated(beta * x, gate * (1 - gate));
  }

  double beta;
  OARLOCK_FORWARD(Gated(x, Logistic(beta* x)))
  OARLOCK_BACKWARD(x, Slope(x) * grad)
};

struct StanhFunctor {
  double a;
  double b;
  OARLOCK_FORWARD(Tanh(a* x) * b)
  OARLOCK_BACKWARD(x, TanhFunctor{}.Backward(a * b * grad, Tanh(a* x)))
};

struct HardShrinkFunctor {
  double threshold;
  OARLOCK_FORWARD(If(Abs(x) <= threshold, T(0), x))
  OARLOCK_BACKWARD(x, If(Abs(x) <= threshold, T(0), grad))
};

struct SoftshrinkFunctor {
  double lambda;
  OARLOCK_FORWARD(x - Clamp(x, -lambda, lambda))
  OARLOCK_BACKWARD(x, If(Abs(x) <= lambda, T(0), grad))
};

struct SoftplusFunctor {
  double beta;
  double threshold;
  OARLOCK_FORWARD(If(beta* x > threshold, x,
                     If(beta* x > 0, x, T(0)) + Log1p(Exp(-Abs(beta * x))) / beta))
  OARLOCK_BACKWARD(x, If(beta* x > threshold, grad, Logistic(beta* x) * grad))
};

struct HardSigmoidFunctor {
  double slope;
  double offset;
  OARLOCK_FORWARD(Clamp(slope* x + offset, 0, 1))
  OARLOCK_BACKWARD(out, If(out > 0 && out < 1, slope* grad, T(0)))
};

struct HardSwishFunctor {
  double threshold;
  double scale;
  double offset;
  OARLOCK_FORWARD(Gated(x, Clamp(x + offset, 0, threshold) / scale))
  OARLOCK_BACKWARD(x, If(x + offset <= 0, T(0),
                         If(x + offset >= threshold, T(threshold), 2 * x + offset) / scale * grad))
};

struct CeluFunctor {
  double alpha;
  OARLOCK_FORWARD(If(x > 0, x, alpha* Expm1(x / alpha)))
  OARLOCK_BACKWARD(x, If(x > 0, grad, grad* Exp(x / alpha)))
};

struct MishFunctor {
  template <class T>
  OARLOCK_SHARED T Gate(T x) const {
    return Tanh(SoftplusFunctor{1, threshold}.Forward(x));
  }
  template <class T>
  OARLOCK_SHARED T Slope(T x) const {
    const T gate = Gate(x);
    return gate + Gated(x, SoftplusFunctor{1, threshold}.Backward(1 - gate * gate, x));
  }

  double threshold;
  OARLOCK_FORWARD(Gated(x, Gate(x)))
  OARLOCK_BACKWARD(x, Slope(x) * grad)
};

// Beyond 1e30 the result is 1 in any precision, and infinity must not be divided by itself.
struct SoftsignFunctor {
  OARLOCK_FORWARD(Clamp(x, -1e30, 1e30) / (1 + Abs(Clamp(x, -1e30, 1e30))))
  OARLOCK_BACKWARD(x, grad / ((1 + Abs(x)) * (1 + Abs(x))))
};

struct SinFunctor {
  OARLOCK_FORWARD(Sin(x))
  OARLOCK_BACKWARD(x, grad* Cos(x))
};

struct CosFunctor {
  OARLOCK_FORWARD(Cos(x))
  OARLOCK_BACKWARD(x, -grad* Sin(x))
};

struct TanFunctor {
  OARLOCK_FORWARD(Tan(x))
  OARLOCK_BACKWARD(out, (1 + out * out) * grad)
};

struct AsinFunctor {
  OARLOCK_FORWARD(Asin(x))
  OARLOCK_BACKWARD(x, grad / Sqrt((1 - x) * (1 + x)))
};

struct AcosFunctor {
  OARLOCK_FORWARD(Acos(x))
  OARLOCK_BACKWARD(x, -grad / Sqrt((1 - x) * (1 + x)))
};

struct AtanFunctor {
  OARLOCK_FORWARD(Atan(x))
  OARLOCK_BACKWARD(x, grad / (1 + x * x))
};

struct SinhFunctor {
  OARLOCK_FORWARD(Sinh(x))
  OARLOCK_BACKWARD(x, grad* Cosh(x))
};

struct CoshFunctor {
  OARLOCK_FORWARD(Cosh(x))
  OARLOCK_BACKWARD(x, grad* Sinh(x))
};

struct AsinhFunctor {
  OARLOCK_FORWARD(Asinh(x))
  OARLOCK_BACKWARD(x, grad / If(Abs(x) > 1e18, Abs(x), Sqrt(1 + x * x)))
};

struct AcoshFunctor {
  OARLOCK_FORWARD(Acosh(x))
  OARLOCK_BACKWARD(x, grad / (Sqrt(x - 1) * Sqrt(x + 1)))
};

struct AtanhFunctor {
  OARLOCK_FORWARD(Atanh(x))
  OARLOCK_BACKWARD(x, grad / ((1 - x) * (1 + x)))
};

struct Expm1Functor {
  OARLOCK_FORWARD(Expm1(x))
  OARLOCK_BACKWARD(x, grad* Exp(x))
};

struct Log2Functor {
  OARLOCK_FORWARD(Log2(x))
  OARLOCK_BACKWARD(x, grad / x * std::numbers::log2e)
};

struct Log10Functor {
  OARLOCK_FORWARD(Log10(x))
  OARLOCK_BACKWARD(x, grad / x * std::numbers::log10e)
};

struct Stepped {
  template <class T>
  OARLOCK_SHARED T Backward(T /*grad*/, T /*out*/) const {
    return T(0);
  }
};

struct FloorFunctor : Stepped {
  OARLOCK_FORWARD(Floor(x))
};

struct CeilFunctor : Stepped {
  OARLOCK_FORWARD(Ceil(x))
};

struct TruncFunctor : Stepped {
  OARLOCK_FORWARD(Trunc(x))
};

struct RintFunctor : Stepped {
  OARLOCK_FORWARD(Rint(x))
};

// Adding 0.5 first would round the number just below 0.5 up.
struct RoundFunctor : Stepped {
  OARLOCK_FORWARD(If(Abs(x - Trunc(x)) >= 0.5, Trunc(x) + If(x < 0, T(-1), T(1)), Trunc(x)))
};

// The derivative of digamma of order 0, 1 or 2, for x > 0.
template <class T>
OARLOCK_SHARED T PolygammaOfPositive(T x, double order) {
  // The recurrence carries x to where the asymptotic series is as good as float64.
  T passed = T(0);
  for (int step = 13; step >= 0; --step) {
    const T r = 1 / (step == 0 ? x : x + step);  // Adding 0 would lose the sign of -0.
    passed = passed + (order == 0 ? r : order == 1 ? r * r : r * r * r);
  }
  const T r = 1 / (x + 14);
  const T s = r * r;
  // The term of the Bernoulli number B(n), but for its power of r.
  const auto term = [order](double n, double bernoulli) {
    return bernoulli * (order == 0 ? 1 / n : order == 1 ? 1 : n + 1);
  };
  T series = s * (term(10, 5.0 / 66) + s * term(12, -691.0 / 2730));
  series = s * (term(6, 1.0 / 42) + s * (term(8, -1.0 / 30) + series));
  series = s * (term(2, 1.0 / 6) + s * (term(4, -1.0 / 30) + series));
  if (order == 0) return Log(x + 14) - 0.5 * r - series - passed;
  return order == 1 ? r * (1 + 0.5 * r + series) + passed : -s * (1 + r + series) - 2 * passed;
}

// Negative numbers are reflected. At their poles only order 1 has a limit.
template <class T>
OARLOCK_SHARED T Polygamma(T x, double order) {
  const T direct = PolygammaOfPositive(If(x < 0, 1 - x, x), order);
  const T fraction = If(x < 0, x - Rint(x), T(0.5));
  const T steep = std::numbers::pi / Tan(std::numbers::pi * fraction);
  const T slope = std::numbers::pi * std::numbers::pi + steep * steep;
  if (order == 1) return If(x < 0, slope - direct, direct);
  const T reflected = direct - (order == 0 ? steep : 2 * steep * slope);
  return If(x < 0, If(fraction == 0, T(kNan), reflected), direct);
}

struct LgammaFunctor {
  OARLOCK_FORWARD(Lgamma(x))
  OARLOCK_BACKWARD(x, Polygamma(x, 0) * grad)
};

struct PolygammaFunctor {
  double order;
  OARLOCK_FORWARD(Polygamma(x, order))
  OARLOCK_BACKWARD(x, Polygamma(x, order + 1) * grad)
};

struct ErfinvFunctor {
  // Winitzki's estimate is within 0.2%, and each of Halley's steps triples its digits.
  template <class T>
  OARLOCK_SHARED T OfMagnitude(T x) const {
    const T log = If(x < 0.5, Log1p(-x * x), Log((1 - x) * (1 + x)));
    const T t = 2 / (std::numbers::pi * 0.147) + 0.5 * log;
    T y = If(x < 0.1, x, Sqrt(Sqrt(t * t - log / 0.147) - t));
    for (int step = 0; step < 3; ++step) {
      // Near 1, only the complements keep their digits.
      const T excess = If(x < 0.5, Erf(y) - x, (1 - x) - Erfc(y));
      const T newton = Backward(excess, y);
      y = y - newton / (1 + y * newton);
    }
    return If(x == 1, T(kInfinity), y);
  }

  OARLOCK_FORWARD(If(x < 0, T(-1), T(1)) * OfMagnitude(Abs(x)))
  OARLOCK_BACKWARD(out, 0.5 / std::numbers::inv_sqrtpi * Exp(out * out) * grad)
};

#undef OARLOCK_FORWARD
#undef OARLOCK_BACKWARD

// Calls visit(op_type, functor type) for each activation.
template <class Visitor>
void ForEachActivation(const Visitor& visit) {
  visit("relu", ReluFunctor{});
  visit("sigmoid", SigmoidFunctor{});
  visit("tanh", TanhFunctor{});
  visit("exp", ExpFunctor{});
  visit("erf", ErfFunctor{});
  visit("log", LogFunctor{});
  visit("log1p", Log1pFunctor{});
  visit("sqrt", SqrtFunctor{});
  visit("rsqrt", RsqrtFunctor{});
  visit("reciprocal", ReciprocalFunctor{});
  visit("abs", AbsFunctor{});
  visit("leaky_relu", LeakyReluFunctor{});
  visit("relu6", Relu6Functor{});
  visit("elu", EluFunctor{});
  visit("gelu", GeluFunctor{});
  visit("swish", SwishFunctor{});
  visit("stanh", StanhFunctor{});
  visit("hard_shrink", HardShrinkFunctor{});
  visit("softshrink", SoftshrinkFunctor{});
  visit("prim.softplus", SoftplusFunctor{});
  visit("hard_sigmoid", HardSigmoidFunctor{});
  visit("hard_swish", HardSwishFunctor{});
  visit("celu", CeluFunctor{});
  visit("mish", MishFunctor{});
  visit("softsign", SoftsignFunctor{});
  visit("sin", SinFunctor{});
  visit("cos", CosFunctor{});
  visit("tan", TanFunctor{});
  visit("asin", AsinFunctor{});
  visit("acos", AcosFunctor{});
  visit("atan", AtanFunctor{});
  visit("sinh", SinhFunctor{});
  visit("cosh", CoshFunctor{});
  visit("asinh", AsinhFunctor{});
  visit("acosh", AcoshFunctor{});
  visit("atanh", AtanhFunctor{});
  visit("expm1", Expm1Functor{});
  visit("log2", Log2Functor{});
  visit("log10", Log10Functor{});
  visit("floor", FloorFunctor{});
  visit("ceil", CeilFunctor{});
  visit("trunc", TruncFunctor{});
  visit("prim.rint", RintFunctor{});
  visit("round", RoundFunctor{});
  visit("lgamma", LgammaFunctor{});
  visit("prim.polygamma", PolygammaFunctor{});
  visit("erfinv", ErfinvFunctor{});
}
