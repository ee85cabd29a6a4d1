#include "operators/window.h"

#include <algorithm>

#include "framework/registry.h"

namespace oarlock {
namespace {

// Keeps products of two of them, and sums of a few, within 64 bits.
constexpr int64_t kLargest = int64_t{1} << 30;

void CheckList(const Ints& values, int64_t count, int64_t least, std::string_view name) {
  const auto valid = [&](int64_t value) { return least <= value && value <= kLargest; };
  OARLOCK_CHECK(std::ssize(values) == count && std::all_of(values.begin(), values.end(), valid),
                name, " must be ", count, " numbers from ", least, " to ", kLargest, ", but got ",
                values);
}

Ints ExplicitPads(const Ints& paddings, int64_t rank) {
  CheckList(paddings, std::ssize(paddings) == 2 * rank ? 2 * rank : rank, 0, "paddings");
  if (std::ssize(paddings) == rank) return Concatenated(paddings, paddings);
  Ints pads(2 * rank);
  for (int64_t i = 0; i < 2 * rank; ++i) pads[i % 2 * rank + i / 2] = paddings[i];
  return pads;
}

// Paddle drops the dilation here, and saved models rely on the shapes that follow from it.
void PadToSame(Window& window) {
  window.dilations.assign(window.rank(), 1);
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t size = window.image[axis];
    const int64_t stride = window.strides[axis];
    const int64_t last = size == kUnknown ? stride : (size + stride - 1) % stride + 1;
    const int64_t total = std::max<int64_t>(window.kernel[axis] - last, 0);
    window.pads[axis] = total / 2;
    window.pads[window.rank() + axis] = total - total / 2;
  }
}

}  // namespace

Window Window::Of(const OpContext& ctx) {
  Window window{ctx.IntList("image"),     ctx.IntList("kernel"), ctx.IntList("strides"),
                ctx.IntList("dilations"), ctx.IntList("pads"),   ctx.Int("groups")};
  CheckList(window.image, window.rank(), 0, "the image's size");
  CheckList(window.kernel, window.rank(), 1, "the kernel's size");
  window.Check();
  return window;
}

Window Window::FromPaddle(const OpContext& ctx, Shape image, Shape kernel) {
  const auto rank = std::ssize(image);
  Window window{
      std::move(image),       std::move(kernel),
      ctx.IntList("strides"), ctx.HasAttr("dilations") ? ctx.IntList("dilations") : Ints(rank, 1),
      Ints(2 * rank, 0),      ctx.HasAttr("groups") ? ctx.Int("groups") : 1};
  window.Check();
  const std::string algorithm = ctx.HasAttr("padding_algorithm")
                                    ? ctx.Choice("padding_algorithm", {"EXPLICIT", "SAME", "VALID"})
                                    : "EXPLICIT";
  if (algorithm == "EXPLICIT") window.pads = ExplicitPads(ctx.IntList("paddings"), rank);
  if (algorithm == "SAME") PadToSame(window);
  return window;
}

int64_t Window::extent(int64_t axis) const {
  return kernel[axis] == kUnknown ? kUnknown : dilations[axis] * (kernel[axis] - 1) + 1;
}

void Window::Check() const {
  OARLOCK_CHECK(1 <= rank() && rank() <= 3, "a window has 1 to 3 axes, but the image is ", image);
  CheckList(image, rank(), kUnknown, "the image's size");
  CheckList(kernel, rank(), IsKnown(kernel) ? 1 : kUnknown, "the kernel's size");
  CheckList(strides, rank(), 1, "strides");
  CheckList(dilations, rank(), 1, "dilations");
  CheckList(pads, 2 * rank(), -kLargest, "pads");
  OARLOCK_CHECK(groups >= 1, "groups must be 1 or more, but got ", groups);
}

Shape Window::Positions(bool ceil_mode) const {
  Shape positions(rank(), kUnknown);
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (image[axis] == kUnknown || kernel[axis] == kUnknown) continue;
    const int64_t slack = image[axis] + pad_before(axis) + pad_after(axis) - extent(axis) +
                          (ceil_mode ? strides[axis] - 1 : 0);
    OARLOCK_CHECK(slack >= 0, "the kernel ", kernel, " with dilations ", dilations,
                  " does not fit the input's size ", image, " with pads ", pads);
    positions[axis] = slack / strides[axis] + 1;
  }
  return positions;
}

Value Window::Apply(std::string_view primitive, std::initializer_list<Value> inputs,
                    AttributeList more) const {
  Attributes attrs{{"image", image},         {"kernel", kernel}, {"strides", strides},
                   {"dilations", dilations}, {"pads", pads},     {"groups", groups}};
  for (const auto& [name, value] : more) attrs.emplace(name, value);
  const OpDef& def = GetOp(primitive);
  Slots<Value> slots;
  for (const Value& input : inputs) slots.push_back(input ? Values{input} : Values{});
  slots.resize(def.inputs.size());
  return inputs.begin()->emitter->Apply(def, attrs, std::move(slots))[0][0];
}

OpDeclaration WindowPrimitive(std::string_view type) {
  OpDeclaration op = Op(type);
  for (const char* name : {"image", "kernel", "strides", "dilations", "pads"}) {
    op.RequiredAttr(name, AttrType::kInts);
  }
  return op.Attr("groups", 1);
}

}  // namespace oarlock
