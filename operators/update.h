#pragma once

#include "operators/declare.h"

// What the optimizer ops share. Each takes Param, Grad and some states, and gives new ones.
namespace oarlock {

// Each of `states` is like Param, and each of `scalars` has one element. An input that has an
// output named after it comes back there.
ShapeRule CarriedStates(Strings states, Strings scalars);
// The same, and Grad is like Param. With `same_types`, so is every input's dtype.
ShapeRule Update(Strings states, Strings scalars, bool same_types);

// Declares Param, Grad, the states and their outputs.
OpDeclaration Updater(std::string_view type, std::string_view doc, const Strings& states,
                      unsigned param_flags, unsigned grad_flags);

// The weights to update: the float32 master copy, if there is one.
Value Weights(const Builder& b);
// An input in the dtype of the weights.
Value Like(const Builder& b, std::string_view slot);
Value DenseGrad(const Builder& b);
Value Rate(const Builder& b);

// A moving average, which keeps this share of the old value.
Value Blend(Value old, Value fresh, double kept);
// `next`, but `old` in the rows that a sparse Grad does not have.
Value InRowsOfGrad(const Builder& b, Value next, Value old);

// Sets the output of this input.
void Store(Builder& b, std::string_view slot, Value value);
void StoreWeights(Builder& b, Value weights);

}  // namespace oarlock
