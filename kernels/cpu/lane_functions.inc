// The part of the functors' vocabulary that only the activations need: rounding, trigonometry and
// libm's rarer functions. Included once for each target, after lanes.inc.

HWY_INLINE double Floor(double x) { return std::floor(x); }
HWY_INLINE double Ceil(double x) { return std::ceil(x); }
HWY_INLINE double Trunc(double x) { return std::trunc(x); }
HWY_INLINE double Rint(double x) { return std::rint(x); }
HWY_INLINE double Sin(double x) { return std::sin(x); }
HWY_INLINE double Cos(double x) { return std::cos(x); }
HWY_INLINE double Tan(double x) { return std::tan(x); }
HWY_INLINE double Asin(double x) { return std::asin(x); }
HWY_INLINE double Acos(double x) { return std::acos(x); }
HWY_INLINE double Atan(double x) { return std::atan(x); }
HWY_INLINE double Sinh(double x) { return std::sinh(x); }
HWY_INLINE double Cosh(double x) { return std::cosh(x); }
HWY_INLINE double Asinh(double x) { return std::asinh(x); }
HWY_INLINE double Acosh(double x) { return std::acosh(x); }
HWY_INLINE double Atanh(double x) { return std::atanh(x); }
HWY_INLINE double Log2(double x) { return std::log2(x); }
HWY_INLINE double Log10(double x) { return std::log10(x); }
HWY_INLINE double Lgamma(double x) {
  int sign = 0;  // std::lgamma keeps it in a global, on which threads would race.
  return lgamma_r(x, &sign);
}

HWY_NOINLINE inline void MapLanes(float* lanes, double (*function)(double)) {
  for (int64_t i = 0; i < kWidth<float>; ++i) lanes[i] = static_cast<float>(function(lanes[i]));
}

HWY_INLINE Lanes EachLane(Lanes x, double (*function)(double)) {
  float lanes[kWidth<float>];
  Store(x, lanes, kWidth<float>);
  MapLanes(lanes, function);
  return Load(lanes, kWidth<float>);
}

// Highway's result where it is `valid`, and libm's in the other lanes.
HWY_INLINE Lanes Within(LaneMask valid, Lanes fast, Lanes x, double (*function)(double)) {
  return hn::AllTrue(FloatTag(), valid.mask) ? fast : If(valid, fast, EachLane(x, function));
}

HWY_INLINE Lanes Floor(Lanes x) { return hn::Floor(x.v); }
HWY_INLINE Lanes Ceil(Lanes x) { return hn::Ceil(x.v); }
HWY_INLINE Lanes Trunc(Lanes x) { return hn::Trunc(x.v); }
HWY_INLINE Lanes Rint(Lanes x) { return hn::Round(x.v); }

HWY_INLINE Lanes Sin(Lanes x) {
  return Within(Abs(x) < 39000, hn::CallSin(FloatTag(), x.v), x, Sin);
}
HWY_INLINE Lanes Cos(Lanes x) {
  return Within(Abs(x) < 39000, hn::CallCos(FloatTag(), x.v), x, Cos);
}
HWY_INLINE Lanes Asin(Lanes x) {
  return Within(Abs(x) <= 1, hn::CallAsin(FloatTag(), x.v), x, Asin);
}
HWY_INLINE Lanes Acos(Lanes x) {
  return Within(Abs(x) <= 1, hn::CallAcos(FloatTag(), x.v), x, Acos);
}
HWY_INLINE Lanes Atan(Lanes x) {
  return Within(Abs(x) < kInfinity, hn::CallAtan(FloatTag(), x.v), x, Atan);
}
HWY_INLINE Lanes Sinh(Lanes x) {
  return Within(Abs(x) < 88, hn::CallSinh(FloatTag(), x.v), x, Sinh);
}
HWY_INLINE Lanes Asinh(Lanes x) {
  return Within(Abs(x) < kInfinity, hn::CallAsinh(FloatTag(), x.v), x, Asinh);
}
HWY_INLINE Lanes Acosh(Lanes x) {
  return Within(x >= 1 && x < kInfinity, hn::CallAcosh(FloatTag(), x.v), x, Acosh);
}
HWY_INLINE Lanes Atanh(Lanes x) {
  return Within(Abs(x) < 1, hn::CallAtanh(FloatTag(), x.v), x, Atanh);
}
HWY_INLINE Lanes Tan(Lanes x) { return Sin(x) / Cos(x); }
HWY_INLINE Lanes Cosh(Lanes x) {
  const Lanes grown = Exp(Abs(x));
  return Within(Abs(x) < 87, 0.5 * (grown + 1 / grown), x, Cosh);
}

// Highway's multiply the natural logarithm, and so miss the whole numbers at powers of the base.
HWY_INLINE Lanes Log2(Lanes x) { return EachLane(x, Log2); }
HWY_INLINE Lanes Log10(Lanes x) { return EachLane(x, Log10); }

HWY_INLINE Lanes Lgamma(Lanes x) { return EachLane(x, Lgamma); }
