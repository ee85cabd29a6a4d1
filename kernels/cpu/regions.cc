#include "kernels/functors/regions.h"

#include <algorithm>

#include "kernels/cpu/indices.h"
#include "kernels/cpu/types.h"
#include "platform/parallel.h"

namespace oarlock::cpu {
namespace {

template <class T>
class Regions {
 public:
  Regions(const KernelContext& ctx, int64_t images)
      : sizes_(functors::RegionSizes::Of(ctx.Input("X").shape[1], ctx.Input("Down").shape,
                                         ctx.Input("Across").shape)),
        image_(ctx.In<int64_t>("Image")),
        down_(ctx.In<T>("Down")),
        across_(ctx.In<T>("Across")) {
    for (int64_t region = 0; region < sizes_.regions; ++region)
      CheckedIndex(image_[region], images);
    for (int64_t i = 0; i < sizes_.regions * sizes_.rows; ++i)
      rows_.push_back(functors::FindTaps(down_, i * sizes_.height, 1, sizes_.height));
    for (int64_t i = 0; i < sizes_.regions * sizes_.columns; ++i)
      columns_.push_back(functors::FindTaps(across_, i * sizes_.width, 1, sizes_.width));
  }

  // Calls visit(bin, its position, its image's plane, width). A channel stays with one thread.
  template <class Visit>
  void ForEachBin(const Visit& visit) const {
    const auto& s = sizes_;
    ParallelFor(s.channels, GrainFor(s.regions * s.bins() * 8), [&](int64_t begin, int64_t end) {
      for (int64_t channel = begin; channel < end; ++channel) {
        for (int64_t region = 0; region < s.regions; ++region) {
          const int64_t plane = (image_[region] * s.channels + channel) * s.pixels();
          int64_t at = (region * s.channels + channel) * s.bins();
          for (int64_t row = region * s.rows; row < (region + 1) * s.rows; ++row) {
            for (int64_t column = 0; column < s.columns; ++column) {
              visit(functors::Bin<const T*>{down_, across_, rows_[row],
                                            columns_[region * s.columns + column]},
                    at++, plane, s.width);
            }
          }
        }
      }
    });
  }

 private:
  functors::RegionSizes sizes_;
  const int64_t* image_;
  const T* down_;
  const T* across_;
  std::vector<functors::Taps> rows_;
  std::vector<functors::Taps> columns_;
};

template <class T>
void SumBins(const KernelContext& ctx) {
  const T* x = ctx.In<T>("X");
  T* out = ctx.Out<T>("Out");
  Regions<T>(ctx, ctx.Input("X").shape[0])
      .ForEachBin([=](const auto& bin, int64_t at, int64_t plane, int64_t width) {
        out[at] = bin.template Sum<T>(x, plane, width);
      });
}

template <class T>
void ArgMaxBins(const KernelContext& ctx) {
  const T* x = ctx.In<T>("X");
  auto* out = ctx.Out<int64_t>("Out");
  Regions<T>(ctx, ctx.Input("X").shape[0])
      .ForEachBin([=](const auto& bin, int64_t at, int64_t plane, int64_t width) {
        out[at] = bin.template ArgMax<T>(x, plane, width);
      });
}

template <class T>
void SpreadBins(const KernelContext& ctx) {
  const T* x = ctx.In<T>("X");
  T* out = ctx.Out<T>("Out");
  std::fill_n(out, ctx.Output("Out").numel(), T{});
  Regions<T>(ctx, ctx.Int("images"))
      .ForEachBin([=](const auto& bin, int64_t at, int64_t plane, int64_t width) {
        bin.ForEach(width, [=](int64_t pixel, T weight) { out[plane + pixel] += weight * x[at]; });
      });
}

}  // namespace

OARLOCK_REGISTER() {
  FloatTypes::Register("prim.sum_bins", "loop", OARLOCK_FOR_TYPE(SumBins));
  FloatTypes::Register("prim.arg_max_bins", "loop", OARLOCK_FOR_TYPE(ArgMaxBins));
  FloatTypes::Register("prim.spread_bins", "loop", OARLOCK_FOR_TYPE(SpreadBins));
}

}  // namespace oarlock::cpu
