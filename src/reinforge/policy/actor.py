"""One trained policy, run without SB3: an encoder and a memory if it has them, then its layers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from reinforge.compiled import TypedCall
from reinforge.errors import DataError
from reinforge.policy.kernels.mlp import (
    Mlp,
    aligned_zeros,
    forward,
    layer_offsets,
    layer_views,
    make_mlp,
)
from reinforge.sim.observations import ObservationSpec

Weights = Mapping[str, np.ndarray]

# A recurrent policy remembers the last 64 to 127 candles, by their dates alone. So its action does
# not depend on where a window or a restart falls.
MEMORY_PERIOD = 128


class NetworkSpec(NamedTuple):
    """Which of the weights choose the action. Names are those of SB3's state dict."""

    layers: tuple[str, ...]
    n_outputs: int  # a last layer with more has several quantiles of each
    squashes: bool = False  # tanh bounds the exposure
    network: str = "mlp"
    encoder: str = ""
    encoder_size: int = 0
    lstm: str = ""

    @classmethod
    def from_json(cls, written: dict[str, Any]) -> "NetworkSpec":
        return cls(**written)._replace(layers=tuple(written["layers"]))


class Actor:
    def __init__(
        self, weights: Weights, spec: NetworkSpec, layout: ObservationSpec, activation: str
    ) -> None:
        pairs = [(weights[f"{name}.weight"], weights[f"{name}.bias"]) for name in spec.layers]
        matrix, bias = pairs[-1]
        by_quantile = matrix.reshape(-1, spec.n_outputs, matrix.shape[1])
        pairs[-1] = by_quantile.mean(axis=0), bias.reshape(-1, spec.n_outputs).mean(axis=0)
        widths = [pairs[0][0].shape[1], *(len(matrix) for matrix, _ in pairs)]
        self.mlp = make_mlp(aligned_zeros(layer_offsets(widths)[-1]), widths, activation, rows=1)
        for views, values in zip(layer_views(self.mlp), pairs, strict=True):
            views[0][:], views[1][:] = values

        self._activation, self._forward = activation, TypedCall(forward)
        self._many: tuple[int, Mlp] | None = None  # the same layers, with room for that many rows
        self._encoder = None
        if spec.encoder:
            from reinforge.policy.encoders import WindowEncoder  # PyTorch takes seconds to import

            own = _submodule(weights, spec.encoder)
            shape = spec.network, layout, spec.encoder_size, activation
            self._encoder = WindowEncoder.trained(*shape, own)
        self._memory = _LstmState(_submodule(weights, spec.lstm)) if spec.lstm else None
        self._n_inputs = self._memory.n_inputs if self._memory else widths[0]

    def encode(self, observations: np.ndarray) -> np.ndarray:
        """Map (count, observation size) to the first layer's inputs."""
        if self._encoder is None:
            return observations
        return self._encoder.encode(observations)

    def outputs(self, observation: np.ndarray, candle: int) -> np.ndarray:
        """Return one observation's logits or Q-values. An LSTM needs consecutive candles."""
        inputs = self.encode(np.array(observation, dtype=np.float32).reshape(1, -1))
        if inputs.size != self._n_inputs:
            raise DataError(
                f"The agent was trained on {self._n_inputs} inputs, and is shown "
                f"{inputs.size}. After changing MyRLEnv, use a new freqai.identifier."
            )
        if self._memory:
            inputs = self._memory.advance(inputs, candle)
        return self._forward(self.mlp, np.ascontiguousarray(inputs))[0]

    def last_outputs(self) -> np.ndarray:
        """Return the result of the last pass over one observation, compiled or not."""
        return self.mlp.outputs[-1, : self.mlp.widths[-1]]

    def batch_outputs(self, observations: np.ndarray, first_candle: int) -> np.ndarray:
        """As `outputs`, for (count, observation size). An LSTM takes them as a sequence."""
        if self._memory:
            return np.array(
                [self.outputs(row, n).copy() for n, row in enumerate(observations, first_candle)]
            )
        if self._many is None or self._many[0] != len(observations):
            rows, mlp = len(observations), self.mlp
            self._many = rows, make_mlp(mlp.parameters, mlp.widths.tolist(), self._activation, rows)
        return forward(self._many[1], np.ascontiguousarray(self.encode(observations))).copy()


class _LstmState:
    """PyTorch's LSTM with two hidden states that are reset in turn. The older gives the output."""

    def __init__(self, weights: Weights) -> None:
        self._layers = [
            (
                np.vstack([weights[f"weight_ih_l{n}"].T, weights[f"weight_hh_l{n}"].T]),
                weights[f"bias_ih_l{n}"] + weights[f"bias_hh_l{n}"],
            )
            for n in range(len(weights) // 4)
        ]
        self.n_inputs, width = weights["weight_ih_l0"].shape[1], weights["weight_hh_l0"].shape[1]
        self._hidden, self._cells = np.zeros((2, len(self._layers), 2, width), dtype=np.float32)

    def advance(self, inputs: np.ndarray, candle: int) -> np.ndarray:
        younger, age = divmod(candle % MEMORY_PERIOD, MEMORY_PERIOD // 2)
        if age == 0:
            self._hidden[:, younger] = self._cells[:, younger] = 0
        inputs = inputs.repeat(2, axis=0)
        for (matrix, bias), hidden, cell in zip(
            self._layers, self._hidden, self._cells, strict=True
        ):
            sums = (np.concatenate([inputs, hidden], axis=1) @ matrix + bias).reshape(2, 4, -1)
            gates = expit(sums)  # input, forget, (unused), output
            cell[:] = gates[:, 1] * cell + gates[:, 0] * np.tanh(sums[:, 2])
            inputs = hidden[:] = gates[:, 3] * np.tanh(cell)
        return inputs[None, 1 - younger]


def _submodule(weights: Weights, module: str) -> Weights:
    prefix = f"{module}."
    return {name.removeprefix(prefix): weights[name] for name in weights if name.startswith(prefix)}
