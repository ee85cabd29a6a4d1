#include "kernels/cpu/planar_convolution.h"

#include "framework/storage.h"
#include "operators/window.h"
#include "platform/flags.h"

namespace oarlock::cpu {
namespace {

void RegisterMethod(std::string_view type, std::string_view name, Optimization optimization,
                    Kernel (*prepare)(PrepareContext&, const PlanarConvolution&)) {
  RegisterTuned(type, kCpu, {DataType::kFloat32}, name, [=](PrepareContext& ctx) {
    const auto conv = flags::Optimizes(optimization) ? PlanarConvolution::Of(ctx) : std::nullopt;
    return conv ? prepare(ctx, *conv) : Kernel{};
  });
}

}  // namespace

std::optional<PlanarConvolution> PlanarConvolution::Of(PrepareContext& ctx) {
  const Window window = Window::Of(ctx);
  if (window.rank() != 2 || window.groups != 1 || window.dilations != Ints{1, 1} ||
      !IsKnown(window.pads)) {
    return std::nullopt;
  }
  const Wanted wanted = ctx.Has("Y")                    ? Wanted::kFilter
                        : ctx.def().type == "prim.conv" ? Wanted::kResult
                                                        : Wanted::kImage;
  const Shape& filter = (ctx.Has("Filter") ? ctx.Input("Filter") : ctx.Output("Out")).shape;
  if (Numel(filter) == 0 || ctx.Input("X").numel() == 0 || ctx.Output("Out").numel() == 0)
    return std::nullopt;
  ctx.RequireLayout("X", ChannelsLast(4));
  if (wanted == Wanted::kFilter) {
    ctx.RequireLayout("Y", ChannelsLast(4));
  } else {
    ctx.SetOutputLayout("Out", ChannelsLast(4));
  }
  const Shape result = window.Positions();
  const auto axis = [&](int64_t i) {
    return Axis{window.image[i], result[i], window.kernel[i], window.strides[i], window.pads[i]};
  };
  return PlanarConvolution{wanted, ctx.Input("X").shape[0], filter[1], filter[0], axis(0), axis(1)};
}

std::shared_ptr<const float> DerivedFilter(const KernelContext& run, std::string_view format,
                                           int64_t floats,
                                           FunctionRef<void(const float*, float*)> fill) {
  const Tensor& filter = run.InputTensor("Filter");
  const auto derived = filter.storage()->Derived(
      Join({format, filter.shape(), filter.offset()}), floats * sizeof(float),
      [&](void* to) { fill(filter.data<float>(), static_cast<float*>(to)); });
  return {derived, reinterpret_cast<const float*>(derived->data())};
}

OARLOCK_REGISTER() {
  for (const char* type : {"prim.conv", "prim.conv_transpose", "prim.conv_filter"}) {
    RegisterMethod(type, "winograd", Optimization::kWinograd, PrepareWinograd);
    RegisterMethod(type, "patches", Optimization::kPatchConvolution, PreparePatches);
  }
}

}  // namespace oarlock::cpu
