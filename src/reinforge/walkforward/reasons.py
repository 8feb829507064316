"""What a run records of the reasons for each decision."""

from collections.abc import Sequence

import numpy as np

from reinforge.trading.inference import EXPECTED
from reinforge.walkforward.pair_walk import PredictedWindow


def forecasts_of(windows: Sequence[PredictedWindow], n_rows: int) -> dict[str, np.ndarray]:
    """Return the columns of a pair's decisions table that tell of its forecasts."""
    forecast = np.full(n_rows, np.nan)
    for window in windows:
        forecast[window.rows] = window.predictions[EXPECTED]
    return {"forecast": forecast}
