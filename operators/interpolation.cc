// Ops that resize images. Each axis in turn takes weighted sums of a few neighbours, its taps.
#include <algorithm>
#include <cmath>

#include "operators/declare.h"
#include "operators/moves.h"

namespace oarlock {
namespace {

constexpr int64_t kLargestSize = int64_t{1} << 26;

bool IsV2(const OpContext& ctx) { return ctx.def().type.ends_with("_v2"); }

// "bilinear" is the attribute's default for every op, so then the op's name decides.
std::string Method(const OpContext& ctx) {
  const std::string& given =
      ctx.Choice("interp_method", {"linear", "bilinear", "trilinear", "bicubic", "nearest"});
  return given != "bilinear" ? given : ctx.def().type.substr(0, ctx.def().type.find('_'));
}

bool IsScaledByTensor(const OpContext& ctx) {
  return ctx.Has("Scale") && !ctx.Has("SizeTensor") && !ctx.Has("OutSize");
}

// One for each axis of the image, or none if the scale does not set the size.
Floats Scales(const OpContext& ctx, size_t rank) {
  if (ctx.Has("SizeTensor") || ctx.Has("OutSize")) return {};
  Floats scales = IsV2(ctx) ? ctx.FloatList("scale") : Floats{ctx.Float("scale")};
  if (ctx.Has("Scale")) {
    scales = ctx.FloatContents("Scale").value();
  } else if (std::all_of(scales.begin(), scales.end(), [](double scale) { return scale <= 0; })) {
    return {};
  }
  if (scales.size() == 1) scales.resize(rank, scales[0]);
  OARLOCK_CHECK(scales.size() == rank && std::all_of(scales.begin(), scales.end(),
                                                     [](double scale) { return scale > 0; }),
                ctx.Has("Scale") ? "input Scale" : "scale", " must be 1 or ", rank,
                " positive numbers, but got ", scales);
  return scales;
}

Shape Resized(const ShapeContext& ctx, const Shape& image) {
  const auto rank = std::ssize(image);
  Shape sizes(rank, kUnknown);
  if (IsScaledByTensor(ctx)) {
    if (!IsV2(ctx) || ctx.Input("Scale").numel() != rank) ctx.ExpectNumel("Scale", 1);
    if (!ctx.FloatContents("Scale")) return sizes;
  }
  const Floats scales = Scales(ctx, rank);
  if (ctx.Has("SizeTensor") || ctx.Has("OutSize")) {
    const std::optional<Ints> given =
        ctx.IntContents(ctx.Has("SizeTensor") ? "SizeTensor" : "OutSize");
    if (!given) return sizes;
    sizes = *given;
  } else if (scales.empty()) {
    sizes = Dims({ctx.Int("out_d"), ctx.Int("out_h"), ctx.Int("out_w")}, 3 - rank, 3);
  }
  for (size_t i = 0; i < scales.size(); ++i) {
    // In float32, which is all that a saved model keeps of the scale.
    const float size = static_cast<float>(image[i]) * static_cast<float>(scales[i]);
    if (image[i] != kUnknown) sizes[i] = size < 0x1p60F ? static_cast<int64_t>(size) : INT64_MAX;
  }
  const auto valid = [&](int64_t size) {
    return (0 < size && size <= kLargestSize) || (size == kUnknown && !scales.empty());
  };
  OARLOCK_CHECK(std::ssize(sizes) == rank && std::all_of(sizes.begin(), sizes.end(), valid),
                "the output's size must be ", rank, " numbers from 1 to ", kLargestSize,
                ", but got ", sizes);
  return sizes;
}

void InferInterpolation(ShapeContext& ctx) {
  const std::string method = Method(ctx);
  const int64_t rank = method == "linear" ? 3 : method == "trilinear" ? 5 : 4;
  const TensorMeta& x =
      method == "nearest" ? ctx.InputOfRank("X", 3, 5) : ctx.InputOfRank("X", rank, rank);
  const bool last = ChannelsAreLast(ctx, "data_layout");
  const Shape shape = ChannelsFirst(x.shape, last);
  const Shape image = Dims(shape, 2, x.rank());
  OARLOCK_CHECK(Numel(image) != 0, "input X must not have an empty image, but got ", x);
  OARLOCK_CHECK(ctx.Int("align_mode") == 0 || ctx.Int("align_mode") == 1,
                "align_mode must be 0 or 1, but got ", ctx.Int("align_mode"));
  ctx.Set("Out",
          x.WithShape(ChannelsBack(Concatenated(Dims(shape, 0, 2), Resized(ctx, image)), last)));
}

// Keys' kernel with a = -0.75, in factors so that it is exactly 0 at distances of 1 and 2.
double Cubic(double distance) {
  if (distance > 1) return -0.75 * (distance - 1) * (distance - 2) * (distance - 2);
  return (distance - 1) * ((1.25 * distance - 1) * distance - 1);
}

// Tables of [count, size of the result].
struct Taps {
  int64_t count;
  Ints index;
  Floats weight;
};

// `scale` is 0 unless it sets the distance between samples.
Taps TapsOf(const OpContext& ctx, int64_t from, int64_t to, double scale) {
  const std::string method = Method(ctx);
  const int64_t count = method == "nearest" ? 1 : method == "bicubic" ? 4 : 2;
  const bool corners = ctx.Bool("align_corners");
  const bool centres = !corners && (count == 4 || (count == 2 && ctx.Int("align_mode") == 0));
  // The distance is a fraction, so that a sample that falls on a pixel does so exactly.
  const double covered = corners || scale == 0 ? static_cast<double>(from - (corners ? 1 : 0)) : 1;
  const double samples =
      corners || scale == 0 ? static_cast<double>(to - (corners ? 1 : 0)) : scale;
  const double half = centres ? 0.5 : 0;
  Taps taps{count, Ints(count * to), Floats(count * to)};
  for (int64_t i = 0; i < to; ++i) {
    double position = to == 1 ? 0 : (static_cast<double>(i) + half) * covered / samples - half;
    if (count == 1 && corners) position += 0.5;
    if (count == 2) position = std::clamp(position, 0.0, static_cast<double>(from - 1));
    const int64_t first = static_cast<int64_t>(std::floor(position)) - (count == 4 ? 1 : 0);
    for (int64_t tap = 0; tap < count; ++tap) {
      const double distance = std::abs(position - static_cast<double>(first + tap));
      taps.index[tap * to + i] = std::clamp<int64_t>(first + tap, 0, from - 1);
      taps.weight[tap * to + i] = count == 4 ? Cubic(distance) : 1 - distance;
    }
  }
  return taps;
}

Value Resample(const Builder& b, Value x, int64_t axis, const Taps& taps) {
  const int64_t size = std::ssize(taps.index) / taps.count;
  if (taps.count == 1) return Gather(x, Constant(b, {size}, DataType::kInt64, taps.index), axis);
  const Shape table = Concatenated({taps.count, size}, Shape(x.rank() - axis - 1, 1));
  const Value weight = Constant(b, table, x.dtype(), taps.weight);
  const Value values =
      Gather(x, Constant(b, {taps.count, size}, DataType::kInt64, taps.index), axis);
  // A tap without weight must not pass on a NaN or an infinity.
  return Reshape(Sum(Where(Equal(weight, 0), 0, values) * weight, {axis}),
                 WithSize(x.shape(), axis, size));
}

void DecomposeInterpolation(Builder& b) {
  const TensorMeta& out = b.Output("Out");
  const bool rounds = !kFloats.Has(out.dtype) && Method(b) != "nearest";
  const int64_t first = ChannelsAreLast(b, "data_layout") ? 1 : 2;
  const Floats scales = IsV2(b) ? Scales(b, out.rank() - 2) : Floats{};
  const DataType exact = SizeOf(out.dtype) == 1 ? DataType::kFloat32 : DataType::kFloat64;
  Value x = rounds ? Cast(b.In("X"), exact) : b.In("X");
  for (int64_t i = out.rank() - 3; i >= 0; --i) {
    const int64_t axis = first + i;
    const double scale = scales.empty() ? 0 : scales[i];
    if (out.shape[axis] == x.shape()[axis] && (scale == 0 || scale == 1)) continue;
    x = Resample(b, x, axis, TapsOf(b, x.shape()[axis], out.shape[axis], scale));
  }
  b.Set("Out", rounds ? Cast(Call("round", {x}), out.dtype) : x);
}

}  // namespace

OARLOCK_REGISTER() {
  for (const char* method : {"linear", "bilinear", "trilinear", "bicubic", "nearest"}) {
    for (const bool v2 : {false, true}) {
      Op(Join({method, v2 ? "_interp_v2" : "_interp"}))
          .Doc(Join({"Resizes images by ", method,
                     " interpolation: to SizeTensor or OutSize, else by Scale or `scale`, else to "
                     "out_d, out_h and out_w."}))
          .Input("X", kReals)
          .Input("OutSize", kIntegers, kSizes)
          .Input("SizeTensor", kIntegers, kSizes | kList)
          .Input("Scale", {DataType::kFloat32, DataType::kFloat64}, kSizes)
          .Output("Out")
          .Attr("data_layout", "NCHW")
          .Attr("out_d", 0)
          .Attr("out_h", 0)
          .Attr("out_w", 0)
          .Attr("scale", v2 ? Attribute(Floats{}) : Attribute(0.0))
          .Attr("interp_method", "bilinear")
          .Attr("align_corners", true)
          .Attr("align_mode", 1)

          .InferShape(InferInterpolation)
          .Decompose({"prim.gather"}, DecomposeInterpolation);
    }
  }
}

}  // namespace oarlock
