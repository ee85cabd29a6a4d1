// The linear maps of Winograd's algorithm along one axis, on vectors of channels. Included once for
// each target, after lanes.inc.

template <int kSize>
struct Line {
  HWY_INLINE Lanes operator[](int i) const { return at[i]; }
  hn::Vec<FloatTag> at[kSize];
};

// The points are 0, then pairs of p and -p, then infinity.
template <int kSide>
struct Points {
  static constexpr int kPairs = kSide / 2 - 1;
  using Numbers = std::array<double, kSide>;

  // Their powers are exact. For two pairs, these round several times less than the usual 1 and 2.
  static constexpr Numbers kPositive = kPairs == 2 ? Numbers{0.625, 1.5} : Numbers{0.5, 1, 2};

  // For each pair, the product of x^2 - q^2 over the other pairs q, by rising powers of x^2. After
  // them comes the product over all.
  static constexpr auto kProducts = [] {
    std::array<Numbers, kPairs + 1> products{};
    for (int pair = 0; pair <= kPairs; ++pair) {
      Numbers& c = products[pair] = {1};
      for (int other = 0; other < kPairs; ++other) {
        for (int k = kPairs; other != pair && k >= 0; --k)
          c[k] = (k > 0 ? c[k - 1] : 0) - kPositive[other] * kPositive[other] * c[k];
      }
    }
    return products;
  }();

  static constexpr auto kPowers = [] {
    std::array<Numbers, kPairs> powers{};
    for (int pair = 0; pair < kPairs; ++pair) {
      for (int k = 0; k < kSide; ++k)
        powers[pair][k] = k == 0 ? 1 : powers[pair][k - 1] * kPositive[pair];
    }
    return powers;
  }();

  // For each point, 1 over the product of its differences from the other finite ones.
  static constexpr Numbers kWeights = [] {
    Numbers weights{1 / kProducts[kPairs][0]};
    for (int pair = 0; pair < kPairs; ++pair) {
      double product = 0;
      for (int k = 0; k < kPairs; ++k) product += 2 * kProducts[pair][k] * kPowers[pair][2 * k + 2];
      weights[2 * pair + 1] = weights[2 * pair + 2] = 1 / product;
    }
    weights.back() = 1;
    return weights;
  }();

  // Pairs the pixels with the product of x - p over all other finite points p, for each point.
  static HWY_INLINE Line<kSide> SpreadImage(const Line<kSide>& d) {
    const auto dot = [&](int product, int degree, int first) HWY_ATTR {
      Lanes sum = d[first + 2 * degree];
      OARLOCK_UNROLL for (int k = degree - 1; k >= 0; --k) {
        sum = MulAdd(kProducts[product][k], d[first + 2 * k], sum);
      }
      return sum;
    };
    Line<kSide> values{dot(kPairs, kPairs, 0).v};
    OARLOCK_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
      SetPair(values, pair, dot(pair, kPairs - 1, 2), dot(pair, kPairs - 1, 1));
    }
    values.at[kSide - 1] = dot(kPairs, kPairs, 1).v;
    return values;
  }

  // The transpose of SpreadImage.
  static HWY_INLINE Line<kSide> CollectImage(const Line<kSide>& m) {
    Line<kSide> d;
    OARLOCK_UNROLL for (int i = 0; i < kSide; ++i) {
      d.at[i] = (m[i % 2 * (kSide - 1)] * kProducts[kPairs][i / 2]).v;
    }
    OARLOCK_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
      const Lanes even = m[2 * pair + 1] + m[2 * pair + 2];
      const Lanes odd = m[2 * pair + 1] - m[2 * pair + 2];
      OARLOCK_UNROLL for (int k = 0; k < kPairs; ++k) {
        d.at[2 * k + 1] = MulAdd(kProducts[pair][k] * kPositive[pair], odd, d[2 * k + 1]).v;
        d.at[2 * k + 2] = MulAdd(kProducts[pair][k], even, d[2 * k + 2]).v;
      }
    }
    return d;
  }

  // The values of the polynomial with these coefficients.
  template <int kSize>
  static HWY_INLINE Line<kSide> At(const Line<kSize>& c) {
    Line<kSide> values{c.at[0]};
    OARLOCK_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
      Lanes parts[] = {c[0], c[1]};
      OARLOCK_UNROLL for (int k = 2; k < kSize; ++k) {
        parts[k % 2] = MulAdd(kPowers[pair][k - k % 2], c[k], parts[k % 2]);
      }
      SetPair(values, pair, parts[0], parts[1]);
    }
    values.at[kSide - 1] = c.at[kSize - 1];
    return values;
  }

  // The transpose of At.
  template <int kSize>
  static HWY_INLINE Line<kSize> From(const Line<kSide>& m) {
    Line<kSize> sums{m.at[0]};
    sums.at[kSize - 1] = m.at[kSide - 1];
    OARLOCK_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
      const Lanes parts[] = {m[2 * pair + 1] + m[2 * pair + 2], m[2 * pair + 1] - m[2 * pair + 2]};
      OARLOCK_UNROLL for (int k = 0; k < kSize; ++k) {
        sums.at[k] = MulAdd(kPowers[pair][k], parts[k % 2], sums[k]).v;
      }
    }
    return sums;
  }

  static HWY_INLINE Line<kSide> Weighted(Line<kSide> m) {
    OARLOCK_UNROLL for (int i = 0; i < kSide; ++i) m.at[i] = (m[i] * kWeights[i]).v;
    return m;
  }

 private:
  static HWY_INLINE void SetPair(Line<kSide>& values, int pair, Lanes even, Lanes odd) {
    values.at[2 * pair + 1] = MulAdd(kPositive[pair], odd, even).v;
    values.at[2 * pair + 2] = MulAdd(-kPositive[pair], odd, even).v;
  }
};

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
