"""A trained policy's most likely actions, played through the simulator."""

import math

import numpy as np

from reinforge.compiled import exact
from reinforge.policy.kernels.distributions import most_likely
from reinforge.policy.kernels.mlp import Mlp, forward
from reinforge.sim.batch import Batch, signal_for, step_all, write_masks
from reinforge.sim.observations import write_observations


@exact
def greedy_rollout(
    actor: Mlp,
    batch: Batch,
    inputs: np.ndarray,
    masks: np.ndarray,
    use_masks: bool,
    squashes: bool,
    may_enter: bool,
    actions: np.ndarray,
    steps: np.ndarray,
    confidences: np.ndarray,
) -> None:
    """Fill `actions`, (rows, 1), `confidences`, (rows,), and `steps`, one fewer.

    `masks`, (1, actions), begins all True.
    """
    for candle in range(len(actions)):
        if use_masks:
            write_masks(batch, masks, False)
        write_observations(inputs, batch.features, batch.rows, batch.histories, batch.layout)
        outputs = forward(actor, inputs)[0]
        if batch.rules.sized:
            action = float(math.tanh(outputs[0]) if squashes else outputs[0])
            confidences[candle] = min(abs(action), 1.0)
        else:
            best, odds = most_likely(outputs, masks[0]), 0.0
            for other in range(masks.shape[1]):
                odds += math.exp(outputs[other] - outputs[best]) if masks[0, other] else 0.0
            action, confidences[candle] = float(best), 1 / odds
        actions[candle, 0] = signal_for(batch, action, may_enter)
        if candle < len(steps):
            step_all(batch, actions[candle], steps[candle])
