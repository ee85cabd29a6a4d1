#pragma once

#include "framework/op_context.h"
#include "platform/place.h"

namespace oarlock {

// The context of an op that works on whole variables. Of OpContext, only the attributes and the
// counts of slots are of use here.
class ControlContext : public OpContext {
 public:
  using OpContext::OpContext;
  virtual ~ControlContext() = default;

  // Holds nothing if the slot is absent or the variable was never written.
  virtual const Variable& In(std::string_view slot, size_t index) const = 0;
  // Throws unless it holds something.
  virtual const Variable& Initialized(std::string_view slot) const = 0;
  virtual void Set(std::string_view slot, size_t index, Variable value) = 0;
  // Whether anything reads the output.
  virtual bool IsNeeded(std::string_view slot, size_t index) const = 0;
  virtual const OpDesc& desc() const = 0;
  // Lives as long as the op, for one that remembers its earlier runs.
  virtual std::weak_ptr<const OpDesc> identity() const { return {}; }
  // Where its values belong: the Plan's device, or else the CPU.
  virtual Place place() const { return {}; }

  // Runs the block of the attribute `sub_block` on `inputs`, and returns the last values of the
  // variables `outputs`, which must be the same in every call. `pass` keys its random numbers.
  virtual std::vector<Variable> RunBlock(const NamedValues& inputs, const Strings& outputs,
                                         uint64_t pass) = 0;
};

}  // namespace oarlock
