// Winograd's tiles of 4x4 results, and their way from images to points and back. Included once for
// each target, after winograd_transforms.inc.

inline constexpr int kResults = 4;

// A stack of images with channels last, and where the first tile's corner lies in each.
struct Images {
  int64_t row_size() const { return width * channels; }

  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t top = 0;
  int64_t left = 0;
};

struct Corner {
  int64_t image;
  int64_t y;
  int64_t x;
};

// Calls visit(i, corner) for `count` tiles, of which an image has `down` by `across`.
template <class Visitor>
HWY_INLINE void ForEachTile(int64_t down, int64_t across, int64_t first, int64_t count,
                            const Visitor& visit) {
  Corner at{first / (down * across), first / across % down * kResults, first % across * kResults};
  for (int64_t i = 0; i < count; ++i) {
    visit(i, at);
    at.x += kResults;
    if (at.x == across * kResults) at = {at.image, at.y + kResults, 0};
    if (at.y == down * kResults) at = {at.image + 1, 0, 0};
  }
}

// Evaluates a tile of kSize x kSize pixels at the points, for so many channels from `data` on.
// Outside the image, pixels are zero.
template <int kSize, int kSide>
HWY_INLINE void EvaluateTile(const Images images, const float* data, int64_t channels,
                             const Corner& at, const float* zeros, float* to, int64_t point_step) {
  const float* rows[kSize];
  for (int i = 0; i < kSize; ++i) {
    const int64_t y = at.y + images.top + i;
    const bool is_inside = 0 <= y && y < images.height;
    rows[i] = is_inside ? data + (at.image * images.height + y) * images.row_size() : zeros;
  }
  const int64_t left = at.x + images.left;
  ForEachPack(channels, [&](int64_t channel, auto lanes) HWY_ATTR {
    Transform<kSize, kSide>(
        [](const auto& line) HWY_ATTR {
          if constexpr (kSize == kSide) {
            return Points<kSide>::SpreadImage(line);
          } else {
            return Points<kSide>::At(line);
          }
        },
        [&](int j) { return 0 <= left + j && left + j < images.width; },
        [&](int i, int j)
            HWY_ATTR { return Load(rows[i] + (left + j) * images.channels + channel, lanes); },
        [&](int i, int j, Lanes value)
            HWY_ATTR { Store(value, to + (i * kSide + j) * point_step + channel, kWidth<float>); });
  });
}

// Calls write(offset in the images, value, lanes) for each result of a tile that lies in its image.
// `map` takes a line of sums to results.
template <int kSide, class Map, class Write>
HWY_INLINE void InterpolateTile(const Images images, int64_t channels, const Corner& at,
                                const float* from, int64_t point_step, const float* bias,
                                const Map& map, const Write& write) {
  const int64_t corner =
      (at.image * images.height + at.y) * images.row_size() + at.x * images.channels;
  const int64_t height = images.height - at.y;
  const int64_t width = images.width - at.x;
  ForEachPack(channels, [&](int64_t channel, auto lanes) HWY_ATTR {
    const Lanes offset = bias != nullptr ? Load(bias + channel, lanes) : 0;
    Transform<kSide, kResults>(
        map, [](int /*j*/) { return true; },
        [&](int i, int j)
            HWY_ATTR { return Load(from + (i * kSide + j) * point_step + channel, kWidth<float>); },
        [&](int i, int j, Lanes value) HWY_ATTR {
          if (i >= height || j >= width) return;
          write(corner + i * images.row_size() + j * images.channels + channel, value + offset,
                lanes);
        });
  });
}
