// Discrete Fourier transforms. Those of real signals are made of the complex one.
#include <cmath>

#include "operators/complex.h"
#include "operators/declare.h"
#include "operators/moves.h"

namespace oarlock {
namespace {

constexpr DataTypes kSignals{DataType::kFloat32, DataType::kFloat64};

// The axis along which a real signal's spectrum is halved: the last one listed.
int64_t HalvedAxis(const OpContext& ctx) {
  return NormalizeAxis(ctx.IntList("axes").back(), ctx.Input("X").rank());
}

int64_t HalfSpectrum(int64_t size) { return size == kUnknown ? kUnknown : size / 2 + 1; }

const TensorMeta& CheckedSignal(const ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 1, kMaxRank);
  ctx.Choice("normalization", {"forward", "backward", "ortho"});
  OARLOCK_CHECK(!ctx.IntList("axes").empty(), "axes must name an axis, but is empty");
  for (const int64_t axis : NormalizeAxes(ctx.IntList("axes"), x.rank(), "axes"))
    OARLOCK_CHECK(x.shape[axis] != 0, "input X must not be empty along axis ", axis, ", but is ",
                  x);
  return x;
}

Value Transformed(const Builder& b, Value x) {
  return Call("fft_c2c", {x},
              {{"axes", b.IntList("axes")},
               {"normalization", b.String("normalization")},
               {"forward", b.Bool("forward")}});
}

// The adjoint runs the other way, and so finds the same factor under the other name.
void ComplexGradient(Builder& b) {
  std::string scaled = b.String("normalization");
  if (scaled != "ortho") scaled = scaled == "forward" ? "backward" : "forward";
  b.SetGrad("X", Call("fft_c2c", {b.Grad("Out")},
                      {{"axes", b.IntList("axes")},
                       {"normalization", scaled},
                       {"forward", !b.Bool("forward")}}));
}

void InferFromReal(ShapeContext& ctx) {
  const TensorMeta& x = CheckedSignal(ctx);
  Shape shape = x.shape;
  if (ctx.Bool("onesided")) shape[HalvedAxis(ctx)] = HalfSpectrum(shape[HalvedAxis(ctx)]);
  ctx.Set("Out", {ComplexType(x.dtype), shape});
}

void FromReal(Builder& b) {
  const TensorMeta out = b.Output("Out");
  b.Set("Out", Slice(Transformed(b, Cast(b.In("X"), out.dtype)), Ints(out.rank(), 0), out.shape));
}

void InferToReal(ShapeContext& ctx) {
  const TensorMeta& x = CheckedSignal(ctx);
  const int64_t axis = HalvedAxis(ctx);
  int64_t size = IntAtLeast(ctx, "last_dim_size", 0);
  if (size == 0) size = x.shape[axis] == kUnknown ? kUnknown : MultiplySizes(x.shape[axis] - 1, 2);
  OARLOCK_CHECK(size != 0, "without last_dim_size, input X must have 2 or more along axis ", axis,
                ", but is ", x);
  ctx.Set("Out", {RealType(x.dtype), WithSize(x.shape, axis, size)});
}

// A frequency and its mirror image add up to twice the real part of either, so those that have one
// are doubled and the images left at zero.
void ToReal(Builder& b) {
  const TensorMeta out = b.Output("Out");
  const int64_t axis = HalvedAxis(b);
  const int64_t size = out.shape[axis];
  const int64_t given = std::min(b.Input("X").shape[axis], HalfSpectrum(size));
  const Value half = SliceAxis(b.In("X"), axis, 0, given);
  const Value frequency = Counting(b, given, out.rank() - 1 - axis);
  const Value weighted =
      Where(Equal(frequency * (Integer(b, size) - frequency * 2), 0), half, half + half);
  b.Set("Out", Cast(Transformed(b, Pad(weighted, Ints(out.rank(), 0), out.shape, 0)), out.dtype));
}

void InferStft(ShapeContext& ctx) {
  const TensorMeta& x = ctx.InputOfRank("X", 2, 2);
  const int64_t length = IntAtLeast(ctx, "n_fft", 1);
  const int64_t hop = IntAtLeast(ctx, "hop_length", 1);
  const int64_t size = x.shape[1];
  ctx.ExpectSameType("Window", "X");
  ctx.ExpectNumel("Window", length);
  OARLOCK_CHECK(size == kUnknown || length <= size, "n_fft must be at most ", size, ", but got ",
                length);
  ctx.Set("Out", {ComplexType(x.dtype),
                  {x.shape[0], ctx.Bool("onesided") ? HalfSpectrum(length) : length,
                   size == kUnknown ? kUnknown : (size - length) / hop + 1}});
}

void Stft(Builder& b) {
  const int64_t length = b.Int("n_fft");
  const Value frames =
      Call("frame", {b.In("X")}, {{"frame_length", length}, {"hop_length", b.Int("hop_length")}});
  b.Set("Out", Call("fft_r2c", {frames * Reshape(b.In("Window"), {length, 1})},
                    {{"axes", Ints{1}},
                     {"normalization", b.Bool("normalized") ? "ortho" : "backward"},
                     {"forward", true},
                     {"onesided", b.Bool("onesided")}}));
}

OpDeclaration Transform(std::string_view type, std::string_view doc, DataTypes dtypes) {
  return Op(type)
      .Doc(doc)
      .Input("X", dtypes)
      .Output("Out")
      .RequiredAttr("axes", AttrType::kInts)
      .RequiredAttr("normalization", AttrType::kString)
      .RequiredAttr("forward", AttrType::kBool);
}

}  // namespace

OARLOCK_REGISTER() {
  Transform("fft_c2c",
            "The Fourier transform along `axes`. `normalization` names the direction that divides "
            "by the length; with \"ortho\" both divide by its root.",
            kComplexes)
      .InferShape([](ShapeContext& ctx) { ctx.Set("Out", CheckedSignal(ctx)); })
      .Gradient(ComplexGradient);

  Transform("fft_r2c", "fft_c2c of a real signal; `onesided` keeps half of the last of `axes`.",
            kSignals)
      .RequiredAttr("onesided", AttrType::kBool)
      .InferShape(InferFromReal)
      .Decompose({"fft_c2c"}, FromReal);

  Transform("fft_c2r", "The real transform of a spectrum that is halved along the last of `axes`.",
            kComplexes)
      .Attr("last_dim_size", 0)
      .InferShape(InferToReal)
      .Decompose({"fft_c2c"}, ToReal);

  Op("stft")
      .Doc("The spectra of windowed frames of each row of X: [rows, frequencies, frames].")
      .Input("X", kSignals)
      .Input("Window", kSignals)
      .Output("Out")
      .RequiredAttr("n_fft", AttrType::kInt)
      .RequiredAttr("hop_length", AttrType::kInt)
      .RequiredAttr("normalized", AttrType::kBool)
      .RequiredAttr("onesided", AttrType::kBool)
      .InferShape(InferStft)
      .Decompose({"fft_c2c"}, Stft);
}

}  // namespace oarlock
