"""How much of the candles' volume a run's fills took, and what impact would have cost."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from reinforge.records.run import Run

LARGE_SHARE = 0.05  # of a candle's volume, in more than one candle with fills out of twenty


class VolumeShare(NamedTuple):
    """The fills' share of the volume, over the candles that have fills."""

    median: float
    high: float  # the 95th percentile
    largest: float
    impact: float  # the modelled cost, as a share of the starting wallet

    @classmethod
    def of(cls, run: Run) -> "VolumeShare | None":
        """Return None for a run without fills, or one that does not know its volume."""
        rows = pd.concat(own.reindex(columns=["traded", "volume"]) for own in run.candles.values())
        rows = rows[(rows["traded"] > 0) & rows["volume"].notna()]
        if rows.empty:
            return None
        shares = rows["traded"] / rows["volume"]  # infinite in a candle without volume
        median, high, largest = np.quantile(shares, [0.5, 0.95, 1.0], method="higher")
        return cls(float(median), float(high), float(largest), float(run.impact.sum(axis=None)))

    @property
    def is_large(self) -> bool:
        return self.high > LARGE_SHARE

    def summary(self) -> str:
        text = (
            f"The fills took {_percent(self.median)} of their candle's volume at the median, "
            f"{_percent(self.high)} at the 95th percentile and {_percent(self.largest)} at most."
        )
        if self.impact:
            return (
                f"{text} Their modelled impact is {self.impact:.2%} of the wallet, which the "
                "return after fees leaves out."
            )
        if self.is_large:
            return (
                f"{text} Orders so large move the price, which the return leaves out. Lower the "
                "stake, or set freqai.rl_config.impact to see the cost."
            )
        return text


def _percent(share: float) -> str:
    if share > 1:
        return "over 100%"
    return f"{share:.2%}" if share >= 1e-4 else "under 0.01%"
