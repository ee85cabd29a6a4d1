#pragma once

#include <cmath>
#include <limits>

#include "kernels/functors/shared.h"

// One element's step of each optimizer. Each returns the new weight, and updates the state.
namespace oarlock::functors {

// The running average of a gradient that stays 0 would decay to a subnormal number, stick there,
// and make every later step several times slower on a CPU.
template <class T>
OARLOCK_SHARED T FlushSubnormal(T value) {
  return std::abs(value) < std::numeric_limits<T>::min() ? T{} : value;
}

template <class T>
struct MomentumStep {
  OARLOCK_SHARED T operator()(T weight, T grad, T& velocity) const {
    const T g = rescale * grad + (decay == 0 ? T{} : decay * weight);
    velocity = FlushSubnormal(mu * velocity + g);
    return weight - rate * (nesterov ? g + mu * velocity : velocity);
  }

  T rate;
  T mu;
  T rescale;
  T decay;
  bool nesterov;
};

template <class T>
class AdamStep {
 public:
  OARLOCK_SHARED AdamStep(T rate, T beta1, T beta2, T epsilon, T beta1_power, T beta2_power)
      : beta1_(beta1),
        beta2_(beta2),
        rate_(rate * std::sqrt(1 - beta2_power) / (1 - beta1_power)),
        epsilon_(epsilon * std::sqrt(1 - beta2_power)) {}

  OARLOCK_SHARED T operator()(T weight, T grad, T& first, T& second) const {
    first = FlushSubnormal(beta1_ * first + (1 - beta1_) * grad);
    second = FlushSubnormal(beta2_ * second + (1 - beta2_) * grad * grad);
    return weight - rate_ * (first / (std::sqrt(second) + epsilon_));
  }

 private:
  T beta1_;
  T beta2_;
  T rate_;
  T epsilon_;
};

}  // namespace oarlock::functors
