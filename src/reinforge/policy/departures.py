"""DirectRL's networks, and how their outputs change the terms of the Planner's convex step.

Training runs these functions on PyTorch's tensors and trading on NumPy's arrays: `xp` is either.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from reinforge.portfolio.terms import RowTerms

Array = Any

PARTS = ("pair", "book")  # of a network's inputs

# "forecast" corrects the Planner's view of the next candle: the mean against the other pairs, the
# market's mean, and the logs of the specific and the common variance. "trading" gives the logs of
# multiples of those two variances and of the costs; then how far to act on each of the two means,
# and a cost that those must earn.
OUTPUTS = {"forecast": 4, "trading": 6}
FIRST_USES = 0.1, 0.1, 1 / 240  # "trading"'s last three, where it gives 0
LOG_GAIN = 2.0  # of "trading"'s outputs

_MEAN_UNITS = 0.03, 0.1  # of "forecast"'s two means, in deviations
_LARGEST_INPUT = 6.0  # in deviations
_LARGEST_LOG = 4.0
_MOST_AVERSION = 10.0  # over the target. Beyond it, a weak forecast is scaled down instead

_ACTIVATIONS = {
    "relu": lambda xp, values: values.clip(min=0),
    "leaky_relu": lambda xp, values: xp.where(values > 0, values, 0.01 * values),
    "tanh": lambda xp, values: xp.tanh(values),
    "elu": lambda xp, values: values.clip(min=0) + xp.expm1(values.clip(max=0)),
}


def network_inputs(terms: RowTerms, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the inputs of each pair (rows, pairs, n) and of the book (rows, 1, 2 n).

    The book's are each input's mean, and the last return of a book that is long the pairs where it
    is high. So neither the order of the pairs nor their number matters.
    """
    own = np.concatenate([features[terms.rows], terms.inputs], axis=2)
    shares, returns = terms.shares, own[:, :, -1]
    excess = returns - (shares * returns).sum(axis=1, keepdims=True)
    means = np.stack([shares, shares * excess], axis=1).astype(np.float32) @ own
    return own, means.reshape(len(own), 1, -1)


def forward(
    xp: Any, weights: Mapping[str, Array], inputs: Sequence[Array], activation: str
) -> Array:
    """Return a network's (rows, pairs, outputs): a linear path, plus any hidden layers."""
    linear = hidden = 0.0
    for part, own in zip(PARTS, inputs, strict=True):
        scaled = (own - weights[f"{part}_centre"]) / weights[f"{part}_scale"]
        scaled = scaled.clip(-_LARGEST_INPUT, _LARGEST_INPUT)
        linear = linear + scaled @ weights[f"{part}_linear"]
        hidden = hidden + scaled @ weights[f"{part}_hidden"]
    layers = sum(name.startswith("layer") for name in weights)
    for layer in range(layers):
        hidden = _ACTIVATIONS[activation](xp, hidden + weights[f"bias{layer}"])
        hidden = hidden @ weights[f"layer{layer}"]
    return linear + weights["bias"] + (hidden if layers else 0.0)


def forecast_scores(xp: Any, outputs: Array, shares: Array) -> Array:
    """Turn "forecast"'s outputs into (rows, pairs, 4): two means in deviations, and two logs."""
    means, ones = shares[:, None] @ outputs, xp.ones_like(shares)
    columns = (
        _MEAN_UNITS[0] * (outputs - means)[..., 0],
        _MEAN_UNITS[1] * means[..., 1] * ones,
        _bounded(xp, outputs[..., 2]),
        _bounded(xp, means[..., 3]) * ones,
    )
    return xp.stack(columns, 2) * (shares > 0)[..., None]


def corrections_of(terms: RowTerms, scores: np.ndarray) -> np.ndarray:
    """Return `forecast_scores` with their means as returns."""
    returns = scores[..., :2] * np.stack([np.sqrt(terms.specific), terms.market], axis=2)
    return np.concatenate([returns, scores[..., 2:]], axis=2)


def departure(xp: Any, outputs: Array, corrections: Array) -> Array:
    """Turn "trading"'s outputs into a departure (rows, pairs, 5), which is linear in its trust.

    It is three logs, then the returns that are acted on, and their share of the costs.
    """
    logs, returns = _bounded(xp, LOG_GAIN * outputs), corrections[..., :2]
    first = xp.asarray(np.array(FIRST_USES), device=outputs.device)
    uses = xp.exp(logs[..., 3:]) * first * returns.any()
    acted_on = (uses[..., :2] * returns).sum(axis=2, keepdims=True)
    variances = logs[..., :2] + corrections[..., 2:]
    return xp.concatenate([variances, logs[..., 2:3], acted_on, uses[..., 2:]], 2)


def _bounded(xp: Any, logs: Array) -> Array:
    return _LARGEST_LOG * xp.tanh(logs / _LARGEST_LOG)


class Revised(NamedTuple):
    """The fields of `RowTerms` that a departure changes."""

    expected: Array
    specific: Array
    common: Array
    cost_multiples: Array
    risk_aversion: np.ndarray


def revised(xp: Any, terms: RowTerms, changes: Array) -> Revised:
    """Apply a `departure`. Zeros leave the Planner's weights as they are."""
    own = partial(xp.asarray, device=changes.device)
    aversion, year = terms.risk_aversion, terms.target_volatility
    specific = own(terms.specific) * xp.exp(changes[..., 0])
    common = own(terms.common) * xp.exp((own(terms.shares) * changes[..., 1]).sum(axis=1))
    expected, multiples = own(terms.expected), xp.exp(changes[..., 2])
    if changes[..., 4].any():
        # Scaling a step's returns, costs and risk aversion alike leaves its weights as they are.
        aversion = np.minimum(aversion, _MOST_AVERSION / year)
        kept, scale = own((aversion / terms.risk_aversion)[:, None]), own(aversion[:, None] * year)
        expected = kept * expected + scale * changes[..., 3]
        multiples = multiples * (kept + scale * own(terms.holding[:, None]) * changes[..., 4])
    return Revised(expected, specific, common, multiples * own(terms.cost_multiples), aversion)
