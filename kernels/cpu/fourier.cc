#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <unsupported/Eigen/FFT>

#include "framework/complex.h"
#include "kernels/cpu/types.h"
#include "operators/rules.h"
#include "platform/parallel.h"

namespace oarlock::cpu {
namespace {

using Line = std::vector<Complex128>;

// Eigen counts in int, and a chirp may be four times as long as its signal.
constexpr int64_t kLongest = int64_t{1} << 28;
// Eigen's time grows with the prime factors of a length. Past this one, a chirp is cheaper.
constexpr int64_t kLargestFactor = 31;

bool HasSmallFactors(int64_t size) {
  for (int64_t factor = 2; factor <= kLargestFactor; ++factor) {
    while (size % factor == 0) size /= factor;
  }
  return size == 1;
}

// The forward transform of one length, without scaling. Each thread needs its own.
class Transform {
 public:
  explicit Transform(int64_t size) : size_(size) {
    if (HasSmallFactors(size)) return;
    // Bluestein: 2jk = j^2 + k^2 - (k - j)^2 makes it a convolution, which may have any length.
    const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * size - 1)));
    filter_.resize(padded);
    for (int64_t k = 0; k < size; ++k) {
      const double turn = static_cast<double>(k * k % (2 * size)) / static_cast<double>(size);
      chirp_.push_back(std::polar(1.0, -std::numbers::pi * turn));
      filter_[k] = filter_[(padded - k) % padded] =
          std::conj(chirp_[k]) / static_cast<double>(padded);
    }
    Direct(filter_);
  }

  void Run(Line& line) {
    if (chirp_.empty()) return Direct(line);
    for (int64_t k = 0; k < size_; ++k) line[k] *= chirp_[k];
    line.resize(filter_.size());
    Direct(line);
    for (size_t k = 0; k < line.size(); ++k) line[k] = std::conj(line[k] * filter_[k]);
    Direct(line);
    line.resize(size_);
    for (int64_t k = 0; k < size_; ++k) line[k] = std::conj(line[k]) * chirp_[k];
  }

 private:
  void Direct(Line& line) {
    if (line.size() == 1) return;
    spare_.resize(line.size());
    fft_.fwd(spare_.data(), line.data(), std::ssize(line));
    line.swap(spare_);
  }

  int64_t size_;
  Eigen::FFT<double> fft_;
  Line chirp_;
  Line filter_;
  Line spare_;
};

double ScaleFor(const KernelContext& ctx, int64_t size) {
  const std::string& scaled = ctx.String("normalization");
  if (scaled == "ortho") return 1 / std::sqrt(size);
  return (scaled == "forward") == ctx.Bool("forward") ? 1 / static_cast<double>(size) : 1;
}

template <class T>
void Fourier(const KernelContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  const T* from = ctx.In<T>("X");
  T* out = ctx.Out<T>("Out");
  // The backward transform is the forward one between two conjugations.
  const auto turned = [forward = ctx.Bool("forward")](Complex128 z) {
    return forward ? z : std::conj(z);
  };
  for (const int64_t axis : NormalizeAxes(ctx.IntList("axes"), x.rank(), "axes")) {
    const AxisSplit split(x.shape, axis);
    OARLOCK_CHECK(split.size <= kLongest, "an axis may have up to ", kLongest,
                  " elements, but input X is ", x);
    const double scale = ScaleFor(ctx, split.size);
    ParallelFor(
        split.outer * split.inner, GrainFor(split.size * 8), [&](int64_t begin, int64_t end) {
          Transform transform(split.size);
          Line line(split.size);
          for (int64_t i = begin; i < end; ++i) {
            const int64_t first = i / split.inner * split.size * split.inner + i % split.inner;
            for (int64_t k = 0; k < split.size; ++k)
              line[k] = turned(from[first + k * split.inner]);
            transform.Run(line);
            for (int64_t k = 0; k < split.size; ++k)
              out[first + k * split.inner] = static_cast<T>(turned(line[k]) * scale);
          }
        });
    from = out;
  }
}

}  // namespace

OARLOCK_REGISTER() {
  Types<Complex64, Complex128>::Register("fft_c2c", "eigen", OARLOCK_FOR_TYPE(Fourier));
}

}  // namespace oarlock::cpu
