#include "framework/passes/arithmetic.h"

#include <cmath>

#include "framework/passes/op_names.h"

namespace oarlock {
namespace {

// No formula that is looked for nests deeper.
constexpr int kMostDepth = 4;
// Numbers were rounded to float32.
constexpr double kTolerance = 1e-6;

}  // namespace

bool Arithmetic::Product::Is(double wanted, const std::vector<ValueId>& others) const {
  return std::abs(coefficient - wanted) <= kTolerance * std::abs(wanted) && factors == others;
}

std::optional<double> Arithmetic::Number(ValueId id) const {
  const auto found = segment_.constants.find(id);
  if (found == segment_.constants.end()) return std::nullopt;
  const Tensor& value = found->second;
  if (value.dtype() != DataType::kFloat32 || value.numel() != 1) return std::nullopt;
  return *value.data<float>();
}

Step* Arithmetic::Inner(ValueId id, std::string_view type) const {
  if (id == kNoValue || flow_.OnlyReader(id) == nullptr) return nullptr;
  Step* step = flow_.Producer(id);
  return Is(step, type) && step->place.takes_tuned() ? step : nullptr;
}

bool Arithmetic::Expand(const Step& step, Product& product, int depth) const {
  if (Is(&step, op_names::kMul)) {
    Collect(InputOf(step), product, depth);
    Collect(InputOf(step, 1), product, depth);
    return true;
  }
  const auto divisor = Is(&step, op_names::kDiv) ? Number(InputOf(step, 1)) : std::nullopt;
  if (!divisor) return false;
  product.coefficient /= *divisor;
  Collect(InputOf(step), product, depth);
  return true;
}

void Arithmetic::Collect(ValueId id, Product& product, int depth) const {
  if (const auto number = Number(id)) {
    product.coefficient *= *number;
    return;
  }
  const Step* step = flow_.OnlyReader(id) != nullptr ? flow_.Producer(id) : nullptr;
  if (step == nullptr || depth == kMostDepth || !Expand(*step, product, depth + 1))
    product.factors.push_back(id);
}

Arithmetic::Product Arithmetic::ProductAt(const Step& root) const {
  Product product;
  Expand(root, product, 0);
  return product;
}

Arithmetic::Product Arithmetic::ProductOf(ValueId id) const {
  Product product;
  Collect(id, product, 0);
  return product;
}

std::pair<double, ValueId> Arithmetic::Scaled(ValueId id) const {
  const Product product = ProductOf(id);
  if (product.factors.size() != 1 ||
      segment_.Meta(product.factors[0]).shape != segment_.Meta(id).shape) {
    return {1, id};
  }
  return {product.coefficient, product.factors[0]};
}

std::pair<double, ValueId> Arithmetic::Shifted(ValueId id) const {
  if (const Step* sum = Inner(id, op_names::kAdd)) {
    for (const size_t side : {0, 1}) {
      if (const auto number = Number(InputOf(*sum, side)))
        return {*number, InputOf(*sum, 1 - side)};
    }
  }
  return {0, kNoValue};
}

}  // namespace oarlock
