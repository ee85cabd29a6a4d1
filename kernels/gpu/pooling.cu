// prim.pool and its gradients. A NaN is the maximum, and the first of equals takes the gradient.
// cuDNN is not known to agree on those or on windows of -inf, so it gets only means.
#include "kernels/functors/binary.h"
#include "kernels/functors/pooling.h"
#include "kernels/gpu/launch.cuh"
#include "kernels/gpu/numbers.cuh"
#include "kernels/gpu/window.h"

namespace oarlock::gpu {
namespace {

using functors::PoolAxis;
using functors::PoolSpan;

// The pixels of one window, in one lane of one image.
struct Box {
  __device__ int64_t size() const { return Length(0) * Length(1) * Length(2); }
  __device__ int64_t Length(int axis) const { return spans[axis].end - spans[axis].begin; }

  // The offset of its k-th pixel.
  __device__ int64_t At(int64_t k) const {
    const int64_t row = k / Length(2);
    return first + row / Length(1) * strides[0] + row % Length(1) * strides[1] +
           k % Length(2) * strides[2];
  }

  PoolSpan spans[3];
  int64_t strides[3];
  int64_t first;
};

// A stack of images whose pixels each hold `lanes` values: one in the plain order, and every
// channel where channels are last.
struct Pooling {
  Pooling(Prepare& ctx, const char* result) : is_max(ctx.String("mode") == "max") {
    const Ints order = ctx.ImageOrder("X");
    for (int64_t i = 0; const char* slot = ctx.InputSlot(i); ++i) ctx.RequireOrder(slot, order);
    ctx.SetOutputOrder(result, order);
    const Meta x = ctx.Input("X");
    const Window window(ctx);
    const Ints output = ctx.IntList("output");
    lanes = order.back() == 1 ? x.shape[1] : 1;
    results = Product(x.shape, 0, 2) * Product(output);
    int64_t typical = 1;
    for (int i = 3 - window.rank; i < 3; ++i) {
      const Window::Axis& axis = window.axes[i];
      axes[i] = {axis.image,           output[i - 3 + window.rank],
                 axis.kernel,          axis.stride,
                 axis.pad_before,      axis.pad_after,
                 ctx.Bool("adaptive"), ctx.String("mode") == "mean_with_pads"};
      typical *= axes[i].adaptive ? CeilDiv(axis.image, std::max<int64_t>(axes[i].positions, 1))
                                  : std::min(axis.kernel, axis.image);
    }
    teams = Teams::For(typical, lanes);
  }

  __device__ Box WindowOf(int64_t result) const {
    Box box{};
    box.first = result % lanes;
    int64_t rest = result / lanes;
    int64_t stride = lanes;
    for (int i = 2; i >= 0; --i) {
      box.spans[i] = axes[i].At(rest % axes[i].positions);
      box.strides[i] = stride;
      box.first += box.spans[i].begin * stride;
      rest /= axes[i].positions;
      stride *= axes[i].size;
    }
    box.first += rest * stride;
    return box;
  }

  // The positions whose windows hold this index of an axis.
  __device__ static PoolSpan Over(const PoolAxis& axis, int64_t index) {
    if (axis.adaptive)
      return {index * axis.positions / axis.size, CeilDiv((index + 1) * axis.positions, axis.size)};
    if (index >= axis.size + axis.pad_after || index + axis.pad_before < 0) return {0, 0};
    const int64_t reach = index + axis.pad_before;
    return {reach < axis.kernel ? 0 : (reach - axis.kernel) / axis.stride + 1,
            PoolAxis::Within(reach / axis.stride + 1, 0, axis.positions)};
  }

  // Calls visit(offset in the result, z, y, x) for each window that holds this element of the
  // image.
  template <class Visit>
  __device__ void ForEachWindowOver(int64_t at, const Visit& visit) const {
    PoolSpan over[3];
    int64_t image = at / lanes;
    for (int i = 2; i >= 0; --i) {
      over[i] = Over(axes[i], image % axes[i].size);
      image /= axes[i].size;
    }
    for (int64_t z = over[0].begin; z < over[0].end; ++z) {
      for (int64_t y = over[1].begin; y < over[1].end; ++y) {
        const int64_t row = (image * axes[0].positions + z) * axes[1].positions + y;
        for (int64_t x = over[2].begin; x < over[2].end; ++x)
          visit((row * axes[2].positions + x) * lanes + at % lanes, z, y, x);
      }
    }
  }

