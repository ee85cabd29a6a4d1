// The Peers of oarlock.mpc, which is imported when an op first asks.
#include "framework/party.h"
#include "pybind/bindings.h"

namespace oarlock::bindings {
namespace {

template <class... Arguments>
py::object Ask(const char* function, const Arguments&... arguments) {
  return Call(FromPackage("oarlock.mpc._current", function), py::make_tuple(arguments...));
}

py::object Message(const Tensor& words) {
  return words.initialized() && words.numel() > 0 ? ArrayView(words) : py::none();
}

class PythonPeers final : public Peers {
 public:
  void Connect(const Attributes& settings) override {
    InPython([&] {
      py::dict named;
      for (const auto& [name, value] : settings) named[name.c_str()] = AttributeToPython(value);
      Ask("connect", named);
    });
  }

  std::shared_ptr<Party> OwnParty() override {
    std::shared_ptr<Party> party;
    InPython([&] { party = Ask("own_state").cast<std::shared_ptr<Party>>(); });
    return party;
  }

  void Exchange(std::string_view step, uint64_t history, const Round& round) override {
    InPython([&] {
      Ask("exchange", step, history,
          py::make_tuple(Message(round.to_previous), Message(round.to_next)),
          py::make_tuple(Message(round.from_previous), Message(round.from_next)));
    });
  }

  void Leave(std::string_view step) override {
    InPython([&] { Ask("leave", step); });
  }
};

}  // namespace

void BindParties(py::module_& module) {
  SetPeers(new PythonPeers);
  py::class_<Party, std::shared_ptr<Party>>(module, "Party")
      .def(py::init<int, std::string_view, std::string_view, std::string_view>());
  module.def("keystream", [](std::string_view seed, const std::vector<int64_t>& shape) {
    Tensor words(DataType::kUInt64, shape);
    Keystream(seed).Fill({words.mutable_data<uint64_t>(), static_cast<size_t>(words.numel())});
    return ArrayView(words);
  });
  module.def("make_identity", [](const std::string& name, int days) {
    const Identity identity = MakeIdentity(name, days);
    return py::make_tuple(identity.private_key, identity.certificate);
  });
}

}  // namespace oarlock::bindings
