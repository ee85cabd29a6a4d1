// The conversions of mixed precision and of masks.
#include "kernels/cpu/cast.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/vector_cast.cc"
#include "kernels/cpu/for_each_target.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

// To the nearest, and a tie to even. A NaN stays one, whichever bits it has.
HWY_INLINE uint16_t ToBrainFloat(uint32_t bits) {
  const bool is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
  return (is_nan ? bits | 0x00400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
HWY_INLINE uint32_t FromBrainFloat(uint16_t bits) { return uint32_t{bits} << 16; }
HWY_INLINE float FromByte(uint8_t byte) { return byte; }
HWY_INLINE uint8_t IsSet(uint8_t byte) { return byte != 0 ? 1 : 0; }

template <class From, auto kConvert>
void Convert(const Parameters& /*parameters*/, const std::byte* input, const std::byte* /*grad*/,
             std::byte* output, int64_t begin, int64_t end) {
  const auto* from = reinterpret_cast<const From*>(input);
  auto* to = reinterpret_cast<decltype(kConvert(From{}))*>(output);
  OARLOCK_INDEPENDENT
  for (int64_t i = begin; i < end; ++i) to[i] = kConvert(from[i]);
}

MapLoop LoopBetween(DataType to, DataType from) {
  using enum DataType;
  if (from == kFloat32 && to == kBFloat16) return Convert<uint32_t, ToBrainFloat>;
  if (from == kBFloat16 && to == kFloat32) return Convert<uint16_t, FromBrainFloat>;
  if (from != kBool && from != kUInt8) return nullptr;
  if (to == kFloat32) return Convert<uint8_t, FromByte>;
  return to == kBool || (to == kUInt8 && from == kBool) ? Convert<uint8_t, IsSet> : nullptr;
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::cpu {

HWY_EXPORT(LoopBetween);

MapLoop VectorConversionLoop(DataType to, DataType from) {
  return HWY_DYNAMIC_DISPATCH(LoopBetween)(to, from);
}

}  // namespace oarlock::cpu
#endif
