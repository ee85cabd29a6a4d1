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
  return Dense(meta.shape, layout, meta.dtype);
}

Kernel PrepareMatmul(PrepareContext& ctx) {
  const Shape& out = ctx.Output("Out").shape;
  const DataType dtype = ctx.Input("X").dtype;
  const Desc bias = ctx.Has("Bias")
                        ? Dense(Concatenated(Shape(out.size() - 1, 1), {out.back()}), {}, dtype)
                        : Desc{};
  const dnnl::matmul::primitive_desc description(Engine(), Operand(ctx, "X"), Operand(ctx, "Y"),
                                                 bias, Dense(out, {}, dtype), UserScratch());
  if (IsNeedlesslySlow(ctx, description)) return {};
  return [primitive = Primitive(ctx, description)](const KernelContext& run) {
    primitive.Run(run, {{DNNL_ARG_SRC, BytesIn(run, "X")},
                        {DNNL_ARG_WEIGHTS, BytesIn(run, "Y")},
                        {DNNL_ARG_BIAS, BytesIn(run, "Bias")},
                        {DNNL_ARG_DST, run.OutputTensor("Out").mutable_raw()}});
  };
}

}  // namespace

OARLOCK_REGISTER() { RegisterWithBrainFloats("prim.matmul", PrepareMatmul); }

}  // namespace oarlock::mkldnn
