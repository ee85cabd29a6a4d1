#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "framework/tensor.h"

namespace oarlock {

// The numbers are Paddle's.
enum class VarKind : uint8_t {
  kNone = 0,
  kTensor = 7,
  kSelectedRows = 8,
  kFeedList = 9,
  kFetchList = 10,
  kStepScopes = 11,
  kTensorArray = 13,
};

std::string ToString(VarKind kind);
VarKind VarKindFromCode(int64_t code);

// Some rows of a matrix of `height` rows whose others are zero. Repeated rows add up.
struct SelectedRows {
  Ints rows;
  int64_t height = 0;
  Tensor value;
};

// An element that was never written is not initialized. In a gradient it stands for zeros.
using TensorArray = std::vector<Tensor>;

class Variable;
using NamedValues = std::map<std::string, Variable>;

// What each pass of a loop saved for its gradient.
using StepScopes = std::vector<NamedValues>;

// Holds one value of any kind. The first mutable access fixes the kind of an empty variable.
class Variable {
 public:
  Variable() = default;
  Variable(Tensor tensor);
  Variable(SelectedRows rows);
  Variable(TensorArray array);
  Variable(StepScopes steps);

  VarKind kind() const { return kind_; }
  bool initialized() const;

  // The tensor, or the value of SelectedRows.
  const Tensor& tensor() const;
  Tensor& mutable_tensor();

  const SelectedRows& selected_rows() const;
  SelectedRows& mutable_selected_rows();
  const TensorArray& array() const;
  const StepScopes& steps() const;

  // Copies whatever memory another holder shares, so that a later write reaches this variable
  // alone.
  void Unshare();

  // Moves its tensors to that device, where they are not there already.
  void MoveTo(Device* device);

  // As Tensor::Assign, for any kind.
  void Assign(Variable source);

 private:
  void CheckKind(VarKind expected) const;

  VarKind kind_ = VarKind::kNone;
  SelectedRows dense_;  // A plain tensor uses `value` alone.
  std::shared_ptr<const TensorArray> array_;
  std::shared_ptr<const StepScopes> steps_;
};

}  // namespace oarlock
