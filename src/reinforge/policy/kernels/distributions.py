"""From one row of logits and its mask to an action."""

import math

import numpy as np

from reinforge.compiled import exact


@exact
def log_normaliser(logits: np.ndarray, mask: np.ndarray, probabilities: np.ndarray) -> float:
    """Fill `probabilities`. An allowed action's log probability is its logit less the result."""
    top = np.float32(-np.inf)
    for action in range(len(mask)):
        if mask[action] and logits[action] > top:
            top = logits[action]
    total = 0.0
    for action in range(len(mask)):
        # The floor keeps gradients clear of subnormal floats, which are many times slower.
        gap = max(logits[action] - top, np.float32(-30))
        probabilities[action] = math.exp(gap) if mask[action] else 0.0
        total += probabilities[action]
    for action in range(len(mask)):
        probabilities[action] /= total
    return float(top) + math.log(total)


@exact
def sample(probabilities: np.ndarray, uniform: float) -> int:
    chosen = 0
    for action in range(len(probabilities)):
        if probabilities[action] > 0:
            chosen = action
            uniform -= probabilities[action]
            if uniform < 0:
                break
    return chosen


@exact
def most_likely(logits: np.ndarray, mask: np.ndarray) -> int:
    chosen = -1
    for action in range(len(mask)):
        if mask[action] and (chosen < 0 or logits[action] > logits[chosen]):
            chosen = action
    return max(chosen, 0)
