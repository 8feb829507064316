"""A market whose edge turns round on day 70, and back on day 100."""

import numpy as np
import pandas as pd

from reinforge.data.generated import PlantedMarket
from tests.support.markets import START


def turning_frames(pairs, days=130):
    """Hourly candles by pair, with the feature that carries the edge."""
    frames = {}
    for seed, pair in enumerate(pairs):
        frame = PlantedMarket(persistence=0.5, strength=0.002).candles(START, 24 * days, seed, 60)
        is_turned = (frame["date"] - START).between(pd.Timedelta(days=70), pd.Timedelta(days=100))
        frame["volume"] = frame["volume"].mask(is_turned, 1e6 / frame["volume"])
        frames[pair] = frame.assign(**{"%-volume": np.log(frame["volume"])})
    return frames
