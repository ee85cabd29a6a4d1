#pragma once

#include <string_view>

// The ops that passes emit or look for. The rest of the framework knows none by name.
namespace oarlock::op_names {

inline constexpr std::string_view kPrimitivePrefix = "prim.";

inline constexpr std::string_view kAdd = "prim.add";
inline constexpr std::string_view kAddAlongAxis = "prim.add_along_axis";
inline constexpr std::string_view kBatchNorm = "prim.batch_norm";
inline constexpr std::string_view kBatchNormGrad = "prim.batch_norm_grad";
inline constexpr std::string_view kBranch = "conditional_block";
inline constexpr std::string_view kCast = "prim.cast";
inline constexpr std::string_view kConv = "prim.conv";
inline constexpr std::string_view kCopy = "prim.copy";
inline constexpr std::string_view kDequantize = "prim.dequantize";
inline constexpr std::string_view kDiv = "prim.div";
inline constexpr std::string_view kEqual = "prim.equal";
inline constexpr std::string_view kErf = "erf";
inline constexpr std::string_view kFill = "prim.fill";
inline constexpr std::string_view kFillLike = "fill_any_like";
inline constexpr std::string_view kGelu = "gelu";
inline constexpr std::string_view kLayerNorm = "prim.layer_norm";
inline constexpr std::string_view kLogSoftmax = "log_softmax";
inline constexpr std::string_view kLogSoftmaxGrad = "log_softmax_grad";
inline constexpr std::string_view kMatmul = "prim.matmul";
inline constexpr std::string_view kMul = "prim.mul";
inline constexpr std::string_view kQuantize = "prim.quantize";
inline constexpr std::string_view kReadFromArray = "read_from_array";
inline constexpr std::string_view kReduceSum = "prim.reduce_sum";
inline constexpr std::string_view kRelu = "relu";
inline constexpr std::string_view kReluGrad = "relu_grad";
inline constexpr std::string_view kReshape = "prim.reshape";
inline constexpr std::string_view kScaleShares = "mpc_scale";
inline constexpr std::string_view kSigmoid = "sigmoid";
inline constexpr std::string_view kSnapshot = "prim.snapshot";
inline constexpr std::string_view kSoftmax = "softmax";
inline constexpr std::string_view kSqrt = "sqrt";
inline constexpr std::string_view kSub = "prim.sub";
inline constexpr std::string_view kSum = "sum";
inline constexpr std::string_view kSumArrays = "prim.sum_arrays";
inline constexpr std::string_view kSwish = "swish";
inline constexpr std::string_view kTakeAlongAxis = "prim.take_along_axis";
inline constexpr std::string_view kTanh = "tanh";
inline constexpr std::string_view kTranspose = "prim.transpose";
inline constexpr std::string_view kWhere = "prim.where";
inline constexpr std::string_view kWhile = "while";
inline constexpr std::string_view kWriteToArray = "write_to_array";

// Passes alone make these. They are in no registry and no Program, and have tuned kernels only.
inline constexpr std::string_view kAttention = "fused.attention";
inline constexpr std::string_view kBottleneck = "fused.bottleneck";
inline constexpr std::string_view kIntegerProduct = "fused.integer_product";
inline constexpr std::string_view kPackedConv = "fused.conv";
inline constexpr std::string_view kPackedMatmul = "fused.matmul";
inline constexpr std::string_view kRowNorm = "fused.layer_norm";
inline constexpr std::string_view kChain = "fused.chain";
inline constexpr std::string_view kRectifiedNorm = "fused.batch_norm_relu";
inline constexpr std::string_view kRectifiedNormGrad = "fused.batch_norm_relu_grad";
inline constexpr std::string_view kLogSoftmaxAt = "fused.log_softmax_at";
inline constexpr std::string_view kLogSoftmaxAtGrad = "fused.log_softmax_at_grad";

}  // namespace oarlock::op_names
