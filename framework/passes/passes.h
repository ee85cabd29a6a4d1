#pragma once

#include "framework/segment.h"

// The passes that bind a segment, in the order in which they run.
namespace oarlock {

// Turns graph ops from `begin` on into steps that have kernels, merging equal ones. It stops before
// control flow, before an op whose shape needs a value not yet computed, and after an op whose
// shape depends on data. `explain_missing` finishes the message about a variable that holds
// nothing. It takes no op from `limit` on. If `kept` names ops, those stay whole, and all others
// decompose if they can, whatever kernels there are.
Segment LowerSegment(const Graph& graph, size_t begin, size_t limit,
                     std::span<const Variable> frame, const PlaceChoice& place,
                     const std::function<std::string(const std::string&)>& explain_missing,
                     const Strings& kept = {});

// Drops the steps and the optional outputs that nothing reads.
void DropDeadSteps(Segment& segment);

// Computes the small values that depend on no input, such as arithmetic on shapes.
void FoldConstants(Segment& segment);

// Finds gelu, swish and layer norm where they are spelled out in arithmetic.
void RecognizeFunctions(Segment& segment);

// Makes one step of softmax(scale * Q K' + mask) V, which then keeps its scores in the cache.
void FuseAttention(Segment& segment);

// Skips a cast to a dtype that loses nothing, and back.
void SkipRoundTrips(Segment& segment);

// Folds the addition of a bias into the convolution or matrix product before it.
void FuseBias(Segment& segment);

// Where a step stands alone between the casts that widen an op of 16-bit floats, lets a
// 16-bit kernel do it without them. Such a kernel computes in float32 too.
void KeepHalves(Segment& segment);

// Folds a relu, and the addition of a residual before it, into a batch norm and its gradient.
void FuseBatchNorm(Segment& segment);

// Where only one element of each row of a log_softmax is read, computes that and its gradient
// without the rest.
void FuseCrossEntropy(Segment& segment);

// Where the backward pass needs both the input and the result of a fused norm, keeps only the input
// and applies the norm again.
void Recompute(Segment& segment);

// Computes a product of dequantized values on the integers themselves, with what follows it up to
// the next quantization.
void FuseIntegerProducts(Segment& segment);

// Gives a product with steady weights a kernel that packs them once, and that adds a residual and
// applies an activation as it writes.
void PackWeights(Segment& segment);

// Makes one step of a packed depthwise convolution and the 1x1 ones around it, so that the wide
// images between them never leave the cache.
void FuseBottlenecks(Segment& segment);

// Makes one step of each run of elementwise steps, which then passes over memory once.
void FuseElementwise(Segment& segment);

// Prepares a kernel for every step, and converts layouts and moves values between the host and the
// device where neighbours disagree. The segment's outputs end up plain.
void ChooseKernels(Segment& segment);

// Moves the uploads of the segment's inputs to its front, and finds the runs of steps that its
// device can replay.
void PlanReplays(Segment& segment);

// Gives every value and scratch buffer its memory, reusing what is no longer needed.
void PlanMemory(Segment& segment, const Graph& graph);

}  // namespace oarlock
