// The activations, written once for vectors and scalars, in the vocabulary of cpu/lanes.inc.
//
// A functor's members are the op's attributes in the order of their declaration. Backward takes the
// gradient of Out, and X or Out as the op's GradientReads says. Comparisons are so turned that NaN
// passes through.

template <class T>
HWY_INLINE T Logistic(T x) {
  const T small = Exp(-Abs(x));
  return If(x < 0, small, T(1)) / (1 + small);
}

// x * gate, where a closed gate stops even an infinite x.
template <class T>
HWY_INLINE T Gated(T x, T gate) {
  return If(gate == 0, gate, x * gate);
}

#define OARLOCK_FORWARD(...)        \
  template <class T>                \
  HWY_INLINE T Forward(T x) const { \
    return __VA_ARGS__;             \
  }
#define OARLOCK_BACKWARD(read, ...)             \
  template <class T>                            \
  HWY_INLINE T Backward(T grad, T read) const { \
    return __VA_ARGS__;                         \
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
  HWY_INLINE T Gate(T x) const {
    if (approximate != 0) return Logistic(kScale * x * (1 + kCubic * x * x));
    return 0.5 * Erfc(x * (-1 / std::numbers::sqrt2));
  }
  template <class T>
  HWY_INLINE T Slope(T x) const {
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
  HWY_INLINE T Slope(T x) const {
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
  visit("softplus", SoftplusFunctor{});
  visit("hard_sigmoid", HardSigmoidFunctor{});
  visit("hard_swish", HardSwishFunctor{});
}
