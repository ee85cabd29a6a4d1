// prim.pool and its gradient. A NaN is the maximum, and the first of equals takes the gradient.
#include "kernels/cpu/pooling.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/cpu/types.h"
#include "operators/window.h"
#include "platform/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pooling.cc"
#include "kernels/cpu/for_each_target.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

struct Box {
  // Calls visit(offset in the image) for each pixel, in order.
  template <class Visitor>
  HWY_INLINE void ForEachPixel(const Visitor& visit) const {
    for (int64_t z = d.begin; z < d.end; ++z) {
      for (int64_t y = h.begin; y < h.end; ++y) {
        const int64_t row = (z * height + y) * width;
        for (int64_t x = w.begin; x < w.end; ++x) visit((row + x) * lanes);
      }
    }
  }
  int64_t divisor() const { return std::max<int64_t>(d.counted * h.counted * w.counted, 1); }

  Pooling::Span d;
  Pooling::Span h;
  Pooling::Span w;
  int64_t height;
  int64_t width;
  int64_t lanes;
};

// Some rows of each plane of the result.
struct Rows {
  int64_t begin = 0;
  int64_t end = std::numeric_limits<int64_t>::max();
};

// Calls visit(tag, window, offset in the result, first lane) for all lanes of each window of an
// image: by whole vectors, then by narrow ones, and then one by one.
template <class T, class Visitor>
HWY_INLINE void ForEachWindow(const Pooling& pool, const Visitor& visit, Rows rows = {}) {
  const hn::ScalableTag<T> wide;
  const auto width = static_cast<int64_t>(hn::Lanes(wide));
  constexpr int64_t kNarrow = 16 / sizeof(T);
  const int64_t height = std::ssize(pool.spans[1]);
  for (int64_t z = 0; z < std::ssize(pool.spans[0]); ++z) {
    int64_t result = (z * height + rows.begin) * std::ssize(pool.spans[2]) * pool.lanes;
    for (int64_t y = rows.begin; y < std::min(rows.end, height); ++y) {
      for (const Pooling::Span& w : pool.spans[2]) {
        const Box box{pool.spans[0][z], pool.spans[1][y], w, pool.height, pool.width, pool.lanes};
        int64_t lane = 0;
        for (; lane + width <= box.lanes; lane += width) visit(wide, box, result + lane, lane);
        for (; lane + kNarrow <= box.lanes; lane += kNarrow)
          visit(hn::CappedTag<T, kNarrow>(), box, result + lane, lane);
        for (; lane < box.lanes; ++lane) visit(hn::CappedTag<T, 1>(), box, result + lane, lane);
        result += box.lanes;
      }
    }
  }
}

template <class T>
void PoolImage(const Pooling& pool, Rows rows, const T* x, T* out) {
  if (pool.is_max) {
    return ForEachWindow<T>(
        pool,
        [=](auto tag, const Box& box, int64_t result, int64_t lane) HWY_ATTR {
          auto most = hn::Set(tag, -std::numeric_limits<T>::infinity());
          box.ForEachPixel([&](int64_t pixel) HWY_ATTR {
            const auto value = hn::LoadU(tag, x + pixel + lane);
            most = hn::IfThenElse(hn::Or(hn::Gt(value, most), hn::IsNaN(value)), value, most);
          });
          hn::StoreU(most, tag, out + result);
        },
        rows);
  }
  ForEachWindow<T>(
      pool,
      [=](auto tag, const Box& box, int64_t result, int64_t lane) HWY_ATTR {
        // Compensated, since a global window may have a million pixels.
        auto sum = hn::Zero(tag);
        auto lost = hn::Zero(tag);
        box.ForEachPixel([&](int64_t pixel) HWY_ATTR {
          const auto value = hn::LoadU(tag, x + pixel + lane);
          const auto next = hn::Add(sum, value);
          lost = hn::Add(lost, hn::Sub(value, hn::Sub(next, sum)));
          sum = next;
        });
        sum = hn::Add(sum, hn::IfThenElseZero(hn::IsFinite(lost), lost));
        hn::StoreU(hn::Div(sum, hn::Set(tag, static_cast<T>(box.divisor()))), tag, out + result);
      },
      rows);
}

template <class T>
void UnpoolImage(const Pooling& pool, const T* x, const T* out, const T* grad, T* x_grad) {
  std::fill_n(x_grad, pool.image_size, T{});
  const auto add = [=](auto tag, auto share, int64_t at) HWY_ATTR {
    hn::StoreU(hn::Add(hn::LoadU(tag, x_grad + at), share), tag, x_grad + at);
  };
  if (pool.is_max) {
    return ForEachWindow<T>(pool,
                            [=](auto tag, const Box& box, int64_t result, int64_t lane) HWY_ATTR {
                              const auto most = hn::LoadU(tag, out + result);
                              auto unclaimed = hn::LoadU(tag, grad + result);
                              box.ForEachPixel([&](int64_t pixel) HWY_ATTR {
                                const auto value = hn::LoadU(tag, x + pixel + lane);
                                const auto claims = hn::Or(hn::Eq(value, most), hn::IsNaN(value));
                                add(tag, hn::IfThenElseZero(claims, unclaimed), pixel + lane);
                                unclaimed = hn::IfThenZeroElse(claims, unclaimed);
                              });
                            });
  }
  ForEachWindow<T>(pool, [=](auto tag, const Box& box, int64_t result, int64_t lane) HWY_ATTR {
    const auto share =
        hn::Div(hn::LoadU(tag, grad + result), hn::Set(tag, static_cast<T>(box.divisor())));
    box.ForEachPixel([&](int64_t pixel) HWY_ATTR { add(tag, share, pixel + lane); });
  });
}

