#include "framework/variable.h"

#include "framework/storage.h"
#include "platform/errors.h"

namespace oarlock {

std::string ToString(VarKind kind) {
  switch (kind) {
    case VarKind::kTensor:
      return "LoDTensor";
    case VarKind::kSelectedRows:
      return "SelectedRows";
    case VarKind::kFeedList:
      return "feed list";
    case VarKind::kFetchList:
      return "fetch list";
    case VarKind::kStepScopes:
      return "StepScopes";
    case VarKind::kTensorArray:
      return "LoDTensorArray";
    default:
      return "nothing";
  }
}

VarKind VarKindFromCode(int64_t code) {
  OARLOCK_CHECK((7 <= code && code <= 11) || code == 13,
                "expected a variable kind such as 7 (LoDTensor), but got ", code);
  return static_cast<VarKind>(code);
}

Variable::Variable(Tensor tensor) : kind_(VarKind::kTensor), dense_{{}, 0, std::move(tensor)} {}
Variable::Variable(SelectedRows rows) : kind_(VarKind::kSelectedRows), dense_(std::move(rows)) {}
Variable::Variable(TensorArray array)
    : kind_(VarKind::kTensorArray), array_(std::make_shared<TensorArray>(std::move(array))) {}
Variable::Variable(StepScopes steps)
    : kind_(VarKind::kStepScopes), steps_(std::make_shared<StepScopes>(std::move(steps))) {}

bool Variable::initialized() const { return dense_.value.initialized() || array_ || steps_; }

const Tensor& Variable::tensor() const {
  if (kind_ != VarKind::kSelectedRows) CheckKind(VarKind::kTensor);
  return dense_.value;
}

Tensor& Variable::mutable_tensor() {
  if (kind_ == VarKind::kNone) kind_ = VarKind::kTensor;
  if (kind_ != VarKind::kSelectedRows) CheckKind(VarKind::kTensor);
  return dense_.value;
}

const SelectedRows& Variable::selected_rows() const {
  CheckKind(VarKind::kSelectedRows);
  return dense_;
}

SelectedRows& Variable::mutable_selected_rows() {
  if (kind_ == VarKind::kNone) kind_ = VarKind::kSelectedRows;
  CheckKind(VarKind::kSelectedRows);
  return dense_;
}

const TensorArray& Variable::array() const {
  CheckKind(VarKind::kTensorArray);
  return *array_;
}

const StepScopes& Variable::steps() const {
  CheckKind(VarKind::kStepScopes);
  return *steps_;
}

void Variable::Unshare() {
  if (const auto& storage = dense_.value.storage();
      storage && (storage.use_count() > 1 || storage->IsVisibleOutside())) {
    dense_.value = dense_.value.Clone();
  }
  if (array_) {
    TensorArray copy;
    for (const Tensor& element : *array_) copy.push_back(element.Clone());
    *this = Variable(std::move(copy));
  }
}

void Variable::MoveTo(Device* device) {
  if (dense_.value.device() != device) dense_.value = dense_.value.On(device);
  if (!array_) return;
  TensorArray moved;
  for (const Tensor& element : *array_) moved.push_back(element.On(device));
  *this = Variable(std::move(moved));
}

void Variable::Assign(Variable source) {
  if (kind_ == VarKind::kTensor && source.kind_ == VarKind::kTensor) {
    dense_.value.Assign(std::move(source.dense_.value));
  } else {
    *this = std::move(source);
  }
}

void Variable::CheckKind(VarKind expected) const {
  OARLOCK_CHECK_AS(kType, kind_ == expected, "expected a variable that holds ", expected,
                   ", but it holds ", kind_);
}

}  // namespace oarlock
