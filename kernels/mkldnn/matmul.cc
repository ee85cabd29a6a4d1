#include <utility>

#include "kernels/mkldnn/primitive.h"

namespace oarlock::mkldnn {
namespace {

// A stack of matrices is taken as it lies if they are plain or transposed.
Desc Operand(PrepareContext& ctx, std::string_view slot) {
  const TensorMeta& meta = ctx.Input(slot);
  Layout transposed = Iota(0, meta.rank());
  std::swap(transposed[meta.rank() - 2], transposed.back());
  const Layout layout = !meta.layout.empty() && SameMemoryOrder(meta.shape, meta.layout, transposed)
                            ? transposed
                            : Layout{};
  ctx.RequireLayout(slot, layout);
  return Dense(meta.shape, layout);
}

Kernel PrepareMatmul(PrepareContext& ctx) {
  const Shape& out = ctx.Output("Out").shape;
  const Desc bias =
      ctx.Has("Bias") ? Dense(Concatenated(Shape(out.size() - 1, 1), {out.back()})) : Desc{};
  const dnnl::matmul::primitive_desc description(Engine(), Operand(ctx, "X"), Operand(ctx, "Y"),
                                                 bias, Dense(out), UserScratch());
  if (IsNeedlesslySlow(ctx, description)) return {};
  return [primitive = Primitive(ctx, description)](const KernelContext& run) {
    primitive.Run(run, {{DNNL_ARG_SRC, run.In<float>("X")},
                        {DNNL_ARG_WEIGHTS, run.In<float>("Y")},
                        {DNNL_ARG_BIAS, run.In<float>("Bias")},
                        {DNNL_ARG_DST, run.Out<float>("Out")}});
  };
}

}  // namespace

OARLOCK_REGISTER() { RegisterOneDnn("prim.matmul", PrepareMatmul); }

}  // namespace oarlock::mkldnn
