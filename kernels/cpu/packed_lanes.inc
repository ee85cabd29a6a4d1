// What the vector loops of packed kernels share. Included once for each target, after lanes.inc.

using Vector = hn::Vec<FloatTag>;
inline constexpr int64_t kLanes = kWidth<float>;
// A tile's sums stay in registers, beside a row of a panel and an element of A.
inline constexpr int kPanelVectors = HWY_TARGET <= HWY_AVX3 ? 4 : 2;
inline constexpr int64_t kPanelWidth = kPanelVectors * kLanes;

HWY_INLINE Lanes Bounded(Lanes x, Lanes low, Lanes high) {
#if HWY_ARCH_X86
  // These give their second operand where one is NaN.
  return hn::Min(high.v, hn::Max(low.v, x.v));
#else
  return If(x < low, low, If(x > high, high, x));
#endif
}
