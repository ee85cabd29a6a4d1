// The bookkeeping of mixed-precision training, which scales the loss to keep gradients in range.
#include "operators/declare.h"
#include "operators/functions.h"

namespace oarlock {
namespace {

void OutLikeX(ShapeContext& ctx) {
  for (size_t i = 0; i < ctx.Count("X"); ++i) ctx.Append("Out", ctx.Input("X", i));
}

void DecomposeUnscale(Builder& b) {
  Values unscaled;
  Values finite;
  for (const Value& x : b.Ins("X")) {
    const DataType dtype = Widened(x.dtype());
    unscaled.push_back(Cast(Cast(x, dtype) / Cast(Reshape(b.In("Scale"), {}), dtype), x.dtype()));
    finite.push_back(Call("isfinite", {unscaled.back()}));
  }
  b.Set("Out", unscaled);
  b.Set("FoundInfinite", Equal(AllTrue(Concat(finite, 0)), 0));
}

void InferUpdate(ShapeContext& ctx) {
  for (const char* slot :
       {"FoundInfinite", "PrevLossScaling", "InGoodSteps", "InBadSteps", "StopUpdate"})
    ctx.ExpectNumel(slot, 1);
  for (const char* attr : {"incr_every_n_steps", "decr_every_n_nan_or_inf"})
    OARLOCK_CHECK(ctx.Int(attr) >= 1, attr, " must be at least 1, but got ", ctx.Int(attr));
  const double up = ctx.Float("incr_ratio");
  const double down = ctx.Float("decr_ratio");
  OARLOCK_CHECK(up >= 1 && 0 < down && down <= 1,
                "incr_ratio must be at least 1 and decr_ratio in (0, 1], but got ", up, " and ",
                down);
  OutLikeX(ctx);
  ctx.Set("LossScaling", ctx.Input("PrevLossScaling"));
  ctx.Set("OutGoodSteps", ctx.Input("InGoodSteps"));
  ctx.Set("OutBadSteps", ctx.Input("InBadSteps"));
}

void DecomposeUpdate(Builder& b) {
  const Value found = Reshape(b.In("FoundInfinite"), {});
  Values gradients;
  for (const Value& x : b.Ins("X")) gradients.push_back(Where(found, 0, x));
  b.Set("Out", gradients);

  const Value stops =
      b.Has("StopUpdate") ? Reshape(b.In("StopUpdate"), {}) : Scalar(found, b.Bool("stop_update"));
  // Counts a run of steps, and returns whether this one completes it.
  const auto count = [&](const char* kind, Value continues, std::string_view length) {
    const Value old = b.In(Join({"In", kind, "Steps"}));
    const Value run = Where(continues, old + 1, 0);
    const Value goes_on = Below(Cast(run, DataType::kInt64), static_cast<double>(b.Int(length)));
    b.Set(Join({"Out", kind, "Steps"}), Where(stops, old, Where(goes_on, run, 0)));
    return Equal(Reshape(goes_on, {}), 0);
  };
  const Value grows = count("Good", Equal(found, 0), "incr_every_n_steps");
  const Value shrinks = count("Bad", found, "decr_every_n_nan_or_inf");
  const Value old = b.In("PrevLossScaling");
  const auto times = [&](std::string_view ratio) {
    return Call("scale", {old}, {{"scale", b.Float(ratio)}});
  };
  const Value larger = Where(IsFinite(times("incr_ratio")), times("incr_ratio"), old);
  const Value next = Where(shrinks, AtLeast(times("decr_ratio"), 1), Where(grows, larger, old));
  b.Set("LossScaling", Where(stops, old, next));
}

}  // namespace

OARLOCK_REGISTER() {
  // Both keep 16-bit floats as they are, since it is in that range that a value must be finite.
  Op("check_finite_and_unscale")
      .Doc("Each X / Scale, and whether any result is infinite or NaN.")
      .Input("X", kFloats, kList)
      .Input("Scale", kFloats)
      .Output("Out", kList)
      .Output("FoundInfinite")
      .NotDifferentiable()
      .MovesData()
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectNumel("Scale", 1);
        OutLikeX(ctx);
        ctx.Set("FoundInfinite", {DataType::kBool, {1}});
      })
      .Decompose({"prim.div"}, DecomposeUnscale);

  constexpr DataTypes kCounts{DataType::kInt32, DataType::kInt64};
  Op("update_loss_scaling")
      .Doc(
          "Zeroes X if FoundInfinite. The scale grows after a run of good steps, and after a run "
          "of bad ones shrinks, but not below 1.")
      .Input("X", kFloats, kList)
      .Input("FoundInfinite", kBools)
      .Input("PrevLossScaling", kFloats)
      .Input("InGoodSteps", kCounts)
      .Input("InBadSteps", kCounts)
      .Input("StopUpdate", kBools, kOptional)
      .Output("Out", kList)
      .Output("LossScaling")
      .Output("OutGoodSteps")
      .Output("OutBadSteps")
      .RequiredAttr("incr_every_n_steps", AttrType::kInt)
      .RequiredAttr("decr_every_n_nan_or_inf", AttrType::kInt)
      .RequiredAttr("incr_ratio", AttrType::kFloat)
      .RequiredAttr("decr_ratio", AttrType::kFloat)
      .Attr("stop_update", false)
      .NotDifferentiable()
      .MovesData()
      .InferShape(InferUpdate)
      .Decompose({"prim.where"}, DecomposeUpdate);
}

}  // namespace oarlock
