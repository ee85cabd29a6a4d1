#include "operators/mpc/declare.h"

#include "operators/moves.h"

namespace oarlock::mpc {
namespace {

struct PlainValues final : ValueTable {
  const TensorMeta& Meta(ValueId id) const override { return metas[id]; }
  std::vector<TensorMeta> metas;
};

}  // namespace

OpDeclaration SecureOp(std::string_view type, std::string_view doc, BuildRule rule) {
  return Op(type).Doc(doc).OnShares().Decompose({"prim.mpc_reshare"}, std::move(rule));
}

Shape SecretShape(const OpContext& ctx, std::string_view slot, size_t index, int64_t axis) {
  const TensorMeta& x = ctx.Input(slot, index);
  OARLOCK_CHECK(x.rank() > axis && MayEqual(x.shape[axis], 2), "input ", slot,
                " must hold a party's two shares along axis ", axis, ", but got ", x);
  return Spliced(x.shape, axis, 1, {});
}

TensorMeta SharesOf(const Shape& secret) { return {DataType::kInt64, Concatenated({2}, secret)}; }

void InferAsPlain(ShapeContext& ctx, std::string_view type) {
  const OpDef& plain = GetOp(type);
  Attributes attrs = ctx.call().attrs;
  std::erase_if(attrs, [&](const auto& attr) { return plain.FindAttr(attr.first) == nullptr; });
  OpCall call{&plain, ResolveAttributes(plain, attrs)};
  PlainValues values;
  for (const SlotDef& slot : plain.inputs) {
    auto& ids = call.inputs.emplace_back();
    for (size_t i = 0; ctx.Has(slot.name, i); ++i) {
      const TensorMeta& given = ctx.Input(slot.name, i);
      ids.push_back(static_cast<ValueId>(values.metas.size()));
      values.metas.push_back({DataType::kFloat32, kShares.Has(given.dtype)
                                                      ? SecretShape(ctx, slot.name, i)
                                                      : given.shape});
    }
  }
  Slots<TensorMeta> outputs;
  try {
    outputs = InferOutputs(call, values);
  } catch (const Error& error) {
    Fail(error.kind(), {error.what(), ". These shapes are the secrets', without the axis of 2"});
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = plain.outputs[i].name;
    if (ctx.def().FindOutput(name) >= 0) ctx.Set(name, SharesOf(outputs[i][0].shape));
  }
}

ShapeRule AsPlain(std::string_view type) {
  return [type = std::string(type)](ShapeContext& ctx) { InferAsPlain(ctx, type); };
}

void Set(Builder& b, std::string_view slot, const Secret& x) {
  b.Set(slot, Reshape(Rounded(x).words, b.Output(slot).shape));
}

void SetGrad(Builder& b, std::string_view input, const Secret& x) { Set(b, GradName(input), x); }

double NumberFrom(const OpContext& ctx, std::string_view slot, std::string_view attr) {
  return ctx.Has(slot) ? ctx.FloatContents(slot)->front() : ctx.Float(attr);
}

Secret AgreeingOn(const Builder& b, std::string_view slot, const Secret& x) {
  // Encoding a public value is what compares it.
  return b.Has(slot) ? x + x.With(Times(Public(Reshape(b.In(slot), {}), 30), 0).words) : x;
}

}  // namespace oarlock::mpc
