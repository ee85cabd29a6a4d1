// The three normalizations and their gradients, which take the same arguments in oneDNN.
#include "kernels/mkldnn/primitive.h"

namespace oarlock::mkldnn {
namespace {

constexpr auto kTraining = dnnl::prop_kind::forward_training;
constexpr auto kBackward = dnnl::prop_kind::backward;

struct Normalization {
  Normalization(PrepareContext& ctx, const Layout& layout)
      : data(Dense(ctx.Input("X").shape, layout)),
        epsilon(static_cast<float>(ctx.Float("epsilon"))) {
    UseLayout(ctx, layout, {"X", "Y", "Y@GRAD", "X@GRAD"});
    if (ctx.Has("GivenMean")) flags |= dnnl::normalization_flags::use_global_stats;
  }

  Desc data;
  float epsilon;
  dnnl::normalization_flags flags =
      dnnl::normalization_flags::use_scale | dnnl::normalization_flags::use_shift;
};

bool IsGradient(const PrepareContext& ctx) { return ctx.def().forward != nullptr; }

Kernel Forward(PrepareContext& ctx, const dnnl::primitive_desc_base& description) {
  const Primitive primitive(ctx, description);
  const Shape statistics = description.query_md(dnnl::query::exec_arg_md, DNNL_ARG_MEAN).get_dims();
  const Result mean(ctx, "Mean", statistics);
  const Result variance(ctx, "Variance", statistics);
  return [=, given = ctx.Has("GivenMean")](const KernelContext& run) {
    primitive.Run(run,
                  {{DNNL_ARG_SRC, run.In<float>("X")},
                   {DNNL_ARG_SCALE, run.In<float>("Scale")},
                   {DNNL_ARG_SHIFT, run.In<float>("Bias")},
                   {DNNL_ARG_MEAN, given ? run.In<float>("GivenMean") : mean.In(run)},
                   {DNNL_ARG_VARIANCE, given ? run.In<float>("GivenVariance") : variance.In(run)},
                   {DNNL_ARG_DST, run.Out<float>("Y")}});
  };
}

Kernel Backward(PrepareContext& ctx, const dnnl::primitive_desc_base& description) {
  const bool given = ctx.Has("GivenMean");
  if (!given && !(ctx.Has("Mean") && ctx.Has("Variance"))) return {};
  const Primitive primitive(ctx, description);
  const Result x_grad(ctx, "X@GRAD", ctx.Input("X").shape);
  const Result scale_grad(ctx, "Scale@GRAD", ctx.Input("Scale").shape);
  const Result bias_grad(ctx, "Bias@GRAD", ctx.Input("Bias").shape);
  return [=](const KernelContext& run) {
    primitive.Run(run, {{DNNL_ARG_SRC, run.In<float>("X")},
                        {DNNL_ARG_SCALE, run.In<float>("Scale")},
                        {DNNL_ARG_MEAN, run.In<float>(given ? "GivenMean" : "Mean")},
                        {DNNL_ARG_VARIANCE, run.In<float>(given ? "GivenVariance" : "Variance")},
                        {DNNL_ARG_DIFF_DST, run.In<float>("Y@GRAD")},
                        {DNNL_ARG_DIFF_SRC, x_grad.In(run)},
                        {DNNL_ARG_DIFF_SCALE, scale_grad.In(run)},
                        {DNNL_ARG_DIFF_SHIFT, bias_grad.In(run)}});
  };
}

Kernel PrepareBatchNorm(PrepareContext& ctx) {
  if (ctx.Input("X").rank() > 5) return {};
  const Normalization norm(ctx, ImageLayout(ctx));
  const dnnl::batch_normalization_forward::primitive_desc forward(
      Engine(), kTraining, norm.data, norm.data, norm.epsilon, norm.flags, UserScratch());
  if (!IsGradient(ctx)) return Forward(ctx, forward);
  return Backward(ctx, dnnl::batch_normalization_backward::primitive_desc(
                           Engine(), kBackward, norm.data, norm.data, norm.data, norm.epsilon,
                           norm.flags, forward, UserScratch()));
}

Kernel PrepareLayerNorm(PrepareContext& ctx) {
  const Normalization norm(ctx, {});
  const Desc statistics = Dense({ctx.Input("X").shape[0]});
  const dnnl::layer_normalization_forward::primitive_desc forward(
      Engine(), kTraining, norm.data, norm.data, statistics, norm.epsilon, norm.flags,
      UserScratch());
  if (!IsGradient(ctx)) return Forward(ctx, forward);
  return Backward(ctx, dnnl::layer_normalization_backward::primitive_desc(
                           Engine(), kBackward, norm.data, norm.data, norm.data, statistics,
                           norm.epsilon, norm.flags, forward, UserScratch()));
}

Kernel PrepareGroupNorm(PrepareContext& ctx) {
  // oneDNN's vector kernel writes past the end of a matrix.
  if (ctx.Input("X").rank() < 3) return {};
  // oneDNN has only a reference loop for the gradient.
  if (ctx.Input("X").rank() > 5 || (IsGradient(ctx) && !ctx.place_was_asked_for())) return {};
  const Normalization norm(ctx, ImageLayout(ctx));
  const int64_t groups = ctx.Int("groups");
  const dnnl::group_normalization_forward::primitive_desc forward(
      Engine(), kTraining, norm.data, norm.data, groups, norm.epsilon, norm.flags, UserScratch());
  if (!IsGradient(ctx)) return Forward(ctx, forward);
  return Backward(ctx, dnnl::group_normalization_backward::primitive_desc(
                           Engine(), kBackward, norm.data, norm.data, norm.data, groups,
                           norm.epsilon, norm.flags, forward, UserScratch()));
}

}  // namespace

OARLOCK_REGISTER() {
  for (const char* suffix : {"", "_grad"}) {
    RegisterOneDnn(Join({"prim.batch_norm", suffix}), PrepareBatchNorm);
    RegisterOneDnn(Join({"prim.layer_norm", suffix}), PrepareLayerNorm);
    RegisterOneDnn(Join({"prim.group_norm", suffix}), PrepareGroupNorm);
  }
}

}  // namespace oarlock::mkldnn
