// The Communicator of oarlock.distributed, which is imported when an op first asks.
#include <atomic>

#include "framework/communicator.h"
#include "kernels/cpu/collective.h"
#include "pybind/bindings.h"

namespace oarlock::bindings {
namespace {

py::object World() { return Call(FromPackage("oarlock.distributed._world", "world"), py::tuple()); }

template <class... Arguments>
py::object Ask(const char* method, const Arguments&... arguments) {
  return Call(World().attr(method), py::make_tuple(arguments...));
}

class PythonRanks final : public Communicator {
 public:
  int64_t rank() override { return Known(rank_, "rank"); }
  int64_t size() override { return Known(size_, "size"); }

  void Exchange(std::string_view label, std::string_view kind, int64_t root, const Tensor& own,
                const Tensor& result) override {
    InPython([&] { Ask("exchange", label, kind, root, ArrayView(own), ArrayView(result)); });
  }

  Tensor Join(std::string_view label, const Tensor& own) override {
    Tensor joined;
    InPython([&] { joined = TensorFromArray(Ask("join", label, ArrayView(own))); });
    return joined;
  }

  void StartSum(std::string_view label, const Tensor& values, bool in_background) override {
    InPython([&] { Ask("start_sum", label, ArrayView(values), in_background); });
  }

  void AwaitSum(const Tensor& values) override {
    InPython([&] { Ask("await_sum", ArrayView(values)); });
  }

  bool QueueOnDevice(std::string_view label, std::string_view kind, int64_t root, const Tensor& own,
                     const Tensor& result) override {
    Device& device = *own.device();
    bool is_queued = false;
    InPython([&] {
      const auto number = [](const void* address) { return reinterpret_cast<uintptr_t>(address); };
      const py::object operands = FromPackage("oarlock.distributed._nccl", "Operands")(
          NumpyType(own.dtype()), own.shape(), number(own.address()), number(result.address()),
          device.place().device, number(device.stream()));
      is_queued = Ask("queue_on_device", label, kind, root, operands).cast<bool>();
    });
    return is_queued;
  }

 private:
  static int64_t Known(std::atomic<int64_t>& number, const char* name) {
    if (number < 0) InPython([&] { number = World().attr(name).cast<int64_t>(); });
    return number;
  }

  std::atomic<int64_t> rank_ = -1;
  std::atomic<int64_t> size_ = -1;
};

}  // namespace

void BindRanks(py::module_& module) {
  SetCommunicator(new PythonRanks);
  module.def("register_collectives_on", cpu::RegisterCollectivesOn);
}

}  // namespace oarlock::bindings
