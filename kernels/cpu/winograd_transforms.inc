// The linear maps of Winograd's algorithm along one axis, on vectors of channels. Included once for
// each target, after lanes.inc.

inline constexpr int kSide = 6;
inline constexpr int64_t kPoints = 36;
// These round several times less than the usual 1 and 2, and their powers are exact.
inline constexpr double kA = 0.625;
inline constexpr double kB = 1.5;

template <int kSize>
struct Line {
  HWY_INLINE Lanes operator[](int i) const { return at[i]; }
  hn::Vec<FloatTag> at[kSize];
};

constexpr double Power(double base, int exponent) {
  return exponent == 0 ? 1 : base * Power(base, exponent - 1);
}

// Pairs six pixels with the product of (x - p) over all other finite points p, for each point.
HWY_INLINE Line<kSide> SpreadImage(const Line<kSide>& d) {
  constexpr double kProduct = kA * kA * kB * kB;
  constexpr double kSum = kA * kA + kB * kB;
  const Lanes even_a = MulAdd(-kB * kB, d[2], d[4]);
  const Lanes odd_a = MulAdd(-kB * kB, d[1], d[3]);
  const Lanes even_b = MulAdd(-kA * kA, d[2], d[4]);
  const Lanes odd_b = MulAdd(-kA * kA, d[1], d[3]);
  return {MulAdd(kProduct, d[0], MulAdd(-kSum, d[2], d[4])).v,
          MulAdd(kA, odd_a, even_a).v,
          MulAdd(-kA, odd_a, even_a).v,
          MulAdd(kB, odd_b, even_b).v,
          MulAdd(-kB, odd_b, even_b).v,
          MulAdd(kProduct, d[1], MulAdd(-kSum, d[3], d[5])).v};
}

// The transpose of SpreadImage.
HWY_INLINE Line<kSide> CollectImage(const Line<kSide>& m) {
  constexpr double kProduct = kA * kA * kB * kB;
  constexpr double kSum = kA * kA + kB * kB;
  const Lanes even_a = m[1] + m[2];
  const Lanes odd_a = (m[1] - m[2]) * kA;
  const Lanes even_b = m[3] + m[4];
  const Lanes odd_b = (m[3] - m[4]) * kB;
  return {(m[0] * kProduct).v,
          MulAdd(-kB * kB, odd_a, MulAdd(-kA * kA, odd_b, m[5] * kProduct)).v,
          MulAdd(-kB * kB, even_a, MulAdd(-kA * kA, even_b, m[0] * -kSum)).v,
          MulAdd(-kSum, m[5], odd_a + odd_b).v,
          (m[0] + even_a + even_b).v,
          m.at[5]};
}

// The values of the polynomial with these coefficients.
template <int kSize>
HWY_INLINE Line<kSide> AtPoints(const Line<kSize>& c) {
  Line<kSide> values{c.at[0]};
  OARLOCK_UNROLL for (int pair = 0; pair < 2; ++pair) {
    const double point = pair == 0 ? kA : kB;
    Lanes even = c[0];
    Lanes odd = c[1];
    if constexpr (kSize > 2) even = MulAdd(point * point, c[2], even);
    if constexpr (kSize > 3) odd = MulAdd(point * point, c[3], odd);
    if constexpr (kSize > 4) even = MulAdd(point * point * point * point, c[4], even);
    values.at[2 * pair + 1] = MulAdd(point, odd, even).v;
    values.at[2 * pair + 2] = MulAdd(-point, odd, even).v;
  }
  values.at[5] = c.at[kSize - 1];
  return values;
}

// The transpose of AtPoints.
template <int kSize>
HWY_INLINE Line<kSize> FromPoints(const Line<kSide>& m) {
  constexpr double kPowersOfA[] = {1, kA, Power(kA, 2), Power(kA, 3), Power(kA, 4)};
  constexpr double kPowersOfB[] = {1, kB, Power(kB, 2), Power(kB, 3), Power(kB, 4)};
  const Lanes at_a[] = {m[1] + m[2], m[1] - m[2]};
  const Lanes at_b[] = {m[3] + m[4], m[3] - m[4]};
  Line<kSize> sums{(m[0] + at_a[0] + at_b[0]).v};
  OARLOCK_UNROLL for (int i = 1; i < kSize; ++i) {
    const Lanes from_b =
        i + 1 < kSize ? kPowersOfB[i] * at_b[i % 2] : MulAdd(kPowersOfB[i], at_b[i % 2], m[5]);
    sums.at[i] = MulAdd(kPowersOfA[i], at_a[i % 2], from_b).v;
  }
  return sums;
}

// Divides by the value that each of SpreadImage's products has at its own point.
HWY_INLINE Line<kSide> Weighted(const Line<kSide>& m) {
  constexpr double kAtA = 1 / (2 * kA * kA * (kA * kA - kB * kB));
  constexpr double kAtB = 1 / (2 * kB * kB * (kB * kB - kA * kA));
  return {(m[0] * (1 / (kA * kA * kB * kB))).v,
          (m[1] * kAtA).v,
          (m[2] * kAtA).v,
          (m[3] * kAtB).v,
          (m[4] * kAtB).v,
          m.at[5]};
}

// Applies `map` down the columns of a square, and then along its rows. A column that is not
// `present` is zero. All is read before anything is written.
template <int kFrom, int kTo, class Map, class Present, class Read, class Write>
HWY_INLINE HWY_FLATTEN void Transform(const Map& map, const Present& present, const Read& read,
                                      const Write& write) {
  Line<kFrom> rows[kTo];
  OARLOCK_UNROLL for (int j = 0; j < kFrom; ++j) {
    Line<kTo> mapped{};
    if (present(j)) {
      Line<kFrom> column;
      OARLOCK_UNROLL for (int i = 0; i < kFrom; ++i) column.at[i] = read(i, j).v;
      mapped = map(column);
    }
    OARLOCK_UNROLL for (int i = 0; i < kTo; ++i) rows[i].at[j] = mapped.at[i];
  }
  OARLOCK_UNROLL for (int i = 0; i < kTo; ++i) {
    const Line<kTo> mapped = map(rows[i]);
    OARLOCK_UNROLL for (int j = 0; j < kTo; ++j) write(i, j, mapped[j]);
  }
}
