// Joining, shuffling and resizing, where this place was asked for.
#include <cmath>

#include "kernels/mkldnn/primitive.h"
#include "operators/rules.h"

namespace oarlock::mkldnn {
namespace {

constexpr auto kInference = dnnl::prop_kind::forward_inference;

Kernel PrepareConcat(PrepareContext& ctx) {
  const TensorMeta& out = ctx.Output("Out");
  if (!ctx.place_was_asked_for() || !out.lod.empty()) return {};
  std::vector<Desc> parts;
  parts.reserve(ctx.Count("X"));
  for (size_t i = 0; i < ctx.Count("X"); ++i) parts.push_back(Dense(ctx.Input("X", i).shape));
  const auto axis = static_cast<int>(NormalizeAxis(ctx.Int("axis"), out.rank()));
  const Primitive primitive(
      ctx, dnnl::concat::primitive_desc(Engine(), Dense(out.shape), axis, parts, UserScratch()));
  return [primitive, count = static_cast<int>(parts.size())](const KernelContext& run) {
    Arguments arguments{{DNNL_ARG_DST, run.Out<float>("Out")}};
    for (int i = 0; i < count; ++i)
      arguments.emplace_back(DNNL_ARG_MULTIPLE_SRC + i, run.InputTensor("X", i).raw());
    primitive.Run(run, arguments);
  };
}

Kernel PrepareShuffle(PrepareContext& ctx) {
  if (!ctx.place_was_asked_for()) return {};
  const Shape& x = ctx.Input("X").shape;
  const int axis = ctx.HasAttr("data_format") && ChannelsAreLast(ctx, "data_format") ? 3 : 1;
  const int64_t size = x[axis] / ctx.Int(ctx.HasAttr("groups") ? "groups" : "group");
  return FromXToOut(
      ctx, dnnl::shuffle_forward::primitive_desc(Engine(), kInference, Dense(x), Dense(x), axis,
                                                 static_cast<int>(size), UserScratch()));
}

// oneDNN samples at the centres of pixels. That agrees with the op where it enlarges by whole
// factors, without aligning corners.
Kernel PrepareResize(PrepareContext& ctx) {
  const std::string& type = ctx.def().type;
  const std::string& method = ctx.String("interp_method");
  const bool is_nearest = type.starts_with("nearest");
  if (!ctx.place_was_asked_for() || ctx.Bool("align_corners") || ctx.Has("Scale") ||
      ctx.Has("SizeTensor") || (!is_nearest && ctx.Int("align_mode") != 0) ||
      (method != "bilinear" && !type.starts_with(method)))
    return {};
  for (const double scale : type.ends_with("_v2") ? ctx.FloatList("scale") : Floats{}) {
    if (scale != std::floor(scale)) return {};
  }
  const bool last = ChannelsAreLast(ctx, "data_layout");
  const Shape from = ChannelsFirst(ctx.Input("X").shape, last);
  const Shape to = ChannelsFirst(ctx.Output("Out").shape, last);
  for (size_t axis = 2; axis < from.size(); ++axis) {
    if (to[axis] % from[axis] != 0) return {};
  }
  const Layout layout = last ? ChannelsLast(std::ssize(from)) : Layout{};
  return FromXToOut(ctx, dnnl::resampling_forward::primitive_desc(
                             Engine(), kInference,
                             is_nearest ? dnnl::algorithm::resampling_nearest
                                        : dnnl::algorithm::resampling_linear,
                             Dense(from, layout), Dense(to, layout), UserScratch()));
}

}  // namespace

OARLOCK_REGISTER() {
  RegisterOneDnn("prim.concat", PrepareConcat);
  for (const char* type : {"shuffle_channel", "channel_shuffle"})
    RegisterOneDnn(type, PrepareShuffle);
  for (const char* method : {"nearest", "linear", "bilinear", "trilinear"}) {
    for (const char* suffix : {"_interp", "_interp_v2"})
      RegisterOneDnn(Join({method, suffix}), PrepareResize);
  }
}

}  // namespace oarlock::mkldnn
