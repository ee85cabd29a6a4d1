#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace oarlock {

// The numbers are Paddle's, as they stand in saved programs and in `dtype` attributes.
enum class DataType : uint8_t {
  kBool = 0,
  kInt16 = 1,
  kInt32 = 2,
  kInt64 = 3,
  kFloat16 = 4,
  kFloat32 = 5,
  kFloat64 = 6,
  kUInt8 = 20,
  kInt8 = 21,
  kBFloat16 = 22,
  kComplex64 = 23,
  kComplex128 = 24,
  kUInt16 = 36,
  kUInt32 = 37,
  kUInt64 = 38,
};

// NumPy's name.
std::string ToString(DataType dtype);
size_t SizeOf(DataType dtype);
DataType DataTypeFromCode(int64_t code);
DataType DataTypeFromName(std::string_view name);

class DataTypes {
 public:
  constexpr DataTypes(std::initializer_list<DataType> dtypes) {
    for (const DataType dtype : dtypes) bits_ |= Bit(dtype);
  }
  constexpr bool Has(DataType dtype) const { return (bits_ & Bit(dtype)) != 0; }
  constexpr DataTypes operator|(DataTypes other) const {
    other.bits_ |= bits_;
    return other;
  }
  std::vector<DataType> List() const;

 private:
  static constexpr uint64_t Bit(DataType dtype) { return uint64_t{1} << static_cast<int>(dtype); }
  uint64_t bits_ = 0;
};

std::string ToString(DataTypes dtypes);

inline constexpr DataTypes kBools{DataType::kBool};
inline constexpr DataTypes kHalves{DataType::kFloat16, DataType::kBFloat16};
inline constexpr DataTypes kFloats = kHalves | DataTypes{DataType::kFloat32, DataType::kFloat64};
inline constexpr DataTypes kComplexes{DataType::kComplex64, DataType::kComplex128};
inline constexpr DataTypes kNarrowIntegers{DataType::kInt8, DataType::kInt16, DataType::kUInt8,
                                           DataType::kUInt16, DataType::kUInt32};
inline constexpr DataTypes kIntegers =
    kNarrowIntegers | DataTypes{DataType::kInt32, DataType::kInt64, DataType::kUInt64};
inline constexpr DataTypes kReals = kFloats | kIntegers;
inline constexpr DataTypes kNumbers = kReals | kComplexes;
inline constexpr DataTypes kAnyType = kNumbers | kBools;

// The type that a kernel computes in where it has no version for `dtype` itself.
constexpr DataType Widened(DataType dtype) {
  if (kHalves.Has(dtype)) return DataType::kFloat32;
  return kNarrowIntegers.Has(dtype) || dtype == DataType::kBool ? DataType::kInt64 : dtype;
}

// framework/complex.h adds the complex types, whose header is slow to compile.
template <class T>
struct DataTypeOf;

#define OARLOCK_DATA_TYPE_OF(type, dtype)              \
  template <>                                          \
  struct DataTypeOf<type> {                            \
    static constexpr DataType value = DataType::dtype; \
  }
OARLOCK_DATA_TYPE_OF(bool, kBool);
OARLOCK_DATA_TYPE_OF(int8_t, kInt8);
OARLOCK_DATA_TYPE_OF(int16_t, kInt16);
OARLOCK_DATA_TYPE_OF(int32_t, kInt32);
OARLOCK_DATA_TYPE_OF(int64_t, kInt64);
OARLOCK_DATA_TYPE_OF(uint8_t, kUInt8);
OARLOCK_DATA_TYPE_OF(uint16_t, kUInt16);
OARLOCK_DATA_TYPE_OF(uint32_t, kUInt32);
OARLOCK_DATA_TYPE_OF(uint64_t, kUInt64);
OARLOCK_DATA_TYPE_OF(float, kFloat32);
OARLOCK_DATA_TYPE_OF(double, kFloat64);

template <class T>
inline constexpr DataType kDataTypeOf = DataTypeOf<T>::value;

}  // namespace oarlock
