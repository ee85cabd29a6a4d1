// Paddle's optimizer ops sort out master weights, scalars and sparse gradients. The primitives
// below them are single passes over memory that update in place.
#include "operators/declare.h"

namespace oarlock {
namespace {

// Each of `states` is like Param, and comes back as `<name>Out`. Each of `scalars` has one element.
ShapeRule Update(Strings states, Strings scalars, bool same_types) {
  return [states = std::move(states), scalars = std::move(scalars), same_types](ShapeContext& ctx) {
    const Shape shape = ctx.Input("Param").dense_shape();
    const TensorMeta& grad = ctx.Input("Grad");
    // Without rows, a sparse gradient need not have a shape.
    if (!grad.sparse() || grad.shape[0] != 0) ctx.ExpectShape("Grad", shape);
    OARLOCK_CHECK_AS(kType, grad.sparse() || !ctx.Input("Param").sparse(),
                     "a Param of SelectedRows needs such a Grad, but got ", grad);
    ctx.ExpectSameType("Grad", "Param");
    for (const std::string& slot : states) ctx.ExpectShape(slot, shape);
    for (const std::string& slot : scalars) ctx.ExpectNumel(slot, 1);
    for (const SlotDef& slot : ctx.def().inputs) {
      if (same_types) ctx.ExpectSameType(slot.name, "Param");
      if (ctx.Has(slot.name) && ctx.def().FindOutput(slot.name + "Out") >= 0) {
        ctx.Set(slot.name + "Out", ctx.Input(slot.name));
      }
    }
  };
}

OpDeclaration Updater(std::string_view type, std::string_view doc, const Strings& states,
                      unsigned param_flags, unsigned grad_flags) {
  OpDeclaration op =
      Op(type).Doc(doc).Input("Param", kFloats, param_flags).Input("Grad", kFloats, grad_flags);
  op.Output("ParamOut").NotDifferentiable();
  for (const std::string& state : states) op.Input(state, kFloats).Output(state + "Out");
  return op.Input("LearningRate", kFloats);
}

OpDeclaration Primitive(std::string_view type, std::string_view doc, const Strings& states,
                        Strings scalars, unsigned flags = 0) {
  OpDeclaration op = Updater(type, doc, states, flags, flags).InPlace("Param", "ParamOut");
  for (const std::string& state : states) op.InPlace(state, state + "Out");
  for (const std::string& scalar : scalars) op.Input(scalar, kFloats);
  scalars.emplace_back("LearningRate");
  return op.InferShape(Update(states, scalars, true));
}

OpDeclaration Optimizer(std::string_view type, std::string_view doc, Strings states,
                        Strings scalars, unsigned param_flags = 0) {
  OpDeclaration op = Updater(type, doc, states, param_flags, kSparse);
  states.emplace_back("MasterParam");
  scalars.emplace_back("LearningRate");
  return op.Input("MasterParam", kFloats, kOptional)
      .Output("MasterParamOut", kOptional)
      .Attr("multi_precision", false)
      .InferShape(Update(states, scalars, false));
}

// The weights to update: the float32 master copy, if there is one.
Value Weights(const Builder& b) {
  return b.Has("MasterParam") && b.Bool("multi_precision") ? b.In("MasterParam") : b.In("Param");
}

Value Like(const Builder& b, std::string_view slot) { return Cast(b.In(slot), Weights(b).dtype()); }

Value DenseGrad(const Builder& b) {
  const Value grad = Like(b, "Grad");
  const bool no_rows = grad.meta().sparse() && grad.shape()[0] == 0;
  return no_rows ? Full(b, Weights(b).shape(), grad.dtype(), 0) : ToDense(grad);
}

void Store(Builder& b, std::string_view slot, Value value) {
  b.Set(Join({slot, "Out"}), Cast(value, b.Input(slot).dtype));
}

void StoreWeights(Builder& b, Value weights) {
  Store(b, "Param", weights);
  if (b.Has("MasterParam")) Store(b, "MasterParam", weights);
}

void DecomposeMomentum(Builder& b) {
  const bool decays = b.Choice("regularization_method", {"", "l2_decay"}) == "l2_decay";
  const Values results = CallAll(
      "prim.momentum", {Weights(b), DenseGrad(b), Like(b, "Velocity"), Like(b, "LearningRate")},
      {{"mu", b.Float("mu")},
       {"nesterov", b.Bool("use_nesterov")},
       {"rescale", b.Float("rescale_grad")},
       {"decay", decays ? b.Float("regularization_coeff") : 0.0}});
  StoreWeights(b, results[0]);
  Store(b, "Velocity", results[1]);
}

void DecomposeAdam(Builder& b) {
  const Value weights = Weights(b);
  const Value beta1 = ScalarFrom(b, "Beta1Tensor", "beta1", weights);
  const Value beta2 = ScalarFrom(b, "Beta2Tensor", "beta2", weights);
  const Values old{weights, Like(b, "Moment1"), Like(b, "Moment2"), Like(b, "Beta1Pow"),
                   Like(b, "Beta2Pow")};
  Values next = CallAll(
      "prim.adam", {weights, DenseGrad(b), old[1], old[2], Like(b, "LearningRate"), beta1, beta2,
                    ScalarFrom(b, "EpsilonTensor", "epsilon", weights), old[3], old[4]});
  if (b.Bool("lazy_mode") && b.Input("Grad").sparse()) {
    const Value touched = b.Input("Grad").shape[0] == 0 ? Full(b, {}, DataType::kBool, 0)
                                                        : Call("prim.row_mask", {b.In("Grad")});
    for (size_t i = 0; i < next.size(); ++i) next[i] = Where(touched, next[i], old[i]);
  }
  const bool advances = !b.Bool("use_global_beta_pow");
  next.push_back(advances ? old[3] * beta1 : old[3]);
  next.push_back(advances ? old[4] * beta2 : old[4]);
  if (b.Has("SkipUpdate")) {
    for (size_t i = 0; i < next.size(); ++i)
      next[i] = Where(Reshape(b.In("SkipUpdate"), {}), old[i], next[i]);
  }
  StoreWeights(b, next[0]);
  Store(b, "Moment1", next[1]);
  Store(b, "Moment2", next[2]);
  Store(b, "Beta1Pow", next[3]);
  Store(b, "Beta2Pow", next[4]);
}

}  // namespace

OARLOCK_REGISTER() {
  Primitive("prim.sgd", "Param - LearningRate * Grad.", {}, {}, kSparse);
  Primitive("prim.momentum", "A momentum step on rescale * Grad + decay * Param.", {"Velocity"}, {})
      .RequiredAttr("mu", AttrType::kFloat)
      .Attr("nesterov", false)
      .Attr("rescale", 1.0)
      .Attr("decay", 0.0);
  Primitive("prim.adam", "An Adam step.", {"Moment1", "Moment2"},
            {"Beta1", "Beta2", "Epsilon", "Beta1Pow", "Beta2Pow"});

  Optimizer("sgd", "Param - LearningRate * Grad.", {}, {}, kSparse)
      .Decompose({"prim.sgd"}, [](Builder& b) {
        StoreWeights(b, Call("prim.sgd", {Weights(b), Like(b, "Grad"), Like(b, "LearningRate")}));
      });

  Optimizer("momentum", "Velocity becomes mu * Velocity + Grad, and Param moves against it.",
            {"Velocity"}, {})
      .RequiredAttr("mu", AttrType::kFloat)
      .Attr("use_nesterov", false)
      .Attr("regularization_method", "")
      .Attr("regularization_coeff", 0.0)
      .Attr("rescale_grad", 1.0)
      .Decompose({"prim.momentum"}, DecomposeMomentum);

  Optimizer("adam", "An Adam step. With lazy_mode, only the rows of a sparse Grad change.",
            {"Moment1", "Moment2"},
            {"Beta1Pow", "Beta2Pow", "Beta1Tensor", "Beta2Tensor", "EpsilonTensor", "SkipUpdate"})
      .Input("Beta1Pow", kFloats)
      .Input("Beta2Pow", kFloats)
      .Input("Beta1Tensor", kFloats, kOptional)
      .Input("Beta2Tensor", kFloats, kOptional)
      .Input("EpsilonTensor", kFloats, kOptional)
      .Input("SkipUpdate", kBools, kOptional)
      .Output("Beta1PowOut")
      .Output("Beta2PowOut")
      .Attr("beta1", 0.9)
      .Attr("beta2", 0.999)
      .Attr("epsilon", 1e-8)
      .Attr("lazy_mode", false)
      .Attr("min_row_size_to_use_multithread", 1000)
      .Attr("use_global_beta_pow", false)
      .Decompose({"prim.adam"}, DecomposeAdam);
}

}  // namespace oarlock
