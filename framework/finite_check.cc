#include "framework/finite_check.h"

#include <cstring>

namespace oarlock {
namespace {

// A float is not finite if all the bits of its exponent are set.
template <class Bits>
int64_t CountWithExponent(const Tensor& tensor, Bits exponent) {
  const std::byte* data = tensor.raw();
  int64_t count = 0;
  for (size_t at = 0, end = tensor.bytes(); at < end; at += sizeof(Bits)) {
    Bits bits = 0;
    std::memcpy(&bits, data + at, sizeof(Bits));
    count += (bits & exponent) == exponent ? 1 : 0;
  }
  return count;
}

int64_t CountNotFinite(const Variable& value) {
  if (value.kind() != VarKind::kTensor && value.kind() != VarKind::kSelectedRows) return 0;
  if (!value.initialized()) return 0;
  const Tensor tensor = value.tensor().On(nullptr);
  switch (tensor.dtype()) {
    case DataType::kFloat16:
      return CountWithExponent<uint16_t>(tensor, 0x7C00);
    case DataType::kBFloat16:
      return CountWithExponent<uint16_t>(tensor, 0x7F80);
    case DataType::kFloat32:
    case DataType::kComplex64:
      return CountWithExponent<uint32_t>(tensor, 0x7F800000);
    case DataType::kFloat64:
    case DataType::kComplex128:
      return CountWithExponent<uint64_t>(tensor, 0x7FF0000000000000);
    default:
      return 0;
  }
}

}  // namespace

void CheckFinite(const Graph& graph, const GraphOp& op, std::span<const Variable> frame) {
  ForEachValue(op.call.outputs, [&](ValueId output) {
    const int64_t count = CountNotFinite(frame[output]);
    if (count == 0) return;
    std::string message =
        Join({"its result '", graph.values[output].name, "', ", MetaOf(frame[output]),
              ", must be finite, but holds NaN or infinity in ", count, " places"});
    ForEachValue(op.call.inputs, [&](ValueId input) {
      const bool is_overwritten = graph.values[input].replaced_by != kNoValue;
      if (!is_overwritten && CountNotFinite(frame[input]) > 0)
        message += Join({"; so does its input '", graph.values[input].name, "'"});
    });
    Error error(ErrorKind::kState, message);
    error.Blame(op.desc->type, op.desc->origin);
    throw Error(error);
  });
}

}  // namespace oarlock
