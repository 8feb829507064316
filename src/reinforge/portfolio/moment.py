"""What a policy of the whole book is shown at a candle's close, and what it answers.

Arrays are (pairs,), in the panel's order. A weight is a signed share of present equity.
"""

from typing import NamedTuple

import numpy as np

from reinforge.portfolio.limits import Limits


class Moment(NamedTuple):
    row: int  # of the panel
    weights: np.ndarray  # that are held, at this close's prices
    equity: float  # in the stake currency
    lower: np.ndarray  # of each weight, from halts, locks, spot, missing features and max_weight
    upper: np.ndarray
    least: np.ndarray  # the least order, as a weight
    slots: int  # how many pairs may be held
    limits: Limits


class Targets(NamedTuple):
    """The weights to hold, and if the policy can tell, why."""

    weights: np.ndarray
    expected: np.ndarray | None = None  # return a candle, with funding
    risk: np.ndarray | None = None  # what one more unit of weight costs in risk, a candle
    cost: np.ndarray | None = None  # of trading one unit of weight
    bound: np.ndarray | None = None  # the limit or rule that bound: see `limits.BOUNDS`