template <class T>
Kernel PreparePoolAtMaxima(PrepareContext& ctx) {
  return [pool = Pooling(ctx)](const KernelContext& run) {
    for (int64_t i = 0; i < pool.images; ++i) {
      const T* x = run.In<T>("X") + i * pool.image_size;
      const T* values = run.In<T>("Values") + i * pool.image_size;
      const T* maxima = run.In<T>("Maxima") + i * pool.result_size;
      T* out = run.Out<T>("Out") + i * pool.result_size;
      ForEachWindow<T>(pool, [=](auto tag, const Box& box, int64_t result, int64_t lane) HWY_ATTR {
        auto chosen = hn::Zero(tag);
        auto found = hn::MaskFalse(tag);
        box.ForEachPixel([&](int64_t pixel) HWY_ATTR {
          const auto value = hn::LoadU(tag, x + pixel + lane);
          const auto claims =
              hn::Or(hn::Eq(value, hn::LoadU(tag, maxima + result)), hn::IsNaN(value));
          chosen = hn::IfThenElse(hn::AndNot(found, claims), hn::LoadU(tag, values + pixel + lane),
                                  chosen);
          found = hn::Or(found, claims);
        });
        hn::StoreU(chosen, tag, out + result);
      });
    }
  };
}

template <class T>
Kernel PreparePool(PrepareContext& ctx) {
  return [pool = Pooling(ctx)](const KernelContext& run) {
    const T* x = run.In<T>("X");
    const T* out = run.In<T>("Out");
    const T* grad = run.In<T>("Out@GRAD");
    T* result = run.Out<T>(grad == nullptr ? "Out" : "X@GRAD");
    // With few images, threads share each one's rows.
    const int64_t height = std::ssize(pool.spans[1]);
    const int64_t bands = grad == nullptr && pool.images < NumThreads()
                              ? std::clamp<int64_t>(height, 1, NumThreads())
                              : 1;
    ParallelFor(
        pool.images * bands, GrainFor(pool.image_size / bands), [&](int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) {
            const int64_t image = i / bands * pool.image_size;
            const int64_t pooled = i / bands * pool.result_size;
            if (grad == nullptr) {
              const Rows rows{height * (i % bands) / bands, height * (i % bands + 1) / bands};
              PoolImage(pool, rows, x + image, result + pooled);
            } else {
              UnpoolImage(pool, x + image, out + pooled, grad + pooled, result + image);
            }
          }
        });
  };
}

Kernel PrepareFloatPool(PrepareContext& ctx) { return PreparePool<float>(ctx); }

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::cpu {
namespace {

HWY_EXPORT(PrepareFloatPool);

}  // namespace

Pooling::Pooling(PrepareContext& ctx) : is_max(ctx.String("mode") == "max") {
  const TensorMeta& x = ctx.Input("X");
  // Vectors run across the channels, which is worth a transposition where there are enough.
  const bool channels_last =
      x.layout == ChannelsLast(x.rank()) || (!ctx.place_was_asked_for() && x.shape[1] >= 16);
  const Layout layout = channels_last ? ChannelsLast(x.rank()) : Layout{};
  for (const SlotDef& slot : ctx.def().inputs) ctx.RequireLayout(slot.name, layout);
  ctx.SetOutputLayout(ctx.def().outputs.front().name, layout);

  const Window window = Window::Of(ctx);
  const Shape& output = ctx.IntList("output");
  lanes = channels_last ? x.shape[1] : 1;
  images = x.shape[0] * (channels_last ? 1 : x.shape[1]);
  image_size = Numel(window.image) * lanes;
  result_size = Numel(output) * lanes;
  width = window.image.back();
  if (window.rank() > 1) height = window.image[window.rank() - 2];
  spans.fill({Span{}});
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    std::vector<Span>& along = spans[3 - window.rank() + axis];
    along.clear();
    const functors::PoolAxis windows{
        window.image[axis],      output[axis],
        window.kernel[axis],     window.strides[axis],
        window.pad_before(axis), window.pad_after(axis),
        ctx.Bool("adaptive"),    ctx.String("mode") == "mean_with_pads"};
    for (int64_t i = 0; i < output[axis]; ++i) along.push_back(windows.At(i));
  }
}

OARLOCK_REGISTER() {
  FloatTypes::Register("prim.pool_at_maxima", "vector",
                       OARLOCK_FOR_TYPE(HWY_STATIC_DISPATCH(PreparePoolAtMaxima)));
  for (const char* type : {"prim.pool", "prim.pool_grad"}) {
    RegisterKernel(type, kCpu, {DataType::kFloat32}, "vector", OARLOCK_DISPATCH(PrepareFloatPool));
    RegisterKernel(type, kCpu, {DataType::kFloat64}, "vector",
                   HWY_STATIC_DISPATCH(PreparePool) < double >);
  }
}

}  // namespace oarlock::cpu
#endif
