#include "operators/rules.h"

#include <algorithm>
#include <utility>

namespace oarlock {

ShapeRule SameAs(std::string_view input) {
  return [slot = std::string(input)](ShapeContext& ctx) {
    ctx.Set(ctx.def().outputs.front().name, ctx.Input(slot));
  };
}

Shape BroadcastShapes(const Shape& a, const Shape& b) {
  Shape out = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = out[out.size() - shorter.size() + i];
    const int64_t other = shorter[i];
    OARLOCK_CHECK(size == 1 || other == 1 || MayEqual(size, other), "the shapes ", a, " and ", b,
                  " do not broadcast: ", size, " is not ", other);
    if (size == 1 || (size == kUnknown && other != 1)) size = other;
  }
  return out;
}

Shape AlignAt(const Shape& shape, const Shape& other, int64_t axis) {
  if (axis == -1 || shape.size() >= other.size()) return shape;
  const auto rank = std::ssize(other);
  // Paddle lets trailing ones hang over the end.
  Shape aligned = shape;
  axis = axis < 0 ? axis + rank - std::ssize(shape) + 1 : axis;
  while (!aligned.empty() && aligned.back() == 1 && axis > rank - std::ssize(aligned))
    aligned.pop_back();
  OARLOCK_CHECK(0 <= axis && axis <= rank - std::ssize(aligned), "the shape ", shape,
                " does not fit into ", other, " at axis ", axis);
  aligned.resize(rank - axis, 1);
  return aligned;
}

TensorMeta BroadcastXY(const OpContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  const TensorMeta& y = ctx.Input("Y");
  const int64_t axis = ctx.HasAttr("axis") ? ctx.Int("axis") : -1;
  TensorMeta out{x.dtype,
                 BroadcastShapes(AlignAt(x.shape, y.shape, axis), AlignAt(y.shape, x.shape, axis))};
  for (const TensorMeta* input : {&y, &x}) {
    if (!input->lod.empty() && input->rank() == out.rank() && out.rank() > 0 &&
        MayEqual(input->shape[0], out.shape[0])) {
      out.lod = input->lod;
    }
  }
  return out;
}

DataType CommonType(const OpContext& ctx, std::string_view a, std::string_view b) {
  const DataType first = ctx.Input(a).dtype;
  const DataType second = ctx.Input(b).dtype;
  if (first == second) return first;
  OARLOCK_CHECK_AS(kType, kComplexes.Has(first) || kComplexes.Has(second), "inputs ", a, " and ", b,
                   " must have one dtype, but got ", ctx.Input(a), " and ", ctx.Input(b));
  constexpr DataTypes kDouble{DataType::kFloat64, DataType::kComplex128};
  return kDouble.Has(first) || kDouble.Has(second) ? DataType::kComplex128 : DataType::kComplex64;
}

GivenInts IntsFrom(const OpContext& ctx, std::initializer_list<std::string_view> slots,
                   std::string_view attr) {
  const Ints& declared = ctx.IntList(attr);
  for (const std::string_view slot : slots) {
    if (!ctx.Has(slot)) continue;
    if (std::optional<Ints> contents = ctx.IntContents(slot)) return {std::move(*contents)};
    int64_t count = 0;
    for (size_t i = 0; i < ctx.Count(slot); ++i)
      count = AddSizes(count, ctx.Input(slot, i).numel());
    if (count == kUnknown || count == std::ssize(declared)) return {declared, false};
    OARLOCK_CHECK(count <= 1 << 20, "input ", slot, " must be a short list, but has ", count,
                  " elements");
    return {Ints(count, kUnknown), false};
  }
  return {declared};
}

