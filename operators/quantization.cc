// Quantizers map [-scale, scale] to the whole numbers of bit_length bits, which stay floats.
#include "operators/declare.h"
#include "operators/functions.h"

namespace oarlock {
namespace {

// The whole number that stands for the scale.
double TopLevel(int64_t bits) {
  OARLOCK_CHECK(2 <= bits && bits <= 16, "the number of bits must be in [2, 16], but got ", bits);
  return static_cast<double>((int64_t{1} << (bits - 1)) - 1);
}

// The shape in which scales along `axis` broadcast against X. A negative axis means one for all.
Shape ScaleShape(const OpContext& ctx, int64_t axis) {
  const TensorMeta& x = ctx.Input("X");
  const Shape ones(x.rank(), 1);
  return axis < 0
             ? ones
             : WithSize(ones, axis, x.shape[NormalizeAxis(axis, x.rank(), "the channels' axis")]);
}

int64_t QuantAxis(const OpContext& ctx) {
  return ctx.HasAttr("quant_axis") ? ctx.Int("quant_axis") : -1;
}

// An input of one number, or of one for each channel, ready to meet x.
Value Along(const Builder& b, Value numbers, int64_t axis, Value x) {
  return Cast(Reshape(numbers, ScaleShape(b, numbers.meta().numel() == 1 ? -1 : axis)), x.dtype());
}

// Passes if the input is absent, or has one number, or one for each channel.
void ExpectPerChannel(const ShapeContext& ctx, std::string_view slot, int64_t axis) {
  if (ctx.Has(slot) && ctx.Input(slot).numel() != 1)
    ctx.ExpectNumel(slot, Numel(ScaleShape(ctx, axis)));
}

// The largest magnitude in X, or in each of its channels; 0 among none.
Value AbsMax(const Builder& b) {
  const Value x = b.In("X");
  Ints axes = Iota(0, x.rank());
  std::erase(axes, QuantAxis(b));
  const Value peak = AtLeast(Call("prim.reduce_max", {Abs(x)}, {{"axes", axes}}), 0);
  return Reshape(peak, {peak.meta().numel()});
}

// Sets the outputs that keep track of the scale, and returns the scale.
using ScaleRule = Value (*)(Builder& b);

Value MovingScale(Builder& b) {
  const Value peak = Reshape(AbsMax(b), {});
  if (!b.Has("InAccum")) return b.Has("InScale") ? b.In("InScale") : peak;
  const auto advanced = [&](const char* name, Value fresh) {
    const Value given = b.In(Join({"In", name}));
    const Value old = Cast(given, peak.dtype());
    const Value next = b.Bool("is_test") ? old : old * b.Float("moving_rate") + fresh;
    b.Set(Join({"Out", name}), Cast(next, given.dtype()));
    return Reshape(next, {});
  };
  const Value sum = advanced("Accum", peak);
  const Value mean = sum / advanced("State", Scalar(peak, 1));
  return b.Bool("is_test") && b.Has("InScale") ? b.In("InScale") : mean;
}

Value WindowScale(Builder& b) {
  const Value peak = AbsMax(b);
  const Shape shape{b.Int("window_size")};
  const Value last = Cast(Reshape(b.In("InScale"), {1}), peak.dtype());
  const Value window = b.Has("InScales") ? Cast(Reshape(b.In("InScales"), shape), peak.dtype())
                                         : Full(b, shape, peak.dtype(), 0);
  if (b.Bool("is_test")) {
    b.Set("OutScales", window);
    return last;
  }
  const Value step = Cast(Reshape(b.In("Iter"), {1}), DataType::kInt64);
  const Value place = Call("prim.mod", {step, Constant(b, {}, DataType::kInt64, shape)});
  const Value next =
      Where(Equal(Constant(b, shape, DataType::kInt64, Iota(0, shape[0])), place), peak, window);
  b.Set("OutScales", next);
  // The scale falls only when the entry that set it leaves the window.
  const Value leaves = Below(Abs(Call("prim.gather", {window, place}) - last), 1e-6);
  return Where(leaves, Call("prim.reduce_max", {next}, {{"axes", Ints{0}}}), Max(last, peak));
}

// Sets OutScale, and returns it ready to meet X.
Value Observe(Builder& b, ScaleRule rule) {
  const Value x = b.In("X");
  const Value scale = Cast(rule(b), x.dtype());
  b.Set("OutScale", Reshape(scale, b.Output("OutScale").shape));
  return Along(b, scale, QuantAxis(b), x);
}

Value Quantized(const Builder& b, Value scale) {
  const Value x = b.In("X");
  const double top = TopLevel(b.Int("bit_length"));
  const bool to_even = b.Int("round_type") == 0;
  const Value level = Where(Equal(scale, 0), Where(IsNumber(x), 0, x), x / scale * top);
  Value rounded = Call(to_even ? "prim.rint" : "round", {level});
  if (b.Has("ZeroPoint")) rounded = rounded + Along(b, b.In("ZeroPoint"), QuantAxis(b), x);
  return Clamp(rounded, to_even ? -top - 1 : -top, top);
}

void InferScaleState(ShapeContext& ctx) {
  for (const char* slot : {"InScale", "InAccum", "InState", "Iter"}) ctx.ExpectNumel(slot, 1);
  const DataType dtype = ctx.Input("X").dtype;
  if (ctx.HasAttr("moving_rate")) {
    OARLOCK_CHECK(
        ctx.Has("InAccum") == ctx.Has("InState") && (ctx.Has("InAccum") || ctx.Bool("is_test")),
        "InAccum and InState come together, and training needs them, but one is missing");
    if (ctx.Has("InAccum")) ctx.Set("OutAccum", ctx.Input("InAccum"));
    if (ctx.Has("InState")) ctx.Set("OutState", ctx.Input("InState"));
  }
  if (ctx.HasAttr("window_size")) {
    const int64_t size = ctx.Int("window_size");
    OARLOCK_CHECK(1 <= size && size <= 1 << 24, "window_size must be in [1, 2^24], but got ", size);
    OARLOCK_CHECK(ctx.Has("Iter") || ctx.Bool("is_test"),
                  "training needs input Iter, but it is missing");
    ctx.ExpectNumel("InScales", size);
    ctx.Set("OutScales", {dtype, {size}});
  }
  const bool is_given = ctx.Has("Scale") && ctx.Bool("is_test");
  ctx.Set(
      "OutScale",
      {dtype, {is_given ? ctx.Input("Scale").numel() : Numel(ScaleShape(ctx, QuantAxis(ctx)))}});
}

void CheckLevels(const ShapeContext& ctx) {
  TopLevel(ctx.Int("bit_length"));
  const int64_t rounding = ctx.Int("round_type");
  OARLOCK_CHECK(rounding == 0 || rounding == 1,
                "round_type must be 0 (halves to even) or 1 (halves away from zero), but got ",
                rounding);
  for (const char* slot : {"Scale", "ZeroPoint"}) ExpectPerChannel(ctx, slot, QuantAxis(ctx));
}

void StraightThrough(Builder& b) { b.SetGrad("X", b.Grad("Out")); }

// One whose type says "dequantize" maps the levels back, and lets the gradient straight through.
OpDeclaration Quantizer(std::string_view type, std::string_view by, ScaleRule rule) {
  const bool restores = type.find("dequantize") != std::string_view::npos;
  OpDeclaration op =
      Op(type)
          .Doc(Join({restores ? "X rounded to its levels by " : "The levels of X by ", by, "."}))
          .Input("X", kFloats)
          .Output("Out")
          .Output("OutScale", kNoGrad)
          .Attr("bit_length", 8)
          .Attr("round_type", 1)
          .InferShape([](ShapeContext& ctx) {
            CheckLevels(ctx);
            InferScaleState(ctx);
            ctx.Set("Out", ctx.Input("X"));
          })
          .Decompose({"round", "prim.reduce_max"}, [restores, rule](Builder& b) {
            const Value scale = Observe(b, rule);
            const Value levels = Quantized(b, scale);
            b.Set("Out", restores ? levels / TopLevel(b.Int("bit_length")) * scale : levels);
          });
  return restores ? op.GradientReads({"X"}).Gradient(StraightThrough) : op.NotDifferentiable();
}

OpDeclaration Averaging(OpDeclaration op) {
  return op.Input("InAccum", kFloats, kOptional | kNoGrad)
      .Input("InState", kFloats, kOptional | kNoGrad)
      .Output("OutState", kOptional | kNoGrad)
      .Output("OutAccum", kOptional | kNoGrad)
      .Attr("moving_rate", 0.9)
      .Attr("is_test", false);
}

OpDeclaration Linear(std::string_view type, std::string_view doc, DataTypes dtypes) {
  return Op(type)
      .Doc(doc)
      .Input("X", dtypes)
      .Input("Scale", kFloats)
      .Input("ZeroPoint", kReals, kNoGrad)
      .Output("Y")
      .Output("OutScale", kOptional | kNoGrad)
      .Attr("quant_axis", 0)
      .Attr("bit_length", 8)
      .Attr("round_type", 0)
      .Attr("is_test", true);
}

// Like X, but for integers, which take the dtype of their scale.
TensorMeta Dequantized(const OpContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  return kFloats.Has(x.dtype) ? x : x.WithType(ctx.Input(ctx.def().inputs[1].name).dtype);
}

// X in floats that hold it exactly.
Value Levels(const Builder& b) {
  const DataType given = b.Input("X").dtype;
  const bool is_wide = kIntegers.Has(given) && SizeOf(given) > 2;
  return Cast(b.In("X"), is_wide ? DataType::kFloat64 : Widened(Dequantized(b).dtype));
}

// One list of scales is a weight's. Two are those of a product's channels and of its other factor.
int64_t ChannelScalesAxis(const OpContext& ctx) {
  return ctx.Int(ctx.Count("Scales") == 1 ? "quant_axis" : "x_num_col_dims");
}

void InferChannelDequantizer(ShapeContext& ctx) {
  const size_t count = ctx.Count("Scales");
  const Ints& bits = ctx.IntList("quant_bits");
  OARLOCK_CHECK(count <= 2 && count <= bits.size(),
                "Scales must have 1 or 2 tensors, each with its quant_bits, but got ", count,
                " and ", bits);
  for (size_t i = 0; i < count; ++i) TopLevel(bits[i]);
  ExpectPerChannel(ctx, "Scales", ChannelScalesAxis(ctx));
  OARLOCK_CHECK(count == 1 || MayEqual(ctx.Input("Scales", 1).numel(), 1),
                "the second of Scales must have 1 element, but got ", ctx.Input("Scales", 1));
  ctx.Set("Out", Dequantized(ctx));
}

}  // namespace

OARLOCK_REGISTER() {
  const ScaleRule current = [](Builder& b) { return AbsMax(b); };
  const char* by_peak = "its largest magnitude";
  const char* by_channel = "the largest magnitude in each channel";
  Quantizer("fake_quantize_abs_max", by_peak, current);
  Quantizer("fake_quantize_dequantize_abs_max", by_peak, current);
  Quantizer("fake_channel_wise_quantize_abs_max", by_channel, current)
      .Attr("quant_axis", 0)
      .Attr("is_test", false);
  Quantizer("fake_channel_wise_quantize_dequantize_abs_max", by_channel, current)
      .Attr("quant_axis", 0);
  for (const char* type : {"fake_quantize_moving_average_abs_max",
                           "fake_quantize_dequantize_moving_average_abs_max"}) {
    Averaging(Quantizer(type, "the moving average of its largest magnitude, or in tests by InScale",
                        MovingScale)
                  .Input("InScale", kFloats, kNoGrad));
  }
  Quantizer("fake_quantize_range_abs_max",
            "its largest magnitude in the last window_size steps, or in tests by InScale",
            WindowScale)
      .Input("InScale", kFloats)
      .Input("Iter", kIntegers, kOptional)
      .Input("InScales", kFloats, kOptional)
      .Output("OutScales", kOptional)
      .Attr("window_size", 10000)
      .Attr("is_test", false);

  Averaging(Op("moving_average_abs_max_scale")
                .Doc("Passes X on, and keeps a moving average of its largest magnitude.")
                .Input("X", kFloats)
                .Output("Out", kOptional)
                .Output("OutScale", kNoGrad))
      .GradientReads({"X", "InAccum", "InState"})
      .Gradient(StraightThrough)
      .InferShape([](ShapeContext& ctx) {
        InferScaleState(ctx);
        ctx.Set("Out", ctx.Input("X"));
      })
      .Decompose({"prim.reduce_max"}, [](Builder& b) {
        Observe(b, MovingScale);
        b.Set("Out", b.In("X"));
      });

  Linear("quantize_linear",
         "The levels of X by Scale, or in training by its largest magnitude, plus ZeroPoint.",
         kFloats)
      .NotDifferentiable()
      .InferShape([](ShapeContext& ctx) {
        CheckLevels(ctx);
        InferScaleState(ctx);
        ctx.Set("Y", ctx.Input("X"));
      })
      .Decompose({"prim.rint"}, [](Builder& builder) {
        const ScaleRule rule = [](Builder& b) {
          return b.Bool("is_test") ? b.In("Scale") : AbsMax(b);
        };
        builder.Set("Y", Quantized(builder, Observe(builder, rule)));
      });
  Linear("dequantize_linear", "(X - ZeroPoint) * Scale over the top level of bit_length bits.",
         kReals)
      .InferShape([](ShapeContext& ctx) {
        CheckLevels(ctx);
        ctx.Set("Y", Dequantized(ctx));
      })
      .Decompose({"prim.mul"}, [](Builder& b) {
        const Value x = Levels(b);
        const Value unit = Along(b, b.In("Scale"), QuantAxis(b), x) / TopLevel(b.Int("bit_length"));
        b.Set("Y",
              Cast((x - Along(b, b.In("ZeroPoint"), QuantAxis(b), x)) * unit, b.Output("Y").dtype));
      });

  for (const char* type : {"fake_dequantize_max_abs", "dequantize_abs_max"}) {
    Op(type)
        .Doc("X * Scale / max_range.")
        .Input("X", kReals)
        .Input("Scale", kFloats)
        .Output("Out")
        .RequiredAttr("max_range", AttrType::kFloat)
        .InferShape([](ShapeContext& ctx) {
          OARLOCK_CHECK(ctx.Float("max_range") > 0, "max_range must be positive, but got ",
                        ctx.Float("max_range"));
          ctx.ExpectNumel("Scale", 1);
          ctx.Set("Out", Dequantized(ctx));
        })
        .Decompose({"prim.mul"}, [](Builder& b) {
          const Value x = Levels(b);
          b.Set("Out", Cast(x * (Along(b, b.In("Scale"), -1, x) / b.Float("max_range")),
                            b.Output("Out").dtype));
        });
  }

  Op("fake_channel_wise_dequantize_max_abs")
      .Doc("X times each of Scales over its top level. The first has a number for each channel.")
      .Input("X", kReals)
      .Input("Scales", kFloats, kList)
      .Output("Out")
      .Attr("quant_bits", Ints{8})
      .Attr("quant_axis", 0)
      .Attr("x_num_col_dims", 1)
      .InferShape(InferChannelDequantizer)
      .Decompose({"prim.mul"}, [](Builder& b) {
        Value x = Levels(b);
        for (size_t i = 0; i < b.Count("Scales"); ++i)
          x = x * (Along(b, b.In("Scales", i), ChannelScalesAxis(b), x) /
                   TopLevel(b.IntList("quant_bits")[i]));
        b.Set("Out", Cast(x, b.Output("Out").dtype));
      });
}

}  // namespace oarlock
