// Sharing a tensor's memory with other libraries, on the host or on a device.
#include <dlpack/dlpack.h>
#include <pybind11/numpy.h>

#include <algorithm>

#include "framework/storage.h"
#include "pybind/bindings.h"

namespace oarlock::bindings {
namespace {

using namespace pybind11::literals;

[[noreturn]] void RefuseExchange(std::initializer_list<Piece> message) {
  throw py::buffer_error(Join(message));
}

DLDataType DLPackType(DataType dtype) {
  DLDataTypeCode code = ToString(dtype).starts_with("u") ? kDLUInt : kDLInt;
  if (kFloats.Has(dtype)) code = dtype == DataType::kBFloat16 ? kDLBfloat : kDLFloat;
  if (kComplexes.Has(dtype)) code = kDLComplex;
  if (dtype == DataType::kBool) code = kDLBool;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * SizeOf(dtype)), 1};
}

DataType TypeFromDLPack(DLDataType given) {
  for (const DataType dtype : kAnyType.List()) {
    const DLDataType own = DLPackType(dtype);
    if (own.code == given.code && own.bits == given.bits && given.lanes == 1) return dtype;
  }
  RefuseExchange({"from_dlpack expected a dtype among ", kAnyType, ", but got code ", given.code,
                  " of ", given.bits, " bits in ", given.lanes, " lanes"});
}

using IntPair = std::pair<int64_t, int64_t>;
constexpr IntPair kHost{kDLCPU, 0};

// The host for a device whose memory no other library knows: such a tensor goes as a copy.
IntPair SharedAs(const Tensor& tensor) {
  const Device* device = tensor.device();
  if (device == nullptr || device->traits().dlpack_type == 0) return kHost;
  return {device->traits().dlpack_type, device->place().device};
}

template <class Managed>
constexpr bool kVersioned = std::is_same_v<Managed, DLManagedTensorVersioned>;
template <class Managed>
constexpr const char* kCapsuleName = kVersioned<Managed> ? "dltensor_versioned" : "dltensor";

template <class Managed>
py::object MakeCapsule(const Tensor& tensor, [[maybe_unused]] bool copied) {
  struct Exported {
    Managed managed;
    Shape shape;
    Ints strides;
    std::shared_ptr<void> memory;
  };
  const auto [type, index] = SharedAs(tensor);
  // NOLINTBEGIN(bugprone-invalid-enum-default-initialization): the device is set below.
  auto* exported =
      new Exported{{}, tensor.shape(), Strides(tensor.shape()), Storage::Export(tensor.storage())};
  // NOLINTEND(bugprone-invalid-enum-default-initialization)
  Managed& managed = exported->managed;
  managed.dl_tensor = {.data = tensor.storage()->data() + tensor.offset(),
                       .device = {static_cast<DLDeviceType>(type), static_cast<int32_t>(index)},
                       .ndim = static_cast<int32_t>(tensor.rank()),
                       .dtype = DLPackType(tensor.dtype()),
                       .shape = exported->shape.data(),
                       .strides = exported->strides.data()};
  managed.manager_ctx = exported;
  managed.deleter = [](Managed* self) { delete static_cast<Exported*>(self->manager_ctx); };
  if constexpr (kVersioned<Managed>) {
    managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
    managed.flags = copied ? DLPACK_FLAG_BITMASK_IS_COPIED : 0;
  }
  // A consumer renames the capsule, and then calls the deleter itself.
  return py::capsule(&managed, kCapsuleName<Managed>, [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, kCapsuleName<Managed>) == 0) return;
    const py::error_scope pending_error;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, kCapsuleName<Managed>));
    unused->deleter(unused);
  });
}

py::object ToDLPack(const TensorHandle& handle, py::handle stream,
                    std::optional<IntPair> max_version, std::optional<IntPair> device,
                    std::optional<bool> copy) {
  Tensor tensor = Initialized(handle);
  const IntPair own = SharedAs(tensor);
  const IntPair target = device.value_or(own);
  if (target != own && target != kHost) {
    RefuseExchange({"the tensor can go to device (", own.first, ", ", own.second, ")",
                    own == kHost ? " only" : " or to the host", ", but got (", target.first, ", ",
                    target.second, ")"});
  }
  if (target == kHost && !stream.is_none())
    RefuseExchange({"a host tensor takes no stream, but got ", std::string(py::repr(stream))});
  const bool leaves_device = target == kHost && tensor.device() != nullptr;
  const bool copies = copy.value_or(leaves_device);
  if (leaves_device && !copies) {
    RefuseExchange(
        {"a tensor in a plug-in's memory cannot be shared with the host; pass copy=True"});
  }
  if (copies) tensor = leaves_device ? tensor.On(nullptr) : tensor.Clone();
  // The tensor is then ready for any stream that the consumer names.
  if (tensor.device() != nullptr) tensor.device()->Synchronize();
  return max_version && max_version->first >= 1
             ? MakeCapsule<DLManagedTensorVersioned>(tensor, copies)
             : MakeCapsule<DLManagedTensor>(tensor, copies);
}

