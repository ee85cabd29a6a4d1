// Activations and softmax, with their gradients. They run only where this place was asked for: the
// guard against NaN costs a pass of its own, in which the CPU's kernels do the whole job.
#include "kernels/cpu/unary.h"
#include "kernels/mkldnn/primitive.h"

namespace oarlock::mkldnn {
namespace {

using cpu::UnarySlots;
using enum dnnl::algorithm;

constexpr auto kTraining = dnnl::prop_kind::forward_training;

struct Function {
  dnnl::algorithm algorithm;
  double alpha = 0;
  double beta = 0;
};

Kernel Running(PrepareContext& ctx, const dnnl::primitive_desc_base& description) {
  return [slots = UnarySlots(ctx.def()),
          primitive = Primitive(ctx, description)](const KernelContext& run) {
    const bool reads_x = slots.input == "X";
    primitive.Run(run, {{reads_x ? DNNL_ARG_SRC : DNNL_ARG_DST, run.In<float>(slots.input)},
                        {DNNL_ARG_DIFF_DST, run.In<float>(slots.grad)},
                        {slots.is_gradient() ? DNNL_ARG_DIFF_SRC : DNNL_ARG_DST,
                         run.Out<float>(slots.output)}});
  };
}

// The elements are seen as one vector, in whatever layout they come.
Kernel PrepareActivation(PrepareContext& ctx, const Function& function) {
  if (!ctx.place_was_asked_for() || function.algorithm == undef) return {};
  const UnarySlots slots(ctx.def());
  slots.Require(ctx, ctx.Input(slots.input).layout);
  const Desc data = Dense({ctx.Input(slots.input).numel()});
  const auto alpha = static_cast<float>(function.alpha);
  const auto beta = static_cast<float>(function.beta);
  const dnnl::eltwise_forward::primitive_desc forward(Engine(), kTraining, function.algorithm, data,
                                                      data, alpha, beta, UserScratch());
  if (!slots.is_gradient()) return Running(ctx, forward);
  return Running(
      ctx, dnnl::eltwise_backward::primitive_desc(Engine(), function.algorithm, data, data, data,
                                                  alpha, beta, forward, UserScratch()));
}

Kernel PrepareSoftmax(PrepareContext& ctx) {
  if (!ctx.place_was_asked_for()) return {};
  const UnarySlots slots(ctx.def());
  const AxisSplit split(ctx.Input(slots.input).shape, ctx.Int("axis"));
  const Desc data = Dense(split.inner == 1 ? Shape{split.outer, split.size}
                                           : Shape{split.outer, split.size, split.inner});
  const dnnl::algorithm algorithm =
      slots.forward_type == "softmax" ? softmax_accurate : softmax_log;
  const dnnl::softmax_forward::primitive_desc forward(Engine(), kTraining, algorithm, data, data, 1,
                                                      UserScratch());
  if (!slots.is_gradient()) return Running(ctx, forward);
  return Running(ctx, dnnl::softmax_backward::primitive_desc(Engine(), algorithm, data, data, data,
                                                             1, forward, UserScratch()));
}

void Register(std::string_view type, const std::function<Function(const OpContext&)>& function_of) {
  for (const char* suffix : {"", "_grad"}) {
    RegisterOneDnn(Join({type, suffix}),
                   [=](PrepareContext& ctx) { return PrepareActivation(ctx, function_of(ctx)); });
  }
}

void Register(std::string_view type, dnnl::algorithm algorithm) {
  Register(type, [=](const OpContext& /*ctx*/) { return Function{algorithm}; });
}

}  // namespace

OARLOCK_REGISTER() {
  Register("relu", eltwise_relu_use_dst_for_bwd);
  Register("sigmoid", eltwise_logistic_use_dst_for_bwd);
  Register("tanh", eltwise_tanh_use_dst_for_bwd);
  Register("exp", eltwise_exp_use_dst_for_bwd);
  Register("sqrt", eltwise_sqrt_use_dst_for_bwd);
  Register("abs", eltwise_abs);
  Register("leaky_relu",
           [](const OpContext& ctx) { return Function{eltwise_relu, ctx.Float("alpha")}; });
  Register("elu", [](const OpContext& ctx) { return Function{eltwise_elu, ctx.Float("alpha")}; });
  Register("swish",
           [](const OpContext& ctx) { return Function{eltwise_swish, ctx.Float("beta")}; });
  Register("relu6", [](const OpContext& ctx) {
    return Function{eltwise_clip_v2_use_dst_for_bwd, 0, ctx.Float("threshold")};
  });
  Register("gelu", [](const OpContext& ctx) {
    return Function{ctx.Bool("approximate") ? eltwise_gelu_tanh : eltwise_gelu_erf};
  });
  Register("hard_swish", [](const OpContext& ctx) {
    const double scale = ctx.Float("scale");
    return Function{scale > 0 && scale == ctx.Float("threshold") ? eltwise_hardswish : undef,
                    1 / scale, ctx.Float("offset") / scale};
  });
  for (const char* type : {"softmax", "softmax_grad", "log_softmax", "log_softmax_grad"})
    RegisterOneDnn(type, PrepareSoftmax);
}

}  // namespace oarlock::mkldnn