std::optional<int64_t> IntFrom(const OpContext& ctx, std::string_view slot, std::string_view attr) {
  if (!ctx.Has(slot)) return ctx.Int(attr);
  OARLOCK_CHECK(MayEqual(ctx.Input(slot).numel(), 1), "input ", slot,
                " must have 1 element, but got ", ctx.Input(slot));
  const std::optional<Ints> contents = ctx.IntContents(slot);
  return contents ? std::optional(contents->front()) : std::nullopt;
}

LoDMeta JoinedLoD(const OpContext& ctx, std::string_view slot) {
  Ints total(ctx.Input(slot).lod.sequences.size(), 0);
  for (size_t i = 0; i < ctx.Count(slot); ++i) {
    const Ints& part = ctx.Input(slot, i).lod.sequences;
    if (part.size() != total.size()) return {};
    std::transform(total.begin(), total.end(), part.begin(), total.begin(), AddSizes);
  }
  return {total};
}

Ints NormalizeAxes(const Ints& axes, int64_t rank, std::string_view what) {
  Ints sorted;
  for (const int64_t axis : axes) sorted.push_back(NormalizeAxis(axis, rank, what));
  std::sort(sorted.begin(), sorted.end());
  OARLOCK_CHECK(std::adjacent_find(sorted.begin(), sorted.end()) == sorted.end(), what,
                " must name each axis once, but got ", axes);
  return sorted;
}

bool ChannelsAreLast(const OpContext& ctx, std::string_view attr) {
  const std::string& layout = ctx.Choice(
      attr, {"NCHW", "NHWC", "NCDHW", "NDHWC", "NCL", "NLC", "NC", "AnyLayout", "ANYLAYOUT"});
  return layout.size() > 2 && layout.back() == 'C';
}

Shape ChannelsFirst(Shape shape, bool channels_are_last) {
  if (channels_are_last && shape.size() > 2)
    std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  return shape;
}

Shape ChannelsBack(Shape shape, bool channels_are_last) {
  if (channels_are_last && shape.size() > 2)
    std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  return shape;
}

Shape ResolveReshape(const Shape& from, const Shape& target) {
  const auto refuse = [&](const char* why) {
    Fail(ErrorKind::kValue, {"cannot reshape X from ", from, " to ", target, ": ", why});
  };
  if (std::count(target.begin(), target.end(), -1) > 1) refuse("only one size may be -1");
  // Copied sizes cancel on both sides, so that the rest is known even where they are not.
  Shape shape = target;
  Shape left = from;
  Shape taken;
  for (size_t i = 0; i < target.size(); ++i) {
    if (target[i] < -1) refuse("no size may be below -1");
    if (target[i] == 0 && i >= from.size()) refuse("a 0 has no axis to copy");
    if (target[i] == 0) shape[i] = std::exchange(left[i], 1);
    if (target[i] > 0) taken.push_back(target[i]);
  }
  const auto rest = std::find(target.begin(), target.end(), -1);
  if (rest != target.end() && Numel(left) != kUnknown) {
    shape[rest - target.begin()] = Numel(left) / Numel(taken);
  }
  if (!MayEqual(Numel(shape), Numel(from)) ||
      (Numel(left) != kUnknown && Numel(from) != 0 && Numel(left) % Numel(taken) != 0)) {
    refuse("the numbers of elements differ");
  }
  return shape;
}

Shape Permuted(const Shape& shape, const Ints& axes) {
  const auto rank = std::ssize(shape);
  OARLOCK_CHECK(std::ssize(NormalizeAxes(axes, rank, "axis")) == rank, "axis must order all ", rank,
                " axes of ", shape, ", but got ", axes);
  Shape permuted;
  for (const int64_t axis : axes) permuted.push_back(shape[NormalizeAxis(axis, rank)]);
  return permuted;
}

Shape WithSize(Shape shape, int64_t axis, int64_t size) {
  shape[NormalizeAxis(axis, std::ssize(shape))] = size;
  return shape;
}

Shape AtLeastRankOne(Shape shape) { return shape.empty() ? Shape{1} : std::move(shape); }

}  // namespace oarlock