Device* DeviceFromDLPack(DLDevice given) {
  if (given.device_type == kDLCPU || given.device_type == kDLCUDAHost) return nullptr;
  if (Device* device = FindDLPackDevice(given.device_type, given.device_id)) return device;
  std::string reason;
  try {
    if (given.device_type == kDLCUDA) {
      LoadOnDemand(kGpu);
      return DeviceOf({std::string(kGpu), given.device_id});
    }
  } catch (const Error& error) {
    reason = Join({": ", std::string(error.what())});
  }
  RefuseExchange(
      {"from_dlpack expected host memory or that of an available place, but got device type ",
       static_cast<int>(given.device_type), reason});
}

// Strides are in bytes. A device's elements are gathered by way of the host.
Tensor CopyOfView(DataType dtype, const Shape& shape, const Ints& strides, const std::byte* data,
                  Device* device) {
  const bool is_dense = [&] {
    Ints dense = Strides(shape);
    for (int64_t& stride : dense) stride *= static_cast<int64_t>(SizeOf(dtype));
    return dense == strides;
  }();
  if (is_dense) {
    Tensor copy(dtype, shape, device);
    CopyMemory(device, copy.address(), device, data, copy.bytes());
    // Its owner may free the source at once.
    if (device != nullptr) device->Synchronize();
    return copy;
  }
  std::vector<std::byte> staged;
  if (device != nullptr) {
    int64_t before = 0;
    auto after = static_cast<int64_t>(SizeOf(dtype));
    for (size_t axis = 0; axis < shape.size(); ++axis)
      (strides[axis] < 0 ? before : after) += std::abs(strides[axis]) * (shape[axis] - 1);
    staged.resize(before + after);
    CopyMemory(nullptr, staged.data(), device, data - before, staged.size());
    data = staged.data() + before;
  }
  return TensorFromArray(py::array(NumpyType(dtype), shape, strides, data, py::none())).On(device);
}

template <class Managed>
Tensor TakeCapsule(const py::capsule& capsule, std::optional<bool> copy) {
  auto* managed = capsule.get_pointer<Managed>();
  bool writable = true;
  if constexpr (kVersioned<Managed>) {
    if (managed->version.major != DLPACK_MAJOR_VERSION) {
      RefuseExchange({"from_dlpack expected DLPack 1, but got version ", managed->version.major});
    }
    writable = (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) == 0;
  }
  const DLTensor& source = managed->dl_tensor;
  Device* device = DeviceFromDLPack(source.device);
  const DataType dtype = TypeFromDLPack(source.dtype);
  const Shape shape(source.shape, source.shape + std::max(source.ndim, 0));
  const size_t bytes = ByteSize(dtype, shape);
  if (bytes == 0) return {dtype, shape, device};

  std::byte* data = static_cast<std::byte*>(source.data) + source.byte_offset;
  Ints strides = Strides(shape);
  const size_t alignment = device != nullptr ? kAlignment : SizeOf(dtype);
  bool shareable = writable && reinterpret_cast<uintptr_t>(data) % alignment == 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (source.strides != nullptr && shape[axis] != 1 && source.strides[axis] != strides[axis]) {
      strides[axis] = source.strides[axis];
      shareable = false;
    }
    strides[axis] *= static_cast<int64_t>(SizeOf(dtype));
  }
  if (!shareable && copy == false) {
    RefuseExchange({"from_dlpack can share only writable, aligned, row-major memory, but got ",
                    writable ? Join({"byte strides ", strides, " at ",
                                     reinterpret_cast<uintptr_t>(data) % alignment,
                                     " past a multiple of ", alignment})
                             : "read-only memory",
                    " and copy=False"});
  }
  // After a copy the capsule is still unused, and frees the source itself.
  if (!shareable || copy == true) return CopyOfView(dtype, shape, strides, data, device);

  PyCapsule_SetName(capsule.ptr(),
                    kVersioned<Managed> ? "used_dltensor_versioned" : "used_dltensor");
  // DLPack has the deleter take the GIL if it needs it, so any thread may call this.
  const auto release = [managed] {
    if (managed->deleter != nullptr) managed->deleter(managed);
  };
  return {dtype, shape, std::make_shared<Storage>(data, bytes, release, device), 0};
}

TensorHandle FromCapsule(py::handle object, std::optional<bool> copy) {
  const bool versioned =
      PyCapsule_IsValid(object.ptr(), kCapsuleName<DLManagedTensorVersioned>) != 0;
  OARLOCK_CHECK_AS(
      kType, versioned || PyCapsule_IsValid(object.ptr(), kCapsuleName<DLManagedTensor>) != 0,
      "from_dlpack expected an object with __dlpack__ or an unused DLPack capsule, but got ",
      std::string(py::repr(object)));
  const auto capsule = py::reinterpret_borrow<py::capsule>(object);
  return TensorHandle(versioned ? TakeCapsule<DLManagedTensorVersioned>(capsule, copy)
                                : TakeCapsule<DLManagedTensor>(capsule, copy));
}

}  // namespace

void BindDLPack(py::module_& module, py::class_<TensorHandle>& tensor_class) {
  const py::none none;
  tensor_class
      .def("__dlpack__", ToDLPack, py::kw_only(), "stream"_a = none, "max_version"_a = none,
           "dl_device"_a = none, "copy"_a = none)
      .def("__dlpack_device__", [](const TensorHandle& self) { return SharedAs(self.Get()); });
  module.def("from_capsule", FromCapsule);
}

}  // namespace oarlock::bindings
