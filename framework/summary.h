#pragma once

#include "framework/op_context.h"

// For shapes that follow from a few facts about an input, such as its longest sequence. Asking
// makes the Plan compute the input first, and bind anew whenever the summary changes. While a
// Program is being built there is none.
namespace oarlock {

// It must not throw.
using Summary = Ints (*)(const Tensor&);

// What a ValueTable also is, if it knows its values.
class Summarizer {
 public:
  virtual ~Summarizer() = default;
  virtual Ints Summarize(ValueId id, Summary summary) = 0;
};

std::optional<Ints> SummaryOfElements(const OpContext& ctx, std::string_view slot, Summary summary);

// Of the innermost sequences' lengths: the largest, and their greatest common divisor.
std::optional<int64_t> LongestLength(const OpContext& ctx, std::string_view slot);
std::optional<int64_t> CommonDivisorOfLengths(const OpContext& ctx, std::string_view slot);
// All the lengths at one level, so that every new LoD binds anew.
std::optional<Ints> Lengths(const OpContext& ctx, std::string_view slot, int64_t level = -1);

}  // namespace oarlock
