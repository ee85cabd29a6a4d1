"""NumPy references of the optimizer ops, with their attributes and defaults."""

import numpy as np


def momentum(param, grad, rate, velocity, mu, use_nesterov=False, **attrs):
    grad = attrs.get("rescale_grad", 1) * grad + attrs.get("regularization_coeff", 0) * param
    velocity = mu * velocity + grad
    step = grad + mu * velocity if use_nesterov else velocity
    return {"ParamOut": param - rate.item() * step, "VelocityOut": velocity}


def adam(param, grad, rate, first, second, power1, power2, beta1=0.9, beta2=0.999, epsilon=1e-8):
    first = beta1 * first + (1 - beta1) * grad
    second = beta2 * second + (1 - beta2) * grad**2
    step = first / (1 - power1.item()) / (np.sqrt(second / (1 - power2.item())) + epsilon)
    return {
        "ParamOut": param - rate.item() * step,
        "Moment1Out": first,
        "Moment2Out": second,
        "Beta1PowOut": power1 * beta1,
        "Beta2PowOut": power2 * beta2,
    }
