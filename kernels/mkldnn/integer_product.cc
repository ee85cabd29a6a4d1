// fused.integer_product: a convolution of bytes, or a matrix product as one along its rows.
#include "framework/storage.h"
#include "kernels/cpu/strided.h"
#include "kernels/mkldnn/primitive.h"
#include "kernels/mkldnn/vnni.h"
#include "operators/window.h"

namespace oarlock::mkldnn {

bool HasVnni() {
  using dnnl::cpu_isa;
  return HasInstructions(cpu_isa::avx512_core_vnni) || HasInstructions(cpu_isa::avx2_vnni);
}

namespace {

// Without VNNI, pairs of products are added in 16 bits, which only weights of 7 bits cannot
// overflow. Signed inputs have the weights halved there, which loses a bit.
bool IsExact(const OpContext& ctx) {
  return HasVnni() || (ctx.Int("bits") <= 7 && ctx.Input("X").dtype == DataType::kUInt8);
}

struct Geometry {
  // The stored weights have their outputs along this axis.
  int64_t output_axis = 0;
  Window window{{1}, {1}, {1}, {1}, {0, 0}};
  Shape image;
  Shape filter;
  Layout filter_layout;
  Shape result;
};

Geometry GeometryOf(const OpContext& ctx) {
  const Shape& stored = ctx.Input("Weights").shape;
  Geometry g;
  if (ctx.HasAttr("image")) {
    g.window = Window::Of(ctx);
    g.image = ctx.Input("X").shape;
    g.filter = stored;
    g.result = ctx.Output("Out").shape;
    if (g.window.groups > 1) {
      g.filter[0] /= g.window.groups;
      g.filter.insert(g.filter.begin(), g.window.groups);
    }
    return g;
  }
  g.output_axis = ctx.Bool("transposed") ? 0 : 1;
  g.filter = {stored[g.output_axis], stored[1 - g.output_axis], 1};
  if (g.output_axis == 1) g.filter_layout = {1, 0, 2};
  const int64_t rows = ctx.Output("Out").numel() / g.filter[0];
  g.window.image = {rows};
  g.image = {1, g.filter[1], rows};
  g.result = {1, g.filter[0], rows};
  return g;
}

// The quantities that oneDNN takes at run time.
class Numbers {
 public:
  Numbers(const OpContext& ctx, const char* name, int argument, dnnl::primitive_attr& attrs)
      : argument_(argument),
        scale_(static_cast<float>(ctx.Float(Join({name, "_scale"})))),
        zero_(static_cast<int32_t>(ctx.Int(Join({name, "_zero"})))) {
    attrs.set_scales_mask(argument, 0);
    if (zero_ != 0) attrs.set_zero_points_mask(argument, 0);
  }

  void AddTo(std::unordered_map<int, dnnl::memory>& memories) const {
    using enum dnnl::memory::data_type;
    memories.try_emplace(DNNL_ARG_ATTR_SCALES | argument_, Dense({1}), Engine(),
                         const_cast<float*>(&scale_));
    if (zero_ == 0) return;
    memories.try_emplace(DNNL_ARG_ATTR_ZERO_POINTS | argument_, Desc({1}, s32, Ints{1}), Engine(),
                         const_cast<int32_t*>(&zero_));
  }

 private:
  int argument_;
  float scale_;
  int32_t zero_;
};

Kernel PrepareIntegerProduct(PrepareContext& ctx) {
  const TensorMeta& stored = ctx.Input("Weights");
  const bool is_conv = ctx.HasAttr("image");
  const DataType out_type = ctx.Output("Out").dtype;
  if (stored.dtype != DataType::kInt8 || !IsExact(ctx) || (!is_conv && stored.rank() != 2) ||
      (ctx.Has("Residual") && ctx.Input("Residual").dtype != out_type)) {
    return {};
  }
  const Geometry g = GeometryOf(ctx);
  const int64_t scales = ctx.Input("Scales").numel();
  if (!IsKnown(g.window.pads) ||
      (scales > 1 && NormalizeAxis(ctx.Int("axis"), stored.rank()) != g.output_axis)) {
    return {};
  }

  dnnl::primitive_attr attrs;
  attrs.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attrs.set_scales_mask(DNNL_ARG_WEIGHTS, scales == 1 ? 0 : g.window.groups > 1 ? 3 : 1);
  std::vector<Numbers> numbers{{ctx, "x", DNNL_ARG_SRC, attrs}};
  if (ctx.HasAttr("out_scale")) numbers.emplace_back(ctx, "out", DNNL_ARG_DST, attrs);
  dnnl::post_ops tail;
  if (ctx.Has("Residual")) {
    tail.append_sum(static_cast<float>(ctx.Float("residual_scale")),
                    static_cast<int32_t>(ctx.Int("residual_zero")));
  }
  // Unsigned results without an offset are held to 0 anyway.
  if (ctx.Bool("rectifies") && (out_type != DataType::kUInt8 || ctx.Int("out_zero") != 0))
    tail.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
  attrs.set_post_ops(tail);

  if (!CanEncode(g.window)) return {};
  const int64_t rank = g.window.rank();
  const Layout layout = ChannelsLast(rank + 2);
  if (is_conv) UseLayout(ctx, layout, {"X", "Residual", "Out"});
  ctx.AllowInPlace("Residual", "Out");
  Ints gaps;
  for (const int64_t dilation : g.window.dilations) gaps.push_back(dilation - 1);
  const dnnl::convolution_forward::primitive_desc description(
      Engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct,
      Dense(g.image, layout, ctx.Input("X").dtype), AnyFormat(g.filter, DataType::kInt8),
      ctx.Has("Bias") ? Dense({g.result[1]}) : Desc{}, Dense(g.result, layout, out_type),
      g.window.strides, gaps, Dims(g.window.pads, 0, rank), Dims(g.window.pads, rank, 2 * rank),
      attrs);
  if (IsNeedlesslySlow(ctx, description)) return {};
  const Primitive primitive(ctx, description);
  const PackedFilter filter(ctx, "Weights", Dense(g.filter, g.filter_layout, DataType::kInt8),
                            description.weights_desc());
  return [=](const KernelContext& run) {
    std::byte* out = run.OutputTensor("Out").mutable_raw();
    if (run.Has("Residual") && run.InputTensor("Residual").raw() != out)
      cpu::CopyBytes(out, run.InputTensor("Residual").raw(), run.OutputTensor("Out").bytes());
    std::unordered_map<int, dnnl::memory> memories;
    for (const Numbers& each : numbers) each.AddTo(memories);
    memories.try_emplace(DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, Dense({scales}), Engine(),
                         const_cast<float*>(run.In<float>("Scales")));
    const auto packed = filter.In(run);
    primitive.Run(run,
                  {{DNNL_ARG_SRC, BytesIn(run, "X")},
                   {DNNL_ARG_WEIGHTS, packed->data()},
                   {DNNL_ARG_BIAS, BytesIn(run, "Bias")},
                   {DNNL_ARG_DST, out}},
                  std::move(memories));
  };
}

}  // namespace

OARLOCK_REGISTER() {
  RegisterTuned("fused.integer_product", kMkldnn, {DataType::kInt8, DataType::kUInt8}, "onednn",
                [](PrepareContext& ctx) { return PrepareOrDecline(ctx, PrepareIntegerProduct); });
}

}  // namespace oarlock::mkldnn
