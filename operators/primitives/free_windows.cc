// Convolutions and pooling over images of any size, with ONNX's rules for padding. Each becomes a
// primitive with a fixed Window when a Plan is bound.
#include <algorithm>

#include "operators/declare.h"
#include "operators/moves.h"
#include "operators/window.h"

namespace oarlock {
namespace {

Shape Spatial(const TensorMeta& meta) { return Dims(meta.shape, 2, meta.rank()); }

Ints ListOr(const OpContext& ctx, std::string_view name, int64_t count, int64_t usual) {
  const Ints& given = ctx.IntList(name);
  OARLOCK_CHECK(given.empty() || std::ssize(given) == count, name, " must be ", count,
                " numbers for X of ", ctx.Input("X"), ", but got ", given);
  return given.empty() ? Ints(count, usual) : given;
}

const std::string& PadMode(const OpContext& ctx) {
  return ctx.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

// With the pads as they are given.
Window GivenWindow(const OpContext& ctx, Shape kernel) {
  const int64_t rank = ctx.Input("X").rank() - 2;
  Window window{Spatial(ctx.Input("X")),
                std::move(kernel),
                ListOr(ctx, "strides", rank, 1),
                ListOr(ctx, "dilations", rank, 1),
                PadMode(ctx) == "NOTSET" ? ListOr(ctx, "pads", 2 * rank, 0) : Ints(2 * rank, 0),
                ctx.HasAttr("groups") ? ctx.Int("groups") : 1};
  window.Check();
  return window;
}

void SharePads(Window& window, int64_t axis, int64_t total, bool more_after) {
  const int64_t less = total >= 0 ? total / 2 : (total - 1) / 2;
  window.pads[axis] = more_after ? less : total - less;
  window.pads[window.rank() + axis] = total - window.pads[axis];
}

Window SlidingWindow(const OpContext& ctx, Shape kernel) {
  Window window = GivenWindow(ctx, std::move(kernel));
  for (int64_t axis = 0; PadMode(ctx).starts_with("SAME") && axis < window.rank(); ++axis) {
    const int64_t stride = window.strides[axis];
    const int64_t last = (window.image[axis] + stride - 1) % stride + 1;
    SharePads(window, axis, std::max<int64_t>(window.extent(axis) - last, 0),
              PadMode(ctx) == "SAME_UPPER");
  }
  return window;
}

// The window of the convolution that this is the transpose of.
Window TransposedWindow(const OpContext& ctx) {
  Window window = GivenWindow(ctx, Spatial(ctx.Input("Filter")));
  const Ints extra = ListOr(ctx, "output_padding", window.rank(), 0);
  const Ints wanted = ListOr(ctx, "output_shape", window.rank(), kUnknown);
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t stride = window.strides[axis];
    OARLOCK_CHECK(0 <= extra[axis] && extra[axis] < std::max(stride, window.dilations[axis]),
                  "output_padding must be from 0 to below the stride or dilation, but got ", extra);
    int64_t& size = window.image[axis];
    if (size == kUnknown || window.kernel[axis] == kUnknown) {
      size = wanted[axis];
      continue;
    }
    const int64_t whole = (size - 1) * stride + window.extent(axis) + extra[axis];
    const int64_t fixed = wanted[axis] != kUnknown           ? wanted[axis]
                          : PadMode(ctx).starts_with("SAME") ? size * stride
                                                             : kUnknown;
    if (fixed != kUnknown) {
      SharePads(window, axis, std::max<int64_t>(whole - fixed, 0), PadMode(ctx) == "SAME_UPPER");
      window.pads[window.rank() + axis] = whole - fixed - window.pads[axis];
    }
    size = whole - window.pad_before(axis) - window.pad_after(axis);
    OARLOCK_CHECK(size >= 0, "the pads ", window.pads, " leave nothing of the result for X of ",
                  ctx.Input("X"));
    window.pads[window.rank() + axis] -= extra[axis];
  }
  window.Check();
  return window;
}

void InferConvolution(ShapeContext& ctx, bool transposes) {
  const TensorMeta& x = ctx.InputOfRank("X", 3, 5);
  const TensorMeta& filter = ctx.InputOfRank("Filter", x.rank(), x.rank());
  const Window window = transposes ? TransposedWindow(ctx) : SlidingWindow(ctx, Spatial(filter));
  const int64_t grouped = MultiplySizes(filter.shape[1], window.groups);
  const int64_t outputs = transposes ? grouped : filter.shape[0];
  OARLOCK_CHECK(MayEqual(x.shape[1], transposes ? filter.shape[0] : grouped) &&
                    (filter.shape[0] == kUnknown || filter.shape[0] % window.groups == 0),
                "the channels of X, ", x, ", do not fit the Filter ", filter, " in ", window.groups,
                " groups");
  for (const char* slot : {"Filter", "Bias"}) ctx.ExpectSameType(slot, "X");
  ctx.ExpectShape("Bias", {outputs});
  ctx.Set("Out", {x.dtype, Concatenated({x.shape[0], outputs},
                                        transposes ? window.image : window.Positions())});
}

Shape PooledSizes(const OpContext& ctx, const Window& window) {
  Shape sizes = window.Positions(ctx.Bool("ceil_mode") && PadMode(ctx) == "NOTSET");
  for (int64_t axis = 0; ctx.Bool("ceil_mode") && axis < window.rank(); ++axis) {
    // No window starts behind the image.
    if (sizes[axis] > 1 &&
        (sizes[axis] - 1) * window.strides[axis] >= window.image[axis] + window.pad_before(axis)) {
      --sizes[axis];
    }
  }
  return sizes;
}

OpDeclaration Sliding(std::string_view type, std::string_view doc) {
  return Op(type)
      .Doc(doc)
      .Input("X", kFloats)
      .Output("Out")
      .Attr("strides", Ints{})
      .Attr("dilations", Ints{})
      .Attr("pads", Ints{})
      .Attr("auto_pad", "NOTSET");
}

OpDeclaration Convolution(std::string_view type, std::string_view doc, bool transposes) {
  return Sliding(type, doc)
      .Input("Filter", kFloats)
      .Input("Bias", kFloats, kOptional)
      .Attr("groups", 1)
      .InferShape([transposes](ShapeContext& ctx) { InferConvolution(ctx, transposes); });
}

}  // namespace

OARLOCK_REGISTER() {
  Convolution("prim.convolve", "prim.conv over an image of any size.", false)
      .Decompose({"prim.conv"}, [](Builder& b) {
        b.Set("Out", SlidingWindow(b, Spatial(b.Input("Filter")))
                         .Apply("prim.conv", {b.In("X"), b.In("Filter"), b.In("Bias")}));
      });

  Convolution("prim.deconvolve", "The transpose of prim.convolve, plus Bias.", true)
      .Attr("output_padding", Ints{})
      .Attr("output_shape", Ints{})
      .Decompose({"prim.conv_transpose"}, [](Builder& b) {
        // Negative pads would keep it from the libraries' kernels.
        Window window = TransposedWindow(b);
        Ints starts(window.rank() + 2, 0);
        for (int64_t i = 0; i < 2 * window.rank(); ++i) {
          const int64_t cut = std::max<int64_t>(-window.pads[i], 0);
          if (i < window.rank()) starts[i + 2] = cut;
          window.image[i % window.rank()] -= cut;
          window.pads[i] += cut;
        }
        const Value image = Pad(window.Apply("prim.conv_transpose", {b.In("X"), b.In("Filter")}),
                                starts, b.Output("Out").shape, 0);
        b.Set("Out", b.Has("Bias") ? image + PerChannel(b.In("Bias"), image) : image);
      });

  Sliding("prim.pool_by", "prim.pool over an image of any size.")
      .RequiredAttr("kernel", AttrType::kInts)
      .RequiredAttr("mode", AttrType::kString)
      .Attr("ceil_mode", false)
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.InputOfRank("X", 3, 5);
        ctx.Choice("mode", {"max", "mean", "mean_with_pads"});
        const Window window = SlidingWindow(ctx, ctx.IntList("kernel"));
        OARLOCK_CHECK(IsKnown(window.kernel) && window.dilations == Ints(window.rank(), 1),
                      "the kernel must be sizes and dilations 1, but got ", window.kernel, " and ",
                      window.dilations);
        ctx.Set("Out", {x.dtype, Concatenated(Dims(x.shape, 0, 2), PooledSizes(ctx, window))});
      })
      .Decompose({"prim.pool"}, [](Builder& b) {
        b.Set("Out",
              SlidingWindow(b, b.IntList("kernel"))
                  .Apply("prim.pool", {b.In("X")},
                         {{"mode", b.String("mode")}, {"output", Spatial(b.Output("Out"))}}));
      });
}

}  // namespace oarlock
