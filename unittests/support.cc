#include "unittests/support.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "framework/registry.h"
#include "platform/logging.h"

namespace oarlock {
namespace {

Strings warnings;

}  // namespace

testing::AssertionResult Throws(FunctionRef<void()> action, ErrorKind kind,
                                std::initializer_list<std::string_view> words) {
  try {
    action();
  } catch (const Error& error) {
    const std::string message = error.what();
    if (error.kind() != kind) return testing::AssertionFailure() << "another kind: " << message;
    for (const std::string_view word : words) {
      if (message.find(word) != std::string::npos) continue;
      return testing::AssertionFailure() << "\"" << word << "\" is not in: " << message;
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

Warnings::Warnings() {
  warnings.clear();
  SetWarningHandler([](const std::string& message) { warnings.push_back(message); });
}

Warnings::~Warnings() {
  SetWarningHandler([](const std::string& message) { std::puts(message.c_str()); });
}

const Strings& Warnings::given() { return warnings; }

Tensor MakeTensor(const Shape& shape, const Floats32& values) {
  Tensor tensor(DataType::kFloat32, shape);
  OARLOCK_CHECK(tensor.numel() == std::ssize(values), values.size(), " values for ", shape);
  std::copy(values.begin(), values.end(), tensor.mutable_data<float>());
  return tensor;
}

Tensor MakeVector(const Floats32& values) { return MakeTensor({std::ssize(values)}, values); }

Tensor MakeWaves(const Shape& shape) {
  Floats32 values(Numel(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i * i % 1009));
  return MakeTensor(shape, values);
}

Floats32 Elements(const Variable& variable) {
  const Tensor& tensor = variable.tensor();
  return {tensor.data<float>(), tensor.data<float>() + tensor.numel()};
}

VarDesc& ProgramTest::Declare(const std::string& name, const Shape& shape, DataType dtype) const {
  return *block().Var(name) = {.name = name, .meta = {dtype, shape}, .has_shape = true};
}

void ProgramTest::Parameter(const std::string& name, const Tensor& value) {
  Declare(name, value.shape()).persistable = true;
  *scope.Var(name) = value.Clone();
}

void ProgramTest::Apply(const std::string& type, const Strings& inputs, const std::string& output,
                        const Attributes& attrs) const {
  const OpDef& def = GetOp(type);
  OpDesc op{.type = type, .outputs = {{def.outputs[0].name, {output}}}, .attrs = attrs};
  for (size_t i = 0; i < inputs.size(); ++i) op.inputs[def.inputs.at(i).name] = {inputs[i]};
  block().AppendOp(std::move(op));
}

Floats32 ProgramTest::Run(const NamedValues& feeds, const Strings& fetches) {
  last = executor.Run(program, scope, feeds, fetches);
  return last.fetched.empty() ? Floats32{} : Elements(last.fetched[0]);
}

Strings ProgramTest::KernelNames() const {
  Strings names;
  for (const KernelUse& use : last.report.Kernels()) names.push_back(use.name);
  return names;
}

}  // namespace oarlock
