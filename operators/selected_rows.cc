// Ops that take SelectedRows apart and put them together, so that dense ops can work on their
// values.
#include "operators/arrays.h"

namespace oarlock {
namespace {

const TensorMeta& Sparse(const ShapeContext& ctx, std::string_view slot) {
  OARLOCK_CHECK_AS(kType, ctx.Input(slot).sparse(), "input ", slot,
                   " must be SelectedRows, but got ", ctx.Input(slot));
  return ctx.Input(slot);
}

}  // namespace

OARLOCK_REGISTER() {
  Op("merge_selected_rows")
      .Doc("X with each row once and in order.")
      .Input("X", kFloats, kSparse | kNoGrad)
      .Output("Out")
      .DataDependentShape()
      .InferShape([](ShapeContext& ctx) {
        TensorMeta out = Sparse(ctx, "X");
        out.shape = WithSize(out.shape, 0, kUnknown);
        ctx.Set("Out", out);
      })
      .Decompose({"prim.merge_rows"},
                 [](Builder& b) { b.Set("Out", Call("prim.merge_rows", {b.In("X")})); });

  Op("get_tensor_from_selected_rows")
      .Doc("The values of X, without its rows.")
      .Input("X", kAnyType, kSparse | kNoGrad)
      .Output("Out")
      .InferShape(
          [](ShapeContext& ctx) { ctx.Set("Out", {Sparse(ctx, "X").dtype, ctx.Input("X").shape}); })
      .Control([](ControlContext& ctx) { ctx.Set("Out", 0, ctx.Initialized("X").tensor()); });

  Op("selected_rows_like")
      .Doc("SelectedRows with the values X, and the rows of Like.")
      .Input("X", kAnyType, kNoGrad)
      .Input("Like", kAnyType, kSparse | kNoGrad)
      .Output("Out")
      .InferShape([](ShapeContext& ctx) { ctx.Set("Out", Sparse(ctx, "Like")); })
      .Control([](ControlContext& ctx) {
        SelectedRows out = ctx.Initialized("Like").selected_rows();
        const Tensor& values = ctx.Initialized("X").tensor();
        OARLOCK_CHECK(values.shape() == out.value.shape(), "input X must have shape ",
                      out.value.shape(), ", but got ", MetaOf(values));
        out.value = values;
        ctx.Set("Out", 0, std::move(out));
      });
}

}  // namespace oarlock