  PoolAxis axes[3];
  int64_t lanes;
  int64_t results;
  Teams teams{};
  bool is_max;
};

template <class T>
__device__ T Divisor(const PoolSpan& depth, const PoolSpan& height, const PoolSpan& width) {
  const int64_t counted = depth.counted * height.counted * width.counted;
  return static_cast<T>(counted > 0 ? counted : 1);
}

template <class T>
Kernel PreparePool(Prepare& ctx) {
  const Pooling pool(ctx, "Out");
  return [pool](const Run& run) {
    const Numbers<T> x{run.In("X")};
    const Numbers<T> out{run.Out("Out")};
    ForEachLine(run, pool.results, pool.teams, [=] __device__(const Team& team, int64_t at) {
      const Box box = pool.WindowOf(at);
      const auto read = [&](int64_t k) { return x[box.At(k)]; };
      const T pooled = pool.is_max ? team.Reduce(box.size(), functors::Identity<T>(functors::Max{}),
                                                 functors::Max{}, read)
                                   : team.Reduce(box.size(), T{}, functors::Add{}, read) /
                                         Divisor<T>(box.spans[0], box.spans[1], box.spans[2]);
      if (team.leads()) out.Set(at, pooled);
    });
  };
}

constexpr int64_t kNowhere = INT64_MAX;

// For each window, the offset in X at which it first has its maximum.
template <class T>
const int64_t* FindMaxima(const Run& run, const Pooling& pool, const char* slot, Scratch scratch) {
  const Numbers<T> x{run.In("X")};
  const Numbers<T> maxima{run.In(slot)};
  auto* found = run.At<int64_t>(scratch);
  ForEachLine(run, pool.results, pool.teams, [=] __device__(const Team& team, int64_t at) {
    const Box box = pool.WindowOf(at);
    const T most = maxima[at];
    const int64_t first = team.Reduce(box.size(), kNowhere, functors::Min{}, [&](int64_t k) {
      const T value = x[box.At(k)];
      return value == most || value != value ? box.At(k) : kNowhere;
    });
    if (team.leads()) found[at] = first;
  });
  return found;
}

template <class T>
Kernel PreparePoolGradient(Prepare& ctx) {
  const Pooling pool(ctx, "X@GRAD");
  const Scratch scratch = ctx.Reserve<int64_t>(pool.is_max ? pool.results : 0);
  return [pool, scratch, count = ctx.Input("X").numel()](const Run& run) {
    const int64_t* maxima = pool.is_max ? FindMaxima<T>(run, pool, "Out", scratch) : nullptr;
    const Numbers<T> grad{run.In("Out@GRAD")};
    const Numbers<T> x_grad{run.Out("X@GRAD")};
    ForEach(run, count, [=] __device__(int64_t at) {
      T sum = 0;
      pool.ForEachWindowOver(at, [&](int64_t result, int64_t z, int64_t y, int64_t x) {
        if (!pool.is_max) {
          sum +=
              grad[result] / Divisor<T>(pool.axes[0].At(z), pool.axes[1].At(y), pool.axes[2].At(x));
        } else if (maxima[result] == at) {
          sum += grad[result];
        }
      });
      x_grad.Set(at, sum);
    });
  };
}

template <class T>
Kernel PreparePoolAtMaxima(Prepare& ctx) {
  const Pooling pool(ctx, "Out");
  return [pool, scratch = ctx.Reserve<int64_t>(pool.results)](const Run& run) {
    const int64_t* maxima = FindMaxima<T>(run, pool, "Maxima", scratch);
    const Numbers<T> values{run.In("Values")};
    const Numbers<T> out{run.Out("Out")};
    ForEach(run, pool.results, [=] __device__(int64_t at) {
      out.Set(at, maxima[at] == kNowhere ? 0 : values[maxima[at]]);
    });
  };
}

}  // namespace

OARLOCK_GPU_KERNELS() {
  FloatTypes::Register("prim.pool", OARLOCK_FOR_TYPE(PreparePool));
  FloatTypes::Register("prim.pool_grad", OARLOCK_FOR_TYPE(PreparePoolGradient));
  FloatTypes::Register("prim.pool_at_maxima", OARLOCK_FOR_TYPE(PreparePoolAtMaxima));
}

}  // namespace oarlock::gpu
