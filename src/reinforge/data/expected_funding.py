"""The funding that a forecast expects: the mean of the latest rates."""

import numpy as np

FUNDING_DAYS = 14
_WINDOW = FUNDING_DAYS * 24 * 3600


def expected_funding(
    moments: np.ndarray, rates: np.ndarray, opens: np.ndarray, candle_seconds: float
) -> np.ndarray:
    """Return what a long has paid a candle, as a ratio, in the FUNDING_DAYS up to each open.

    `rates` were paid at the ascending `moments`. Like `opens`, those are timestamps. A rate is
    thus known a whole candle before the close at which it bears on a decision.
    """
    if not len(moments):
        return np.zeros(len(opens))
    totals = np.r_[0.0, np.cumsum(rates)]
    first, last = (moments.searchsorted(end, side="right") for end in (opens - _WINDOW, opens))
    # A payment covers the time since the one before, which for the first is taken from the second.
    interval = moments[1] - moments[0] if len(moments) > 1 else candle_seconds
    covered = np.clip(opens - moments[0] + interval, max(interval, candle_seconds), _WINDOW)
    return (totals[last] - totals[first]) * candle_seconds / covered
