"""A multilayer perceptron over flat float32 parameters, with BLAS for the products."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from reinforge.compiled import on_matrices
from reinforge.policy.kernels.activations import (
    ACTIVATION_CODES,
    IDENTITY,
    activate,
    activation_backward,
)


class Mlp(NamedTuple):
    parameters: np.ndarray  # layer by layer: weights as (inputs, outputs), then biases
    widths: np.ndarray  # of the input and of each layer
    offsets: np.ndarray  # where each layer starts in `parameters`
    activation: int
    outputs: np.ndarray  # (layers, rows x widest layer): the last forward pass
    deltas: np.ndarray  # (2, rows x widest layer): scratch for the backward pass


def layer_offsets(widths: Sequence[int]) -> np.ndarray:
    """Where each layer starts, and last, the number of parameters."""
    return np.cumsum([0, *((inputs + 1) * outputs for inputs, outputs in pairwise(widths))])


def aligned_zeros(size: int) -> np.ndarray:
    """float32 zeros that start on a cache line, so that vector loads do not straddle two."""
    spare = np.zeros(size + 16, dtype=np.float32)
    start = -spare.ctypes.data % 64 // spare.itemsize
    return spare[start : start + size]


def make_mlp(parameters: np.ndarray, widths: Sequence[int], activation: str, rows: int) -> Mlp:
    """A network on `parameters`, with room for batches of up to `rows`."""
    room = -(-rows * max(widths[1:]) // 16) * 16
    return Mlp(
        parameters=parameters,
        widths=np.array(widths, dtype=np.int64),
        offsets=layer_offsets(widths),
        activation=ACTIVATION_CODES[activation],
        outputs=aligned_zeros((len(widths) - 1) * room).reshape(-1, room),
        deltas=aligned_zeros(2 * room).reshape(2, room),
    )


def layer_views(net: Mlp) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each layer's weights, as PyTorch's (outputs, inputs), and biases. They share its memory."""
    views = []
    for start, (inputs, outputs) in zip(net.offsets, pairwise(net.widths), strict=False):
        layer = net.parameters[start : start + (inputs + 1) * outputs].reshape(-1, outputs)
        views.append((layer[:-1].T, layer[-1]))
    return views


@on_matrices
def _matrix(flat: np.ndarray, rows: int, columns: int) -> np.ndarray:
    return flat[: rows * columns].reshape((rows, columns))


@on_matrices
def forward(net: Mlp, inputs: np.ndarray) -> np.ndarray:
    """The outputs for `inputs`, (rows, widths[0]). They last until the next pass."""
    last = len(net.widths) - 2
    for layer in range(last + 1):
        n_inputs, n_outputs = net.widths[layer], net.widths[layer + 1]
        weights = _matrix(net.parameters[net.offsets[layer] :], n_inputs + 1, n_outputs)
        outputs = _matrix(net.outputs[layer], len(inputs), n_outputs)
        np.dot(inputs, weights[:n_inputs], outputs)
        activate(outputs, weights[n_inputs], IDENTITY if layer == last else net.activation)
        inputs = outputs
    return inputs


@on_matrices
def backward(net: Mlp, inputs: np.ndarray, deltas: np.ndarray, gradient: np.ndarray) -> None:
    """Fill `gradient` from `deltas`, the loss's gradient at the last forward pass's outputs."""
    rows, last = len(inputs), len(net.widths) - 2
    for layer in range(last, -1, -1):
        n_inputs, n_outputs = net.widths[layer], net.widths[layer + 1]
        slopes = _matrix(gradient[net.offsets[layer] :], n_inputs + 1, n_outputs)
        outputs = _matrix(net.outputs[layer], rows, n_outputs)
        activation = IDENTITY if layer == last else net.activation
        activation_backward(deltas, outputs, slopes[n_inputs], activation)
        below = _matrix(net.outputs[layer - 1], rows, n_inputs) if layer else inputs
        np.dot(below.T, deltas, slopes[:n_inputs])
        if layer:
            weights = _matrix(net.parameters[net.offsets[layer] :], n_inputs, n_outputs)
            earlier = _matrix(net.deltas[layer % 2], rows, n_inputs)
            np.dot(deltas, weights.T, earlier)
            deltas = earlier
