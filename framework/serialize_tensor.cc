#include <bit>
#include <cstring>

#include "framework/program.pb.h"
#include "framework/serialization.h"

namespace oarlock {
namespace {

static_assert(std::endian::native == std::endian::little);

template <class T>
void Put(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

std::string_view Take(std::string_view& in, uint64_t size, const char* what) {
  OARLOCK_CHECK(size <= in.size(), "the data is cut short: expected ", size, " bytes of ", what,
                ", but got ", in.size());
  const std::string_view taken = in.substr(0, size);
  in.remove_prefix(size);
  return taken;
}

template <class T>
T TakeNumber(std::string_view& in, const char* what) {
  T value{};
  Take(in, sizeof(T), what).copy(reinterpret_cast<char*>(&value), sizeof(T));
  return value;
}

void TakeVersion(std::string_view& in) {
  const auto version = TakeNumber<uint32_t>(in, "version");
  OARLOCK_CHECK(version == 0, "expected a tensor of format version 0, but got ", version);
}

}  // namespace

std::string SerializeTensor(const Tensor& tensor) {
  std::string out;
  Put<uint32_t>(out, 0);
  Put<uint64_t>(out, tensor.lod().size());
  for (const Ints& offsets : tensor.lod()) {
    Put<uint64_t>(out, offsets.size() * sizeof(int64_t));
    for (const int64_t offset : offsets) Put(out, offset);
  }
  Put<uint32_t>(out, 0);
  proto::Tensor header;
  header.set_data_type(static_cast<int32_t>(tensor.dtype()));
  for (const int64_t size : tensor.shape()) header.add_dims(size);
  Put(out, static_cast<uint32_t>(header.ByteSizeLong()));
  header.AppendToString(&out);
  out.append(reinterpret_cast<const char*>(tensor.On(nullptr).raw()), tensor.bytes());
  return out;
}

Tensor ParseTensor(std::string_view& bytes) {
  TakeVersion(bytes);
  LoD lod;
  for (auto levels = TakeNumber<uint64_t>(bytes, "LoD"); levels > 0; --levels) {
    std::string_view level = Take(bytes, TakeNumber<uint64_t>(bytes, "LoD"), "LoD");
    Ints& offsets = lod.emplace_back();
    while (!level.empty()) offsets.push_back(TakeNumber<int64_t>(level, "LoD"));
  }
  TakeVersion(bytes);
  const std::string_view encoded = Take(bytes, TakeNumber<int32_t>(bytes, "header"), "header");
  proto::Tensor header;
  OARLOCK_CHECK(header.ParsePartialFromArray(encoded.data(), static_cast<int>(encoded.size())) &&
                    header.IsInitialized(),
                "the tensor's header is damaged");
  const DataType dtype = DataTypeFromCode(header.data_type());
  const Shape shape(header.dims().begin(), header.dims().end());
  const std::string_view data = Take(bytes, ByteSize(dtype, shape), "elements");
  Tensor tensor(dtype, shape);
  data.copy(reinterpret_cast<char*>(tensor.mutable_raw()), data.size());
  tensor.set_lod(std::move(lod));
  return tensor;
}

}  // namespace oarlock
