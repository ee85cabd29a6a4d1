#include "operators/update.h"

namespace oarlock {
namespace {

// ftrl shortens its accumulators' names.
std::string OutputOf(std::string_view input) {
  return Join({input.substr(0, input.rfind("ulator")), "Out"});
}

bool HasNoRows(const TensorMeta& grad) { return grad.sparse() && grad.shape[0] == 0; }

}  // namespace

ShapeRule CarriedStates(Strings states, Strings scalars) {
  return [states = std::move(states), scalars = std::move(scalars)](ShapeContext& ctx) {
    for (const std::string& slot : states) ctx.ExpectShape(slot, ctx.Input("Param").dense_shape());
    for (const std::string& slot : scalars) ctx.ExpectNumel(slot, 1);
    for (const SlotDef& slot : ctx.def().inputs) {
      if (ctx.Has(slot.name) && ctx.def().FindOutput(OutputOf(slot.name)) >= 0)
        ctx.Set(OutputOf(slot.name), ctx.Input(slot.name));
    }
  };
}

ShapeRule Update(Strings states, Strings scalars, bool same_types) {
  return [carry = CarriedStates(std::move(states), std::move(scalars)),
          same_types](ShapeContext& ctx) {
    const TensorMeta& grad = ctx.Input("Grad");
    // Without rows, a sparse gradient need not have a shape.
    if (!HasNoRows(grad)) ctx.ExpectShape("Grad", ctx.Input("Param").dense_shape());
    OARLOCK_CHECK_AS(kType, grad.sparse() || !ctx.Input("Param").sparse(),
                     "a Param of SelectedRows needs such a Grad, but got ", grad);
    ctx.ExpectSameType("Grad", "Param");
    carry(ctx);
    for (const SlotDef& slot : ctx.def().inputs) {
      if (same_types) ctx.ExpectSameType(slot.name, "Param");
    }
  };
}

OpDeclaration Updater(std::string_view type, std::string_view doc, const Strings& states,
                      unsigned param_flags, unsigned grad_flags) {
  OpDeclaration op =
      Op(type).Doc(doc).Input("Param", kFloats, param_flags).Input("Grad", kFloats, grad_flags);
  op.Output("ParamOut").NotDifferentiable();
  for (const std::string& state : states) op.Input(state, kFloats).Output(OutputOf(state));
  return op;
}

Value Weights(const Builder& b) {
  if (!b.Has("MasterParam") || !b.Bool("multi_precision")) return b.In("Param");
  return Cast(b.In("MasterParam"), Widened(b.Input("MasterParam").dtype));
}

Value Like(const Builder& b, std::string_view slot) { return Cast(b.In(slot), Weights(b).dtype()); }

Value DenseGrad(const Builder& b) {
  const Value grad = Like(b, "Grad");
  return HasNoRows(grad.meta()) ? Full(b, Weights(b).shape(), grad.dtype(), 0) : ToDense(grad);
}

Value Rate(const Builder& b) { return Reshape(Like(b, "LearningRate"), {}); }

Value Blend(Value old, Value fresh, double kept) { return old * kept + fresh * (1 - kept); }

Value InRowsOfGrad(const Builder& b, Value next, Value old) {
  if (!b.Input("Grad").sparse()) return next;
  return HasNoRows(b.Input("Grad")) ? old : Where(Call("prim.row_mask", {b.In("Grad")}), next, old);
}

void Store(Builder& b, std::string_view slot, Value value) {
  b.Set(OutputOf(slot), Cast(value, b.Input(slot).dtype));
}

void StoreWeights(Builder& b, Value weights) {
  Store(b, "Param", weights);
  if (b.Has("MasterParam")) Store(b, "MasterParam", weights);
}

}  // namespace oarlock
