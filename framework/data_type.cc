#include "framework/data_type.h"

#include <array>

#include "platform/errors.h"

namespace oarlock {
namespace {

struct TypeInfo {
  DataType dtype;
  std::string_view name;
  size_t size;
};

constexpr std::array<TypeInfo, 15> kTypes{{
    {DataType::kFloat32, "float32", 4},
    {DataType::kFloat64, "float64", 8},
    {DataType::kFloat16, "float16", 2},
    {DataType::kBFloat16, "bfloat16", 2},
    {DataType::kInt8, "int8", 1},
    {DataType::kInt16, "int16", 2},
    {DataType::kInt32, "int32", 4},
    {DataType::kInt64, "int64", 8},
    {DataType::kUInt8, "uint8", 1},
    {DataType::kUInt16, "uint16", 2},
    {DataType::kUInt32, "uint32", 4},
    {DataType::kUInt64, "uint64", 8},
    {DataType::kComplex64, "complex64", 8},
    {DataType::kComplex128, "complex128", 16},
    {DataType::kBool, "bool", 1},
}};

const TypeInfo& InfoForCode(int64_t code) {
  for (const TypeInfo& info : kTypes) {
    if (static_cast<int64_t>(info.dtype) == code) return info;
  }
  Fail(ErrorKind::kValue, {"expected a dtype code such as 5 (float32), but got ", code});
}

const TypeInfo& Info(DataType dtype) { return InfoForCode(static_cast<int64_t>(dtype)); }

}  // namespace

std::string ToString(DataType dtype) { return std::string(Info(dtype).name); }
size_t SizeOf(DataType dtype) { return Info(dtype).size; }
DataType DataTypeFromCode(int64_t code) { return InfoForCode(code).dtype; }

DataType DataTypeFromName(std::string_view name) {
  for (const TypeInfo& info : kTypes) {
    if (info.name == name) return info.dtype;
  }
  Fail(ErrorKind::kType, {"expected a dtype among ", kAnyType, ", but got ", name});
}

std::vector<DataType> DataTypes::List() const {
  std::vector<DataType> list;
  for (const TypeInfo& info : kTypes) {
    if (Has(info.dtype)) list.push_back(info.dtype);
  }
  return list;
}

std::string ToString(DataTypes dtypes) {
  std::vector<std::string> names;
  for (const DataType dtype : dtypes.List()) names.push_back(ToString(dtype));
  return ToString(names);
}

}  // namespace oarlock
