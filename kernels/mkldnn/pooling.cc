#include <optional>

#include "kernels/mkldnn/primitive.h"
#include "operators/window.h"

namespace oarlock::mkldnn {
namespace {

struct Pooling {
  // Nothing where oneDNN's windows would differ from the op's.
  static std::optional<Pooling> Of(const PrepareContext& ctx) {
    const Window window = Window::Of(ctx);
    const Shape& output = ctx.IntList("output");
    const std::string& mode = ctx.String("mode");
    if (ctx.Bool("adaptive") || !CanEncode(window)) return std::nullopt;
    Ints after;
    for (int64_t axis = 0; axis < window.rank(); ++axis) {
      const int64_t overhang = (output[axis] - 1) * window.strides[axis] + window.kernel[axis] -
                               window.pad_before(axis) - window.image[axis];
      const bool has_empty_window =
          std::max(overhang, window.pad_before(axis)) >= window.kernel[axis];
      if (has_empty_window || (mode == "mean_with_pads" && overhang > window.pad_after(axis)))
        return std::nullopt;
      after.push_back(std::max<int64_t>(overhang, 0));
    }
    using enum dnnl::algorithm;
    const Shape& x = ctx.Input("X").shape;
    return Pooling{mode == "max"    ? pooling_max
                   : mode == "mean" ? pooling_avg_exclude_padding
                                    : pooling_avg_include_padding,
                   Dense(x, ImageLayout(ctx)),
                   Dense(Concatenated(Dims(x, 0, 2), output), ImageLayout(ctx)),
                   window.strides,
                   window.kernel,
                   Ints(window.rank(), 0),
                   Dims(window.pads, 0, window.rank()),
                   after};
  }

  dnnl::pooling_forward::primitive_desc Forward(dnnl::prop_kind kind) const {
    return {Engine(), kind, algorithm, image, result,       strides,
            kernel,   gaps, before,    after, UserScratch()};
  }

  dnnl::algorithm algorithm;
  Desc image;
  Desc result;
  Ints strides;
  Ints kernel;
  Ints gaps;
  Ints before;
  Ints after;
};

Kernel PrepareForward(PrepareContext& ctx, const Pooling& pool) {
  return [primitive = Primitive(ctx, pool.Forward(dnnl::prop_kind::forward_inference))](
             const KernelContext& run) {
    primitive.Run(run, {{DNNL_ARG_SRC, run.In<float>("X")}, {DNNL_ARG_DST, run.Out<float>("Out")}});
  };
}

// The op keeps no record of where each maximum was, so the gradient finds them again.
Kernel PrepareBackward(PrepareContext& ctx, const Pooling& pool) {
  const auto forward = pool.Forward(dnnl::prop_kind::forward_training);
  const Primitive backward(
      ctx, dnnl::pooling_backward::primitive_desc(Engine(), pool.algorithm, pool.image, pool.result,
                                                  pool.strides, pool.kernel, pool.gaps, pool.before,
                                                  pool.after, forward, UserScratch()));
  const Primitive find_maxima(ctx, forward);
  const ScratchBuffer maxima(ctx, pool.result.get_size());
  const ScratchBuffer positions(ctx, forward.workspace_desc().get_size());
  return [=, is_max = pool.algorithm == dnnl::algorithm::pooling_max](const KernelContext& run) {
    if (is_max) {
      find_maxima.Run(run, {{DNNL_ARG_SRC, run.In<float>("X")},
                            {DNNL_ARG_DST, maxima.In(run)},
                            {DNNL_ARG_WORKSPACE, positions.In(run)}});
    }
    backward.Run(run, {{DNNL_ARG_DIFF_DST, run.In<float>("Out@GRAD")},
                       {DNNL_ARG_WORKSPACE, positions.In(run)},
                       {DNNL_ARG_DIFF_SRC, run.Out<float>("X@GRAD")}});
  };
}

Kernel PreparePool(PrepareContext& ctx) {
  // The guard against NaN costs a pass of its own, in which the CPU's kernel does the whole job.
  const std::optional<Pooling> pool = ctx.place_was_asked_for() ? Pooling::Of(ctx) : std::nullopt;
  if (!pool) return {};

  UseLayout(ctx, ImageLayout(ctx), {"X", "Out", "Out@GRAD", "X@GRAD"});
  return ctx.Has("Out@GRAD") ? PrepareBackward(ctx, *pool) : PrepareForward(ctx, *pool);
}

}  // namespace

OARLOCK_REGISTER() {
  RegisterOneDnn("prim.pool", PreparePool);
  RegisterOneDnn("prim.pool_grad", PreparePool);
}

}  // namespace oarlock::mkldnn
