#pragma once

// All that a file of secure ops needs.
#include "operators/declare.h"
#include "operators/mpc/functions.h"

namespace oarlock::mpc {

inline constexpr DataTypes kShares{DataType::kInt64};

// `rule` is its decomposition.
OpDeclaration SecureOp(std::string_view type, std::string_view doc, BuildRule rule);

// The shape of the secret, after checking that the input has two words of it along `axis`.
Shape SecretShape(const OpContext& ctx, std::string_view slot, size_t index = 0, int64_t axis = 0);
TensorMeta SharesOf(const Shape& secret);
// Checks the secrets as the plain op of this type does, and gives shares of its outputs.
void InferAsPlain(ShapeContext& ctx, std::string_view type);
ShapeRule AsPlain(std::string_view type);

inline Secret In(const Builder& b, std::string_view slot) { return {b.In(slot)}; }
inline Secret Grad(const Builder& b, std::string_view output) { return {b.Grad(output)}; }
// These round the secret.
void Set(Builder& b, std::string_view slot, const Secret& x);
void SetGrad(Builder& b, std::string_view input, const Secret& x);

// The one element of a public input, or else the attribute. It keys the binding.
double NumberFrom(const OpContext& ctx, std::string_view slot, std::string_view attr);
// x, after the parties have compared such an input.
Secret AgreeingOn(const Builder& b, std::string_view slot, const Secret& x);

}  // namespace oarlock::mpc
