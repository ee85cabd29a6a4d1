// Constants and random numbers.
#include <charconv>

#include "operators/declare.h"

namespace oarlock {
namespace {

void InferFromShape(ShapeContext& ctx) {
  const GivenInts shape = IntsFrom(ctx, {"ShapeTensor", "ShapeTensorList"}, "shape");
  OARLOCK_CHECK(!shape.known || IsKnown(shape.values), "shape must have no negative size, but got ",
                shape.values);
  ctx.ExpectNumel("ValueTensor", 1);
  ctx.Set("Out", {ctx.Type("dtype"), shape.values});
}

OpDeclaration FromShape(std::string_view type, std::string_view doc) {
  return Op(type)
      .Doc(doc)
      .Input("ShapeTensor", kIntegers, kSizes)
      .Input("ShapeTensorList", kIntegers, kSizes | kList)
      .Output("Out")
      .Attr("shape", Ints{})
      .Attr("dtype", DataType::kFloat32)
      .MovesData()
      .InferShape(InferFromShape);
}

template <class T>
std::optional<T> Parse(const std::string& text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(value)
                                                                  : std::nullopt;
}

// str_value exists because a double cannot hold every int64.
Value FillValue(const Builder& b, DataType dtype) {
  if (const Value given = b.In("ValueTensor")) return Cast(Reshape(given, {}), dtype);
  if (!b.HasAttr("str_value") || b.String("str_value").empty()) {
    return Constant(b, {}, dtype, Floats{b.HasAttr("value") ? b.Float("value") : 0});
  }
  const std::string& text = b.String("str_value");
  if (const auto whole = Parse<int64_t>(text)) return Constant(b, {}, dtype, Ints{*whole});
  if (const auto huge = Parse<uint64_t>(text); huge && dtype == DataType::kUInt64) {
    return Constant(b, {}, dtype, Ints{static_cast<int64_t>(*huge)});
  }
  if (const auto number = Parse<double>(text)) return Constant(b, {}, dtype, Floats{*number});
  Fail(ErrorKind::kValue, {"str_value must be a number, but got '", text, "'"});
}

void Fill(Builder& b) {
  b.Set("Out", Broadcast(FillValue(b, b.Output("Out").dtype), b.Output("Out").shape));
}

void InferBatchSizeLike(ShapeContext& ctx) {
  const TensorMeta& input = ctx.Input("Input");
  const int64_t axis = NormalizeAxis(ctx.Int("input_dim_idx"), input.rank(), "input_dim_idx");
  const int64_t size =
      axis == 0 && !input.lod.empty() ? input.lod.sequences.back() : input.shape[axis];
  Shape shape = ctx.IntList("shape");
  int64_t& batch =
      shape.at(NormalizeAxis(ctx.Int("output_dim_idx"), std::ssize(shape), "output_dim_idx"));
  batch = 0;
  OARLOCK_CHECK(IsKnown(shape), "only the batch size in shape may be negative, but got ",
                ctx.IntList("shape"));
  batch = size;
  ctx.Set("Out", {ctx.Type("dtype"), shape});
}

OpDeclaration BatchSizeLike(std::string_view type, std::string_view doc) {
  return Op(type)
      .Doc(doc)
      .Input("Input", kAnyType, kNoGrad)
      .Output("Out")
      .RequiredAttr("shape", AttrType::kInts)
      .Attr("input_dim_idx", 0)
      .Attr("output_dim_idx", 0)
      .Attr("dtype", DataType::kFloat32)
      .MovesData()
      .InferShape(InferBatchSizeLike);
}

OpDeclaration Like(std::string_view type, std::string_view doc, DataTypes dtypes = kAnyType) {
  return Op(type)
      .Doc(doc)
      .Input("X", dtypes, kNoGrad)
      .Output("Out")
      .MovesData()
      .InferShape(SameAs("X"));
}

void AssignValue(Builder& b) {
  const TensorMeta& out = b.Output("Out");
  for (const char* name : {"bool_values", "int32_values", "int64_values"}) {
    if (!b.IntList(name).empty())
      return b.Set("Out", Constant(b, out.shape, out.dtype, b.IntList(name)));
  }
  b.Set("Out", Constant(b, out.shape, out.dtype, b.FloatList("fp32_values")));
}

void InferAssignValue(ShapeContext& ctx) {
  const Shape& shape = ctx.IntList("shape");
  size_t count = ctx.FloatList("fp32_values").size();
  for (const char* name : {"bool_values", "int32_values", "int64_values"})
    count += ctx.IntList(name).size();
  OARLOCK_CHECK(IsKnown(shape) && Numel(shape) == static_cast<int64_t>(count), "the shape ", shape,
                " does not hold the ", count, " values that it got");
  ctx.Set("Out", {ctx.Type("dtype"), shape});
}

// `distribution` is one of prim.random's, and `a` and `b` name the attributes of its parameters.
OpDeclaration Sampler(OpDeclaration op, const char* distribution, const char* a, const char* b) {
  return op.Attr("seed", 0).Random().Decompose({"prim.random"}, [=](Builder& builder) {
    const TensorMeta& out = builder.Output("Out");
    OARLOCK_CHECK_AS(kType, kFloats.Has(out.dtype), "dtype must be among ", kFloats, ", but got ",
                     out.dtype);
    const Value drawn = CallAll(builder.emitter(), "prim.random", {},
                                {{"distribution", distribution},
                                 {"shape", out.shape},
                                 {"dtype", Widened(out.dtype)},
                                 {"a", builder.Float(a)},
                                 {"b", builder.Float(b)},
                                 {"seed", builder.Int("seed")},
                                 {"seeded", builder.Int("seed") != 0}})[0];
    Value result = Cast(drawn, out.dtype);
    if (builder.HasAttr("diag_num") && builder.Int("diag_num") > 0) {
      const int64_t count = builder.Int("diag_num");
      const int64_t step = builder.Int("diag_step");
      OARLOCK_CHECK(0 <= step && MultiplySizes(count - 1, AddSizes(step, 1)) < out.numel(),
                    "a diagonal of ", count, " with diag_step ", step, " does not fit into ", out);
      Ints on_diagonal(out.numel(), 0);
      for (int64_t i = 0; i < count; ++i) on_diagonal[i * (step + 1)] = 1;
      result = Where(Constant(builder, out.shape, DataType::kBool, on_diagonal),
                     builder.Float("diag_val"), result);
    }
    builder.Set("Out", result);
  });
}

void Uniform(OpDeclaration op) {
  Sampler(op, "uniform", "min", "max")
      .Attr("min", -1.0)
      .Attr("max", 1.0)
      .Attr("diag_num", 0)
      .Attr("diag_step", 0)
      .Attr("diag_val", 1.0);
}

void Normal(OpDeclaration op, const char* distribution = "normal") {
  Sampler(op, distribution, "mean", "std").Attr("mean", 0.0).Attr("std", 1.0);
}

void InferRandom(ShapeContext& ctx) {
  const std::string& kind =
      ctx.Choice("distribution", {"uniform", "normal", "truncated_normal", "keep"});
  const DataTypes allowed = kind == "keep" ? kBools : kWideFloats;
  OARLOCK_CHECK_AS(kType, allowed.Has(ctx.Type("dtype")), "dtype must be among ", allowed,
                   ", but got ", ctx.Type("dtype"));
  const double least = kind == "uniform" ? ctx.Float("a") : 0;
  OARLOCK_CHECK(ctx.Float("b") >= least, kind == "uniform" ? "max" : "std", " must be at least ",
                least, ", but got ", ctx.Float("b"));
  ctx.ExpectNumel("Seed", 1);
  ctx.Set("Out", {ctx.Type("dtype"), ctx.IntList("shape")});
}

// The factor for what dropout lets through.
double DropoutScale(const OpContext& ctx) {
  const double p = ctx.Float("dropout_prob");
  const bool upscale = ctx.Choice("dropout_implementation",
                                  {"downgrade_in_infer", "upscale_in_train"}) == "upscale_in_train";
  OARLOCK_CHECK(0 <= p && p <= 1, "dropout_prob must be in [0, 1], but got ", p);
  if (ctx.Bool("is_test")) return upscale ? 1 : 1 - p;
  return upscale && p < 1 ? 1 / (1 - p) : 1;
}

// dropout_nd's mask varies only along the axes that it lists.
Shape MaskShape(const OpContext& ctx) {
  const Shape& full = ctx.Input("X").shape;
  if (!ctx.HasAttr("axis") || ctx.IntList("axis").empty()) return full;
  Shape shape(full.size(), 1);
  for (const int64_t axis : NormalizeAxes(ctx.IntList("axis"), std::ssize(full), "axis"))
    shape[axis] = full[axis];
  return shape;
}

void DecomposeDropout(Builder& b) {
  const Value x = b.In("X");
  const Value scaled = x * DropoutScale(b);
  if (b.Bool("is_test")) {
    b.Set("Out", scaled);
    return b.Set("Mask", Full(b, MaskShape(b), DataType::kUInt8, 1));
  }
  const Value keep = CallAll(b.emitter(), "prim.random", b.Ins("Seed"),
                             {{"distribution", "keep"},
                              {"shape", MaskShape(b)},
                              {"dtype", DataType::kBool},
                              {"a", b.Float("dropout_prob")},
                              {"seed", b.Int("seed")},
                              {"seeded", b.Bool("fix_seed")}})[0];
  b.Set("Out", Where(keep, scaled, 0));
  b.Set("Mask", Cast(keep, DataType::kUInt8));
}

OpDeclaration Dropout(std::string_view type, std::string_view doc) {
  return Op(type)
      .Doc(doc)
      .Input("X", kFloats)
      .Input("Seed", kIntegers, kSizes)
      .Output("Out")
      .Output("Mask", kIntermediate | kNoGrad)
      .Attr("dropout_prob", 0.5)
      .Attr("is_test", false)
      .Attr("fix_seed", false)
      .Attr("seed", 0)
      .Attr("dropout_implementation", "downgrade_in_infer")
      .Random()
      .InferShape([](ShapeContext& ctx) {
        DropoutScale(ctx);
        ctx.Set("Out", ctx.Input("X"));
        ctx.Set("Mask", {DataType::kUInt8, MaskShape(ctx)});
      })
      .Decompose({"prim.random"}, DecomposeDropout)
      .Gradient([](Builder& b) {
        const Value scaled = b.Grad("Out") * DropoutScale(b);
        if (b.Bool("is_test")) return b.SetGrad("X", scaled);
        OARLOCK_CHECK(b.Has("Mask"), "input Mask is missing: the forward op must name that output");
        b.SetGrad("X", Where(Cast(b.In("Mask"), DataType::kBool), scaled, 0));
      });
}

}  // namespace

OARLOCK_REGISTER() {
  FromShape("fill_constant",
            "A tensor full of ValueTensor, or else of str_value, or else of value.")
      .Input("ValueTensor", kAnyType, kOptional)
      .Attr("value", 0.0)
      .Attr("str_value", "")
      .Attr("place_type", -1)
      .Decompose({"prim.broadcast"}, Fill);

  FromShape("empty", "A tensor whose elements are not to be relied on.")
      .Decompose({"prim.broadcast"}, Fill);

  BatchSizeLike("fill_constant_batch_size_like",
                "A constant whose size along output_dim_idx is Input's along input_dim_idx.")
      .Attr("value", 0.0)
      .Attr("str_value", "")
      .Decompose({"prim.broadcast"}, Fill);

  Like("fill_zeros_like", "Zeros like X.").Decompose({"prim.broadcast"}, Fill);
  Like("fill_zeros_like2", "Zeros like X, whatever `dtype` says.")
      .Attr("dtype", DataType::kFloat32)
      .Decompose({"prim.broadcast"}, Fill);

  Like("fill_any_like", "A tensor of X's shape that is full of `value`. A dtype of -1 means X's.")
      .Attr("value", 0.0)
      .Attr("dtype", -1)
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.Input("X");
        ctx.Set("Out", ctx.Int("dtype") == -1 ? x : x.WithType(ctx.Type("dtype")));
      })
      .Decompose({"prim.broadcast"}, Fill);

  Op("assign_value")
      .Doc("The values of whichever list is given. fp32_values keeps double precision.")
      .Output("Out")
      .RequiredAttr("shape", AttrType::kInts)
      .RequiredAttr("dtype", AttrType::kInt)
      .Attr("bool_values", Ints{})
      .Attr("fp32_values", Floats{})
      .Attr("int32_values", Ints{})
      .Attr("int64_values", Ints{})
      .InferShape(InferAssignValue)
      .Decompose({"prim.constant"}, AssignValue);

  Op("prim.random")
      .Doc(
          "uniform in [a, b); normal or truncated_normal of mean a and deviation b; or keep, "
          "which is false with chance a. A Seed, or `seed` if seeded, repeats the same numbers.")
      .Input("Seed", kIntegers, kSizes)
      .Output("Out")
      .RequiredAttr("distribution", AttrType::kString)
      .RequiredAttr("shape", AttrType::kInts)
      .RequiredAttr("dtype", AttrType::kInt)
      .Attr("a", 0.0)
      .Attr("b", 1.0)
      .Attr("seed", 0)
      .Attr("seeded", false)
      .Random()
      .InferShape(InferRandom);

  Uniform(FromShape("uniform_random",
                    "Uniform numbers in [min, max). A seed of 0 draws new ones on each run."));
  Uniform(
      BatchSizeLike("uniform_random_batch_size_like", "uniform_random with Input's batch size."));
  Uniform(Like("uniform_random_inplace", "uniform_random in a tensor like X.", kFloats));
  Normal(FromShape("gaussian_random", "Normal numbers."));
  Normal(
      BatchSizeLike("gaussian_random_batch_size_like", "gaussian_random with Input's batch size."));
  Normal(
      FromShape("truncated_gaussian_random", "Normal numbers within two deviations of the mean."),
      "truncated_normal");

  Dropout("dropout",
          "Zeroes elements with chance dropout_prob in training, and rescales in training or in "
          "tests.");
  Dropout("dropout_nd", "dropout, with one draw for all elements that agree along the listed axes.")
      .Attr("axis", Ints{});
}

}  // namespace oarlock
