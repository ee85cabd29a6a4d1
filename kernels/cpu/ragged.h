#pragma once

#include "framework/kernel.h"

// For kernels that select rows by data, and are not compiled for each dtype.
namespace oarlock::cpu {

// The elements of a tensor of float32 or float64.
Floats ReadFloats(const KernelContext& ctx, std::string_view slot, size_t index = 0);

// Where the rows of each sequence begin, by the input `counts`, or else the LoD, or else as one.
Ints RowOffsets(const KernelContext& ctx, std::string_view slot, std::string_view counts = {},
                size_t index = 0);

// Converts to the output's dtype, and allocates it if its rows were unknown. Passes if the op has
// no such output, or nothing reads it.
void Write(const KernelContext& ctx, std::string_view slot, const Floats& values, LoD lod = {},
           size_t index = 0);
// One sequence for each element of `sequences`.
void WriteSequences(const KernelContext& ctx, std::string_view slot,
                    const std::vector<Floats>& sequences, size_t index = 0);
// How many rows of `width` each has.
Floats RowCounts(const std::vector<Floats>& sequences, int64_t width);

// Leaves the `most` of these indices that have the highest scores, or all if that is negative, best
// first. Ties keep their order, and NaN is the lowest.
void KeepBest(Ints& indices, std::span<const double> scores, int64_t most = -1);
// The indices of the scores above the threshold, as KeepBest leaves them.
Ints BestAbove(std::span<const double> scores, double threshold, int64_t most);

}  // namespace oarlock::cpu
