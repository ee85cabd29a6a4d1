// Kernels that must read their inputs to learn the size of their output.
#include <algorithm>
#include <cmath>

#include "kernels/cpu/strided.h"
#include "kernels/cpu/types.h"
#include "platform/parallel.h"

namespace oarlock::cpu {
namespace {

constexpr double kTooMany = 0x1p62;

// How many steps from `start` stay short of `end`.
template <class T>
double StepsBetween(T start, T end, T step) {
  if (step > 0 ? end <= start : end >= start) return 0;
  if constexpr (std::is_integral_v<T>) {
    const auto distance = [](uint64_t from, uint64_t to, bool rises) {
      return rises ? to - from : from - to;
    };
    const uint64_t whole = (distance(start, end, step > 0) - 1) / distance(0, step, step > 0);
    return static_cast<double>(whole) + 1;
  } else {
    return std::max<double>(std::ceil((end - start) / step), 1);
  }
}

template <class T>
void Range(const KernelContext& ctx) {
  const T start = *ctx.In<T>("Start");
  const T stop = *ctx.In<T>("End");
  const T step = *ctx.In<T>("Step");
  const double count =
      step != 0 && std::isfinite(step) ? StepsBetween(start, stop, step) : kTooMany;
  OARLOCK_CHECK(count < kTooMany, "the range must have an end, but it goes from ", start, " to ",
                stop, " by ", step);
  Tensor& tensor = ctx.AllocateOutput("Out", {static_cast<int64_t>(count)});
  T* out = tensor.mutable_data<T>();
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
  ParallelFor(tensor.numel(), kGrain, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      out[i] = static_cast<T>(static_cast<Wide>(start) + static_cast<Wide>(i) * step);
  });
}

void TruePositions(const KernelContext& ctx) {
  const TensorMeta& meta = ctx.Input("Condition");
  const std::span mask(ctx.In<bool>("Condition"), meta.numel());
  auto* out = ctx.AllocateOutput("Out", {std::count(mask.begin(), mask.end(), true), meta.rank()})
                  .mutable_data<int64_t>();
  std::array<int64_t, kMaxRank> position{};
  for (const bool holds : mask) {
    if (holds) out = std::copy_n(position.begin(), meta.rank(), out);
    for (int64_t axis = meta.rank() - 1; axis >= 0 && ++position[axis] == meta.shape[axis]; --axis)
      position[axis] = 0;
  }
}

// The op's decomposition turns other dtypes into bools.
Kernel PrepareTruePositions(PrepareContext& ctx) {
  return ctx.Input("Condition").dtype == DataType::kBool ? Kernel(TruePositions) : Kernel();
}

template <class Total, class Weight>
void AddToBins(const Ints& bins, Tensor& out, const Weight& weight) {
  // Double precision keeps a full bin of float32 growing.
  std::vector<std::conditional_t<std::is_integral_v<Total>, Total, double>> totals(out.numel());
  for (size_t i = 0; i < bins.size(); ++i) totals[bins[i]] += weight(i);
  std::copy(totals.begin(), totals.end(), out.mutable_data<Total>());
}

template <class T>
void AddWeights(const KernelContext& ctx, const Ints& bins, Tensor& out) {
  AddToBins<std::conditional_t<std::is_same_v<T, float>, float, double>>(
      bins, out, [weights = ctx.In<T>("Weights")](size_t i) { return weights[i]; });
}

void Bincount(const KernelContext& ctx) {
  const Ints bins = ctx.InputTensor("X").ToInts();
  int64_t size = ctx.Int("minlength");
  for (const int64_t bin : bins) {
    OARLOCK_CHECK_AS(kIndex, bin >= 0, "input X must not be negative, but holds ", bin);
    size = std::max(size, AddSizes(bin, 1));
  }
  Tensor& out = ctx.AllocateOutput("Out", {size});
  if (!ctx.Has("Weights")) return AddToBins<int64_t>(bins, out, [](size_t) { return 1; });
  RealTypes::Visit(ctx.Input("Weights").dtype, OARLOCK_FOR_TYPE(AddWeights))(ctx, bins, out);
}

}  // namespace

OARLOCK_REGISTER() {
  Types<float, double, int32_t, int64_t>::Register("range", "loop", OARLOCK_FOR_TYPE(Range));
  RegisterKernel("where_index", kCpu, kAnyType, "loop", PrepareTruePositions);
  RegisterKernel("bincount", kCpu, kIntegers, "loop", Bincount);
}

}  // namespace oarlock::cpu
