// The exact gelu on vectors, in two thirds of the instructions that GeluFunctor takes through Erfc.
// With Q as the normal distribution's upper tail, gelu(x) = max(x, 0) - |x| Q(|x|). Included once
// for each target, after the functors.

struct ExactGelu {
  // From here on, Q is too small for float32.
  static constexpr double kEnd = 13;

  // exp(-a^2 / 2), with a minimax fit of 2^r on |r| < 1/2 that is within 1e-7.
  static HWY_INLINE Lanes Bell(Lanes a) {
    const Lanes power = a * a * (-0.5 * std::numbers::log2e);
    const Lanes whole = Rint(power);
    return TimesPowerOfTwo(Polynomial(power - whole, {0.0013264727, 0.0096715126, 0.0555073374,
                                                      0.2402224209, 0.6931469776, 1}),
                           whole);
  }

  // Q(a) / Bell(a), by a minimax fit that is within 2e-7 relatively.
  static HWY_INLINE Lanes Ratio(Lanes a) {
    const Lanes t = 1 / MulAdd(a, 0.3125, 1);
    return t * Polynomial(t, {0.0350825251, -0.1347320022, 0.1384202298, -0.0026435056,
                              0.1043503084, 0.1100103814, 0.1248458345, 0.1246663277});
  }

  // A NaN passes through the tail's term.
  HWY_INLINE Lanes Forward(Lanes x) const {
    const Lanes a = If(Abs(x) > kEnd, 0, Abs(x));
    return EitherLarger(x, 0) - a * Ratio(a) * Bell(a);
  }

  HWY_INLINE Lanes Backward(Lanes grad, Lanes x) const {
    const LaneMask is_far = Abs(x) > kEnd;
    const Lanes a = If(is_far, 0, Abs(x));
    const Lanes on_the_left = If(is_far, 0, MulAdd(a, -GeluFunctor::kPeak, Ratio(a)) * Bell(a));
    return If(x < 0, on_the_left, 1 - on_the_left) * grad;
  }
};
