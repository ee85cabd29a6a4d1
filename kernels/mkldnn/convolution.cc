// The three convolutions. Images have their channels last, and filters are packed as oneDNN likes.
#include "framework/storage.h"
#include "kernels/mkldnn/primitive.h"
#include "operators/window.h"

namespace oarlock::mkldnn {
namespace {

constexpr auto kDirect = dnnl::algorithm::convolution_direct;

struct Convolution {
  Convolution(PrepareContext& ctx, const Shape& image_shape, Shape filter_shape,
              const Shape& result_shape)
      : dtype(ctx.Input("X").dtype), filter(std::move(filter_shape)) {
    const Window window = Window::Of(ctx);
    const Layout layout = ChannelsLast(window.rank() + 2);
    UseLayout(ctx, layout, {"X", "Y"});
    if (ctx.Has("Filter")) ctx.SetOutputLayout("Out", layout);
    image = Dense(image_shape, layout, dtype);
    result = Dense(result_shape, layout, dtype);
    if (window.groups > 1) {
      filter[0] /= window.groups;
      filter.insert(filter.begin(), window.groups);
    }
    strides = window.strides;
    for (const int64_t dilation : window.dilations) gaps.push_back(dilation - 1);
    before = Dims(window.pads, 0, window.rank());
    after = Dims(window.pads, window.rank(), 2 * window.rank());
    is_supported = IsKnown(window.pads) && CanEncode(window);
  }

  dnnl::convolution_forward::primitive_desc Forward(const Desc& bias = {}) const {
    return {Engine(),
            dnnl::prop_kind::forward_training,
            kDirect,
            image,
            AnyFormat(filter, dtype),
            bias,
            result,
            strides,
            gaps,
            before,
            after,
            UserScratch()};
  }

  DataType dtype;
  Desc image;
  Desc result;
  Shape filter;
  Ints strides;
  Ints gaps;
  Ints before;
  Ints after;
  bool is_supported;  // Negative pads are not.
};

Kernel PrepareConv(PrepareContext& ctx) {
  const Shape& result = ctx.Output("Out").shape;
  const Convolution conv(ctx, ctx.Input("X").shape, ctx.Input("Filter").shape, result);
  if (!conv.is_supported) return {};
  const auto description =
      conv.Forward(ctx.Has("Bias") ? Dense({result[1]}, {}, conv.dtype) : Desc{});
  if (IsNeedlesslySlow(ctx, description)) return {};
  const Primitive primitive(ctx, description);
  const PackedFilter filter(ctx, "Filter", Dense(conv.filter, {}, conv.dtype),
                            description.weights_desc());
  return [primitive, filter](const KernelContext& run) {
    const auto packed = filter.In(run);
    primitive.Run(run, {{DNNL_ARG_SRC, BytesIn(run, "X")},
                        {DNNL_ARG_WEIGHTS, packed->data()},
                        {DNNL_ARG_BIAS, BytesIn(run, "Bias")},
                        {DNNL_ARG_DST, run.OutputTensor("Out").mutable_raw()}});
  };
}

Kernel PrepareConvTranspose(PrepareContext& ctx) {
  const Convolution conv(ctx, ctx.Output("Out").shape, ctx.Input("Filter").shape,
                         ctx.Input("X").shape);
  if (!conv.is_supported) return {};
  const dnnl::convolution_backward_data::primitive_desc description(
      Engine(), kDirect, conv.image, AnyFormat(conv.filter, conv.dtype), conv.result, conv.strides,
      conv.gaps, conv.before, conv.after, conv.Forward(), UserScratch());
  if (IsNeedlesslySlow(ctx, description)) return {};
  const Primitive primitive(ctx, description);
  const PackedFilter filter(ctx, "Filter", Dense(conv.filter, {}, conv.dtype),
                            description.weights_desc());
  return [primitive, filter](const KernelContext& run) {
    const auto packed = filter.In(run);
    primitive.Run(run, {{DNNL_ARG_DIFF_DST, BytesIn(run, "X")},
                        {DNNL_ARG_WEIGHTS, packed->data()},
                        {DNNL_ARG_DIFF_SRC, run.OutputTensor("Out").mutable_raw()}});
  };
}

Kernel PrepareConvFilter(PrepareContext& ctx) {
  const Convolution conv(ctx, ctx.Input("X").shape, ctx.Output("Out").shape, ctx.Input("Y").shape);
  if (!conv.is_supported) return {};
  const dnnl::convolution_backward_weights::primitive_desc description(
      Engine(), kDirect, conv.image, AnyFormat(conv.filter, conv.dtype), conv.result, conv.strides,
      conv.gaps, conv.before, conv.after, conv.Forward(), UserScratch());
  if (IsNeedlesslySlow(ctx, description)) return {};
  const Primitive primitive(ctx, description);
  const ScratchBuffer packed(ctx, description.diff_weights_desc().get_size());
  const Reorder unpack(ctx, description.diff_weights_desc(), Dense(conv.filter, {}, conv.dtype));
  return [primitive, packed, unpack](const KernelContext& run) {
    primitive.Run(run, {{DNNL_ARG_SRC, BytesIn(run, "X")},
                        {DNNL_ARG_DIFF_DST, BytesIn(run, "Y")},
                        {DNNL_ARG_DIFF_WEIGHTS, packed.In(run)}});
    unpack.Run(run, packed.In(run), run.OutputTensor("Out").mutable_raw());
  };
}

}  // namespace

OARLOCK_REGISTER() {
  RegisterWithBrainFloats("prim.conv", PrepareConv);
  RegisterWithBrainFloats("prim.conv_transpose", PrepareConvTranspose);
  RegisterWithBrainFloats("prim.conv_filter", PrepareConvFilter);
}

}  // namespace oarlock::mkldnn
