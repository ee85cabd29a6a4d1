#pragma once

#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "framework/executor.h"
#include "platform/errors.h"
#include "platform/flags.h"

namespace oarlock {

using Floats32 = std::vector<float>;

// Whether `action` throws an Error of that kind whose message holds each of `words`.
testing::AssertionResult Throws(FunctionRef<void()> action, ErrorKind kind,
                                std::initializer_list<std::string_view> words);

#define EXPECT_ERROR(statement, kind, ...) \
  EXPECT_TRUE(Throws([&] { statement; }, ErrorKind::kind, {__VA_ARGS__}))

class ScopedFlag {
 public:
  ScopedFlag(const std::string& name, const std::string& value) : old_(GetFlag(name)) {
    SetFlag(name, value);
  }
  ~ScopedFlag() { SetFlag(old_.name, old_.value); }

 private:
  FlagInfo old_;
};

// Collects the warnings given while it lives.
class Warnings {
 public:
  Warnings();
  ~Warnings();
  static const Strings& given();
};

Tensor MakeTensor(const Shape& shape, const Floats32& values);
Tensor MakeVector(const Floats32& values);
// Varied values in [-1, 1].
Tensor MakeWaves(const Shape& shape);
Floats32 Elements(const Variable& variable);

// A Program to build, with all that it takes to run it.
class ProgramTest : public testing::Test {
 protected:
  Block& block() const { return program.block(0); }
  VarDesc& Declare(const std::string& name, const Shape& shape,
                   DataType dtype = DataType::kFloat32) const;
  void Parameter(const std::string& name, const Tensor& value);
  // The inputs go to the op's slots in the order of its declaration, and `output` to its first.
  void Apply(const std::string& type, const Strings& inputs, const std::string& output,
             const Attributes& attrs = {}) const;
  // Returns the first of `fetches`, and keeps the rest in `last`.
  Floats32 Run(const NamedValues& feeds, const Strings& fetches);
  Strings KernelNames() const;

  Program program;
  Scope scope;
  Executor executor{Place{}};
  Executor::Result last;
};

}  // namespace oarlock
