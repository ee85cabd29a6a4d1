// SGD, momentum, Adam and their relatives. Paddle's ops sort out master weights, scalars and sparse
// gradients. The primitives below them are single passes over memory that update in place.
#include <array>

#include "operators/functions.h"
#include "operators/update.h"

namespace oarlock {
namespace {

OpDeclaration Primitive(std::string_view type, std::string_view doc, const Strings& states,
                        Strings scalars, unsigned flags = 0) {
  OpDeclaration op = Updater(type, doc, states, flags, flags)
                         .Input("LearningRate", kFloats)
                         .InPlace("Param", "ParamOut");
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
  return op.Input("LearningRate", kFloats)
      .Input("MasterParam", kFloats, kOptional)
      .Output("MasterParamOut", kOptional)
      .Attr("multi_precision", false)
      .InferShape(Update(states, scalars, false));
}

OpDeclaration Momentum(OpDeclaration op) {
  return op.RequiredAttr("mu", AttrType::kFloat)
      .Attr("use_nesterov", false)
      .Attr("regularization_method", "")
      .Attr("regularization_coeff", 0.0)
      .Attr("rescale_grad", 1.0);
}

void MomentumStep(Builder& b, Value grad) {
  const bool decays = b.Choice("regularization_method", {"", "l2_decay"}) == "l2_decay";
  const Values results =
      CallAll("prim.momentum", {Weights(b), grad, Like(b, "Velocity"), Like(b, "LearningRate")},
              {{"mu", b.Float("mu")},
               {"nesterov", b.Bool("use_nesterov")},
               {"rescale", b.Float("rescale_grad")},
               {"decay", decays ? b.Float("regularization_coeff") : 0.0}});
  StoreWeights(b, results[0]);
  Store(b, "Velocity", results[1]);
}

void InferSparseMomentum(ShapeContext& ctx) {
  const TensorMeta& param = ctx.Input("Param");
  if (const std::optional<int64_t> axis = IntFrom(ctx, "Axis", "axis"))
    ctx.ExpectShape("Grad", WithSize(param.shape, *axis, ctx.Input("Index").numel()));
  ctx.ExpectSameType("Grad", "Param");
  CarriedStates({"Velocity", "MasterParam"}, {"LearningRate"})(ctx);
}

// Grad's slices added up at Index, in zeros like Param.
Value ScatteredGrad(const Builder& b) {
  const Shape& shape = b.Input("Param").shape;
  const int64_t axis = NormalizeAxis(*IntFrom(b, "Axis", "axis"), std::ssize(shape));
  Ints swapped = Iota(0, std::ssize(shape));
  std::swap(swapped[0], swapped[axis]);
  const Value index = Reshape(Cast(b.In("Index"), DataType::kInt64), {b.Input("Index").numel()});
  const Value rows = Transpose(ToDense(Like(b, "Grad")), swapped);
  return Transpose(Call("prim.scatter_rows", {rows, index}, {{"height", shape[axis]}}), swapped);
}

// The weights, both moments and both powers.
constexpr std::array kAdamSlots{"Param", "Moment1", "Moment2", "Beta1Pow", "Beta2Pow"};

OpDeclaration AdamLike(std::string_view type, std::string_view doc, double epsilon,
                       unsigned power_flags) {
  return Optimizer(
             type, doc, {"Moment1", "Moment2"},
             {"Beta1Pow", "Beta2Pow", "Beta1Tensor", "Beta2Tensor", "EpsilonTensor", "SkipUpdate"})
      .Input("Beta1Pow", kFloats)
      .Input("Beta2Pow", kFloats)
      .Output("Beta1PowOut", power_flags)
      .Output("Beta2PowOut", power_flags)
      .Attr("beta1", 0.9)
      .Attr("beta2", 0.999)
      .Attr("epsilon", epsilon);
}

Values AdamState(const Builder& b) {
  Values state{Weights(b)};
  for (size_t i = 1; i < kAdamSlots.size(); ++i) state.push_back(Like(b, kAdamSlots[i]));
  return state;
}

void StoreUnlessSkipped(Builder& b, const Values& old, Values next) {
  for (size_t i = 0; b.Has("SkipUpdate") && i < next.size(); ++i)
    next[i] = Where(Reshape(b.In("SkipUpdate"), {}), old[i], next[i]);
  StoreWeights(b, next[0]);
  for (size_t i = 1; i < next.size(); ++i) Store(b, kAdamSlots[i], next[i]);
}

void DecomposeAdam(Builder& b) {
  const Values old = AdamState(b);
  Value weights = old[0];
  Value rate = Like(b, "LearningRate");
  if (b.HasAttr("with_decay")) {
    rate = Reshape(rate, {}) * b.Float("lr_ratio");
    if (b.Bool("with_decay")) weights = weights * (1 - rate * b.Float("coeff"));
  }
  const Value beta1 = ScalarFrom(b, "Beta1Tensor", "beta1", weights);
  const Value beta2 = ScalarFrom(b, "Beta2Tensor", "beta2", weights);
  Values next =
      CallAll("prim.adam", {weights, DenseGrad(b), old[1], old[2], rate, beta1, beta2,
                            ScalarFrom(b, "EpsilonTensor", "epsilon", weights), old[3], old[4]});
  for (size_t i = 0; b.Bool("lazy_mode") && i < next.size(); ++i)
    next[i] = InRowsOfGrad(b, next[i], old[i]);
  const bool advances = !b.Bool("use_global_beta_pow");
  next.push_back(advances ? old[3] * beta1 : old[3]);
  next.push_back(advances ? old[4] * beta2 : old[4]);
  StoreUnlessSkipped(b, old, next);
}

OpDeclaration Adam(std::string_view type, std::string_view doc) {
  return AdamLike(type, doc, 1e-8, 0)
      .Input("Beta1Tensor", kFloats, kOptional)
      .Input("Beta2Tensor", kFloats, kOptional)
      .Input("EpsilonTensor", kFloats, kOptional)
      .Input("SkipUpdate", kBools, kOptional)
      .Attr("lazy_mode", false)
      .Attr("min_row_size_to_use_multithread", 1000)
      .Attr("use_global_beta_pow", false)
      .Decompose({"prim.adam"}, DecomposeAdam);
}

Value Length(Value x) { return Reshape(Sqrt(Total(x * x)), {}); }

void DecomposeLamb(Builder& b) {
  const Values old = AdamState(b);
  const Value grad = DenseGrad(b);
  const Value first = Blend(old[1], grad, b.Float("beta1"));
  const Value second = Blend(old[2], grad * grad, b.Float("beta2"));
  const Value spread = Sqrt(second / (1 - Reshape(old[4], {}))) + b.Float("epsilon");
  const Value step = first / (1 - Reshape(old[3], {})) / spread + old[0] * b.Float("weight_decay");
  const Value trust =
      Where(Above(Min(Length(old[0]), Length(step)), 0), Length(old[0]) / Length(step), 1);
  StoreUnlessSkipped(b, old,
                     {old[0] - Rate(b) * trust * step, first, second, old[3] * b.Float("beta1"),
                      old[4] * b.Float("beta2")});
}

void InferLars(ShapeContext& ctx) {
  const size_t count = ctx.Count("Param");
  for (const size_t given :
       {ctx.Count("LearningRate"), ctx.FloatList("lars_weight_decay").size()}) {
    OARLOCK_CHECK(given == 1 || given == count,
                  "LearningRate and lars_weight_decay must have 1 entry or ", count, ", but got ",
                  given);
  }
  for (size_t i = 0; i < ctx.Count("LearningRate"); ++i) {
    OARLOCK_CHECK(MayEqual(ctx.Input("LearningRate", i).numel(), 1),
                  "input LearningRate must have 1 element, but got ", ctx.Input("LearningRate", i));
  }
  for (const std::string slot : {"Param", "Grad", "Velocity", "MasterParam"}) {
    OARLOCK_CHECK(!ctx.Has(slot) || ctx.Count(slot) == count, "input ", slot, " must have ", count,
                  " tensors like Param, but got ", ctx.Count(slot));
    for (size_t i = 0; i < ctx.Count(slot); ++i) {
      const TensorMeta& given = ctx.Input(slot, i);
      const Shape whole = given.sparse() ? WithSize(given.shape, 0, given.height) : given.shape;
      OARLOCK_CHECK(MayEqual(whole, ctx.Input("Param", i).shape), "input ", slot,
                    " must have the shape of ", ctx.Input("Param", i), ", but got ", given);
      if (slot != "Grad") ctx.Append(slot + "Out", ctx.Input(slot, i));
    }
  }
}

void DecomposeLars(Builder& b) {
  const Floats& decays = b.FloatList("lars_weight_decay");
  const bool has_master = b.Has("MasterParam");
  Values params;
  Values velocities;
  Values masters;
  for (size_t i = 0; i < b.Count("Param"); ++i) {
    const Value given = b.In(has_master && b.Bool("multi_precision") ? "MasterParam" : "Param", i);
    const DataType dtype = Widened(given.dtype());
    const Value weights = Cast(given, dtype);
    const Value grad = Cast(ToDense(b.In("Grad", i)), dtype) * b.Float("rescale_grad");
    const double decay = decays[i % decays.size()];
    Value rate = Cast(Reshape(b.In("LearningRate", i % b.Count("LearningRate")), {}), dtype);
    if (decay > 0) {
      const Value size = Length(weights);
      const Value trust =
          size * b.Float("lars_coeff") / (Length(grad) + size * decay + b.Float("epsilon"));
      rate = rate * Where(Above(Min(size, Length(grad)), 0), trust, 1);
    }
    const Value velocity =
        Cast(b.In("Velocity", i), dtype) * b.Float("mu") + rate * (grad + weights * decay);
    params.push_back(Cast(weights - velocity, b.Input("Param", i).dtype));
    velocities.push_back(Cast(velocity, b.Input("Velocity", i).dtype));
    if (has_master) masters.push_back(Cast(weights - velocity, b.Input("MasterParam", i).dtype));
  }
  b.Set("ParamOut", params);
  b.Set("VelocityOut", velocities);
  b.Set("MasterParamOut", masters);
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

  Momentum(Optimizer("momentum",
                     "Velocity becomes mu * Velocity + Grad, and Param moves against it.",
                     {"Velocity"}, {}))
      .Decompose({"prim.momentum"}, [](Builder& b) { MomentumStep(b, DenseGrad(b)); });
  Momentum(Optimizer("sparse_momentum",
                     "momentum, with a Grad of the slices at Index along `axis`.", {"Velocity"},
                     {}))
      .Input("Index", kIntegers)
      .Input("Axis", kIntegers, kSizes)
      .Attr("axis", 0)
      .InferShape(InferSparseMomentum)
      .Decompose({"prim.momentum"}, [](Builder& b) { MomentumStep(b, ScatteredGrad(b)); });

  Op("lars_momentum")
      .Doc(
          "momentum for a list of parameters, each at a rate scaled by its length over its "
          "gradient's.")
      .Input("Param", kFloats, kList)
      .Input("Grad", kFloats, kList | kSparse)
      .Input("Velocity", kFloats, kList)
      .Input("LearningRate", kFloats, kList)
      .Input("MasterParam", kFloats, kList | kOptional)
      .Output("ParamOut", kList)
      .Output("VelocityOut", kList)
      .Output("MasterParamOut", kList | kOptional)
      .RequiredAttr("mu", AttrType::kFloat)
      .Attr("lars_coeff", 0.001)
      .Attr("lars_weight_decay", Floats{0.0005})
      .Attr("epsilon", 0.0)
      .Attr("multi_precision", false)
      .Attr("rescale_grad", 1.0)
      .NotDifferentiable()
      .InferShape(InferLars)
      .Decompose({"prim.reduce_sum"}, DecomposeLars);

  Adam("adam", "An Adam step. With lazy_mode, only the rows of a sparse Grad change.");
  Adam("adamw",
       "adam at lr_ratio times the rate. With with_decay, Param first shrinks by rate * coeff.")
      .Attr("lr_ratio", 1.0)
      .Attr("coeff", 0.01)
      .Attr("with_decay", false);
  AdamLike("lamb", "Adam's step with weight decay, scaled to the length of Param.", 1e-6, kOptional)
      .Input("SkipUpdate", kBools, kOptional)
      .RequiredAttr("weight_decay", AttrType::kFloat)
      .Decompose({"prim.reduce_sum"}, DecomposeLamb);
}

}  // namespace oarlock
