// LoDTensor, and how its elements cross to and from NumPy.
#include <pybind11/numpy.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "framework/serialization.h"
#include "framework/storage.h"
#include "pybind/bindings.h"

namespace oarlock::bindings {
namespace {

using namespace pybind11::literals;

// Memory that DLPack shares is written in place where it can be.
void Assign(const TensorHandle& handle, Tensor value) {
  Tensor target = handle.Get();
  target.Assign(std::move(value));
  handle.Put(std::move(target));
}

void Set(const TensorHandle& handle, py::handle array, py::handle place) {
  Device* device = place.is_none() ? handle.Get().device() : DeviceOf(PlaceFrom(place));
  Tensor value = TensorFromArray(array).On(device);
  value.ShareLoD(handle.Get(), SIZE_MAX);
  Assign(handle, std::move(value));
}

void SetLoD(const TensorHandle& handle, LoD lod) {
  Tensor tensor = handle.Get();
  tensor.set_lod(std::move(lod));
  handle.Put(std::move(tensor));
}

void SetDims(const TensorHandle& handle, const Shape& shape) {
  const Tensor old = handle.Get();
  const size_t bytes = ByteSize(old.dtype(), shape);
  OARLOCK_CHECK(!old.initialized() || bytes == old.bytes(), "a tensor of shape ", old.shape(),
                " cannot take the shape ", shape);
  Tensor tensor(old.dtype(), shape, old.storage(), old.offset());
  tensor.ShareLoD(old, SIZE_MAX);
  handle.Put(std::move(tensor));
}

// On the host or on a device.
template <class T>
T* ElementAddress(const Tensor& tensor, int64_t index) {
  OARLOCK_CHECK_AS(kType, tensor.dtype() == kDataTypeOf<T>, "the tensor must hold ", kDataTypeOf<T>,
                   ", but holds ", tensor.dtype());
  OARLOCK_CHECK_AS(kIndex, 0 <= index && index < tensor.numel(), "there is no element ", index,
                   " in a tensor of shape ", tensor.shape());
  return reinterpret_cast<T*>(tensor.address()) + index;
}

template <class T>
T GetElement(const TensorHandle& handle, int64_t index) {
  const Tensor tensor = Initialized(handle);
  T value{};
  CopyMemory(nullptr, &value, tensor.device(), ElementAddress<T>(tensor, index), sizeof(T));
  return value;
}

template <class T>
void SetElement(const TensorHandle& handle, int64_t index, T value) {
  const Tensor tensor = Initialized(handle);
  CopyMemory(tensor.device(), ElementAddress<T>(tensor, index), nullptr, &value, sizeof(T));
  tensor.storage()->MarkWritten();
}

// Another tensor on a part of the same memory.
TensorHandle View(const TensorHandle& handle, size_t offset, int64_t code, const Shape& shape) {
  const Tensor whole = Initialized(handle);
  const DataType dtype = DataTypeFromCode(code);
  OARLOCK_CHECK(offset <= whole.bytes() && ByteSize(dtype, shape) <= whole.bytes() - offset &&
                    (whole.offset() + offset) % ByteSize(dtype, {}) == 0,
                "expected aligned elements within ", whole.bytes(), " bytes, but got ", dtype,
                shape, " at byte ", offset);
  return TensorHandle(Tensor(dtype, shape, whole.storage(), whole.offset() + offset));
}

// In place, and done by the time that it returns.
void CopyFrom(const TensorHandle& handle, py::handle source) {
  const Tensor target = Initialized(handle);
  const Tensor value = py::isinstance<TensorHandle>(source)
                           ? Initialized(source.cast<const TensorHandle&>())
                           : TensorFromArray(source);
  OARLOCK_CHECK(value.dtype() == target.dtype() && value.shape() == target.shape(), "expected ",
                target.dtype(), target.shape(), ", but got ", value.dtype(), value.shape());
  if (target.bytes() == 0) return;
  CopyMemory(target.device(), target.address(), value.device(), value.address(), target.bytes());
  if (target.device() != nullptr) target.device()->Synchronize();
  target.storage()->MarkWritten();
}

// Whoever has the address may write there.
uintptr_t Address(const TensorHandle& handle) {
  const Tensor tensor = Initialized(handle);
  tensor.storage()->MarkWritten();
  return reinterpret_cast<uintptr_t>(tensor.address());
}

py::object ToArray(const TensorHandle& handle, py::handle dtype, std::optional<bool> copy) {
  const Tensor tensor = Initialized(handle);
  py::object array = ArrayView(copy == false                ? tensor
                               : tensor.device() != nullptr ? tensor.On(nullptr)
                                                            : tensor.Clone());
  if (dtype.is_none()) return array;
  py::object converted = array.attr("astype")(dtype, "copy"_a = false);
  OARLOCK_CHECK(copy != false || converted.is(array), "a tensor of ", tensor.dtype(),
                " cannot become ", std::string(py::str(dtype)), " without a copy");
  return converted;
}

std::string Describe(const TensorHandle& handle) {
  const Tensor tensor = handle.Get();
  if (!tensor.initialized()) return "LoDTensor(not initialized)";
  std::string text = Join({"LoDTensor(", tensor.dtype(), tensor.shape()});
  for (const Ints& offsets : tensor.lod()) text += Join({", offsets ", offsets});
  return Join({text, ")\n", std::string(py::str(ArrayView(tensor.On(nullptr))))});
}

}  // namespace

// The caches here are guarded by the GIL, and leak so that they outlive the interpreter.
py::dtype NumpyType(DataType dtype) {
  static std::map<DataType, py::handle> known;
  if (!known.contains(dtype)) {
    if (dtype == DataType::kBFloat16) py::module_::import("ml_dtypes");
    known.emplace(dtype, py::dtype(ToString(dtype)).release());
  }
  return py::reinterpret_borrow<py::dtype>(known.at(dtype));
}

Tensor Initialized(const TensorHandle& handle) {
  Tensor tensor = handle.Get();
  OARLOCK_CHECK_AS(kState, tensor.initialized(), "the tensor is not initialized");
  return tensor;
}

Tensor TensorHandle::Get() const {
  if (!element) return variable->mutable_tensor();
  const TensorArray& array = variable->array();
  OARLOCK_CHECK_AS(kIndex, *element < array.size(), "there is no element ", *element,
                   " in an array of ", array.size());
  return array[*element];
}

void TensorHandle::Put(Tensor tensor) const {
  if (!element) {
    variable->mutable_tensor() = std::move(tensor);
    return;
  }
  TensorArray array = variable->array();
  array.at(*element) = std::move(tensor);
  *variable = std::move(array);
}

DataType DataTypeFromNumpy(py::handle dtype) {
  static std::map<int, DataType> known;
  const int number = py::reinterpret_borrow<py::dtype>(dtype).num();
  if (!known.contains(number))
    known.emplace(number, DataTypeFromName(std::string(py::str(dtype.attr("name")))));
  return known.at(number);
}

Tensor TensorFromArray(py::handle value) {
  const py::array array(py::reinterpret_borrow<py::object>(value));
  Tensor tensor(DataTypeFromNumpy(array.dtype()),
                Shape(array.shape(), array.shape() + array.ndim()));
  if (tensor.bytes() == 0) return tensor;
  if ((array.flags() & py::array::c_style) != 0 && array.dtype().byteorder() != '>') {
    std::memcpy(tensor.mutable_raw(), array.data(), tensor.bytes());
  } else {
    ArrayView(tensor)[py::ellipsis()] = array;
  }
  if (tensor.dtype() == DataType::kBool) {
    // To NumPy any byte but 0 is true.
    for (std::byte& byte : std::span(tensor.mutable_raw(), tensor.bytes()))
      byte = byte != std::byte{0} ? std::byte{1} : std::byte{0};
  }
  return tensor;
}

py::object ArrayView(const Tensor& tensor) {
  using Export = std::shared_ptr<void>;
  const std::byte* data = tensor.raw();
  const py::capsule owner(new Export(Storage::Export(tensor.storage())),
                          [](void* held) { delete static_cast<Export*>(held); });
  return py::array(NumpyType(tensor.dtype()), tensor.shape(), {}, data, owner);
}

void BindTensor(py::module_& module) {
  using Self = const TensorHandle&;
  const py::none none;
  py::class_<TensorHandle> tensor_class(
      module, "LoDTensor", "An array, and the offsets of the sequences along its first axis.");
  tensor_class.def(py::init<>())
      .def("set", Set, "array"_a, "place"_a = none,
           "Copies the array in, with its dtype and shape. The LoD stays.")
      .def("shape", [](Self self) { return self.Get().shape(); })
      .def("lod", [](Self self) { return self.Get().lod(); })
      .def("set_lod", SetLoD, "lod"_a)
      .def("recursive_sequence_lengths", [](Self self) { return LengthsFromLoD(self.Get().lod()); })
      .def(
          "set_recursive_sequence_lengths",
          [](Self self, const std::vector<Ints>& lengths) {
            SetLoD(self, LoDFromLengths(lengths));
          },
          "recursive_sequence_lengths"_a)
      .def("has_valid_recursive_sequence_lengths",
           [](Self self) {
             const Tensor tensor = self.Get();
             return tensor.lod().empty() ||
                    (tensor.rank() > 0 && tensor.lod().back().back() == tensor.shape()[0]);
           })
      .def("_is_initialized", [](Self self) { return self.Get().initialized(); })
      .def("_dtype",
           [](Self self) {
             return FromPackage("oarlock._dtypes", "VarType")(static_cast<int>(self.Get().dtype()));
           })
      .def("_set_dims", SetDims)
      .def("_allocate",
           [](Self self, int64_t dtype, const Shape& shape) {
             self.Put(Tensor(DataTypeFromCode(dtype), shape));
           })
      .def("_seal", [](Self self) { Initialized(self).storage()->Seal(); })
      .def("_copy",
           [](Self self, py::handle place) {
             return TensorHandle(self.Get().On(DeviceOf(PlaceFrom(place))).Clone());
           })
      .def("_view", View)
      .def("_copy_from", CopyFrom)
      .def("_address", Address)
      .def("_assign", [](Self self, Self source) { Assign(self, Initialized(source)); })
      .def("_share_data_with", [](Self self, Self source) { self.Put(Initialized(source)); })
      .def("_get_float_element", [](Self self, int64_t i) { return GetElement<float>(self, i); })
      .def("_get_double_element", [](Self self, int64_t i) { return GetElement<double>(self, i); })
      .def("_set_float_element",
           [](Self self, int64_t i, float value) { SetElement(self, i, value); })
      .def("_set_double_element",
           [](Self self, int64_t i, double value) { SetElement(self, i, value); })
      .def("__array__", ToArray, "dtype"_a = none, "copy"_a = none)
      .def("__repr__", Describe);

  BindDLPack(module, tensor_class);
  module.def("is_within_limits", [](const Shape& shape) {
    return std::ssize(shape) <= kMaxRank && HasSaneSizes(shape);
  });
  module.def("serialize_tensor",
             [](Self tensor) { return py::bytes(SerializeTensor(Initialized(tensor))); });
  module.def("parse_tensor", [](const py::bytes& stream, size_t offset) {
    const std::string_view all = stream;
    std::string_view rest = all.substr(std::min(offset, all.size()));
    TensorHandle tensor(ParseTensor(rest));
    return std::pair(std::move(tensor), all.size() - rest.size());
  });
}

}  // namespace oarlock::bindings
