// Binary arithmetic and reductions. Like the activations, they run only where this place was asked
// for.
#include "kernels/mkldnn/primitive.h"
#include "operators/rules.h"

namespace oarlock::mkldnn {
namespace {

using enum dnnl::algorithm;

Kernel PrepareBinary(PrepareContext& ctx, dnnl::algorithm algorithm) {
  const Shape& out = ctx.Output("Out").shape;
  if (!ctx.place_was_asked_for() || out.empty() || ctx.Input("X").shape != out) return {};
  const Shape& y = ctx.Input("Y").shape;
  const dnnl::binary::primitive_desc description(
      Engine(), algorithm, Dense(out), Dense(Concatenated(Shape(out.size() - y.size(), 1), y)),
      Dense(out), UserScratch());
  if (IsNeedlesslySlow(ctx, description)) return {};
  const Primitive primitive(ctx, description);
  return [primitive](const KernelContext& run) {
    primitive.Run(run, {{DNNL_ARG_SRC_0, run.In<float>("X")},
                        {DNNL_ARG_SRC_1, run.In<float>("Y")},
                        {DNNL_ARG_DST, run.Out<float>("Out")}});
  };
}

// oneDNN adds one term after another in float32, which loses accuracy in long sums.
constexpr int64_t kLongestSum = 256;

Kernel PrepareReduction(PrepareContext& ctx, dnnl::algorithm algorithm) {
  const TensorMeta& x = ctx.Input("X");
  const TensorMeta& out = ctx.Output("Out");
  if (!ctx.place_was_asked_for() || x.shape == out.shape) return {};
  if (algorithm == reduction_sum && x.numel() > kLongestSum * out.numel()) return {};
  const dnnl::reduction::primitive_desc description(Engine(), algorithm, Dense(x.shape),
                                                    Dense(out.shape), 0, 0, UserScratch());
  if (IsNeedlesslySlow(ctx, description)) return {};
  return FromXToOut(ctx, description);
}

Kernel PreparePrelu(PrepareContext& ctx) {
  const Shape& x = ctx.Input("X").shape;
  if (!ctx.place_was_asked_for() || x.empty()) return {};
  const int64_t count = ctx.Input("Alpha").numel();
  const bool is_leading = ctx.String("mode") == "channel" && !ChannelsAreLast(ctx, "data_format");
  const int64_t inner = is_leading ? Numel(x, 2, std::ssize(x)) : 1;
  const Desc data = Dense({Numel(x) / count / inner, count, inner});
  const Primitive primitive(
      ctx, dnnl::prelu_forward::primitive_desc(Engine(), dnnl::prop_kind::forward_inference, data,
                                               Dense({1, count, 1}), data, UserScratch()));
  return [primitive](const KernelContext& run) {
    primitive.Run(run, {{DNNL_ARG_SRC, run.In<float>("X")},
                        {DNNL_ARG_WEIGHTS, run.In<float>("Alpha")},
                        {DNNL_ARG_DST, run.Out<float>("Out")}});
  };
}

void Register(std::string_view type, Kernel (*prepare)(PrepareContext&, dnnl::algorithm),
              dnnl::algorithm algorithm) {
  RegisterOneDnn(type, [=](PrepareContext& ctx) { return prepare(ctx, algorithm); });
}

}  // namespace

OARLOCK_REGISTER() {
  Register("prim.add", PrepareBinary, binary_add);
  Register("prim.sub", PrepareBinary, binary_sub);
  Register("prim.mul", PrepareBinary, binary_mul);
  Register("prim.div", PrepareBinary, binary_div);
  Register("prim.max", PrepareBinary, binary_max);
  Register("prim.min", PrepareBinary, binary_min);
  Register("prim.reduce_sum", PrepareReduction, reduction_sum);
  Register("prim.reduce_max", PrepareReduction, reduction_max);
  Register("prim.reduce_min", PrepareReduction, reduction_min);
  RegisterOneDnn("prelu", PreparePrelu);
}

}  // namespace oarlock::mkldnn
