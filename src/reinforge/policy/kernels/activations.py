"""Activations and their derivatives, written so that the compiler can vectorise them."""

import numpy as np

from reinforge.compiled import vectorised

RELU, TANH, ELU, LEAKY_RELU, IDENTITY = range(5)
ACTIVATION_CODES = {"relu": RELU, "tanh": TANH, "elu": ELU, "leaky_relu": LEAKY_RELU}

f32 = np.float32
_LEAK = f32(0.01)  # PyTorch's default


@vectorised
def _expm1(x: np.float32) -> np.float32:
    """exp(x) - 1 for x <= 0, to float32 precision. A call to libm would not vectorise."""
    small = (f32(-20) if x < f32(-20) else x) * f32(1 / 64)
    series = f32(1 / 24) + small * (f32(1 / 120) + small * f32(1 / 720))
    result = small * (f32(1) + small * (f32(1 / 2) + small * (f32(1 / 6) + small * series)))
    for _ in range(6):
        result = result * (result + f32(2))  # expm1(2y) from expm1(y)
    return result


@vectorised
def activate(values: np.ndarray, bias: np.ndarray, activation: int) -> None:
    """Add `bias` to each row of `values`, then apply the activation, in place."""
    for index in range(len(values)):
        row = values[index]
        if activation == RELU:
            for unit in range(len(bias)):
                x = row[unit] + bias[unit]
                row[unit] = f32(0) if x < 0 else x
        elif activation == LEAKY_RELU:
            for unit in range(len(bias)):
                x = row[unit] + bias[unit]
                row[unit] = _LEAK * x if x < 0 else x
        elif activation == ELU:
            for unit in range(len(bias)):
                x = row[unit] + bias[unit]
                row[unit] = x if x > 0 else _expm1(-abs(x))
        elif activation == TANH:
            for unit in range(len(bias)):
                x = row[unit] + bias[unit]
                decay = _expm1(f32(-2) * abs(x))
                row[unit] = (decay if x < 0 else -decay) / (decay + f32(2))
        else:
            for unit in range(len(bias)):
                row[unit] += bias[unit]


@vectorised
def activation_backward(
    deltas: np.ndarray, outputs: np.ndarray, bias_gradient: np.ndarray, activation: int
) -> None:
    """Turn gradients at a layer's `outputs` into gradients at its sums, and total them."""
    for unit in range(len(bias_gradient)):
        bias_gradient[unit] = 0
    for index in range(len(deltas)):
        delta, output = deltas[index], outputs[index]
        if activation == TANH:
            for unit in range(len(delta)):
                delta[unit] *= f32(1) - output[unit] * output[unit]
        elif activation == ELU:
            for unit in range(len(delta)):
                delta[unit] *= f32(1) if output[unit] > 0 else output[unit] + f32(1)
        elif activation != IDENTITY:
            slope = _LEAK if activation == LEAKY_RELU else f32(0)
            for unit in range(len(delta)):
                delta[unit] *= f32(1) if output[unit] > 0 else slope
        for unit in range(len(delta)):
            bias_gradient[unit] += delta[unit]
