"""PyTorch's Adam, AdamW and RMSprop, with gradient clipping, in one pass over flat parameters."""

import math
from typing import NamedTuple

import numpy as np
import torch

from reinforge.compiled import vectorised

f32 = np.float32

# The moments of an idle unit decay towards subnormal floats, which are many times slower.
_NEGLIGIBLE = f32(1e-30)

_UNSUPPORTED_OPTIONS = ("amsgrad", "maximize", "momentum", "centered")


class OptimizerParams(NamedTuple):
    learning_rate: float
    mean_decay: float
    square_decay: float
    epsilon: float
    corrects_bias: bool
    penalty: float  # weight decay that is added to the gradient
    shrinkage: float  # weight decay that is applied to the weights, as in AdamW
    max_norm: float


class Moments(NamedTuple):
    mean: np.ndarray
    square: np.ndarray
    steps: np.ndarray  # (1,): how many were taken


def is_covered(optimizer: torch.optim.Optimizer) -> bool:
    options = optimizer.param_groups[0]
    known = type(optimizer) in (torch.optim.Adam, torch.optim.AdamW, torch.optim.RMSprop)
    return known and not any(options.get(option) for option in _UNSUPPORTED_OPTIONS)


def optimizer_params(optimizer: torch.optim.Optimizer, max_norm: float) -> OptimizerParams:
    options = optimizer.param_groups[0]
    is_adam = "betas" in options
    mean_decay, square_decay = options["betas"] if is_adam else (0.0, options["alpha"])
    decoupled = isinstance(optimizer, torch.optim.AdamW) or options.get("decoupled_weight_decay")
    weight_decay = float(options["weight_decay"])
    return OptimizerParams(
        learning_rate=float(options["lr"]),
        mean_decay=float(mean_decay),
        square_decay=float(square_decay),
        epsilon=float(options["eps"]),
        corrects_bias=is_adam,
        penalty=0.0 if decoupled else weight_decay,
        shrinkage=weight_decay if decoupled else 0.0,
        max_norm=float(max_norm),
    )


@vectorised
def optimizer_step(
    parameters: np.ndarray, gradient: np.ndarray, moments: Moments, rule: OptimizerParams
) -> None:
    squares = f32(0)
    for index in range(len(gradient)):
        squares += gradient[index] * gradient[index]
    clipping = f32(min(rule.max_norm / (math.sqrt(squares) + 1e-6), 1.0))

    moments.steps[0] += 1
    rate, root_correction = rule.learning_rate, 1.0
    if rule.corrects_bias:
        rate /= 1 - rule.mean_decay ** float(moments.steps[0])
        root_correction = math.sqrt(1 - rule.square_decay ** float(moments.steps[0]))

    step_size, epsilon = f32(rate * root_correction), f32(rule.epsilon * root_correction)
    mean_rate, square_rate = f32(1 - rule.mean_decay), f32(1 - rule.square_decay)
    penalty, kept = f32(rule.penalty), f32(1 - rule.learning_rate * rule.shrinkage)
    means, mean_squares = moments.mean, moments.square
    for index in range(len(parameters)):
        weight = parameters[index]
        slope = gradient[index] * clipping + penalty * weight
        mean = means[index] + mean_rate * (slope - means[index])
        square = mean_squares[index] + square_rate * (slope * slope - mean_squares[index])
        weight = weight * kept - step_size * mean / (np.sqrt(square) + epsilon)
        means[index] = f32(0) if abs(mean) < _NEGLIGIBLE else mean
        mean_squares[index] = f32(0) if square < _NEGLIGIBLE else square
        parameters[index] = f32(0) if abs(weight) < _NEGLIGIBLE else weight
