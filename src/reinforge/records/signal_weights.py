"""The weights of a forecast's signals through time, as a training's record keeps them."""

from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from reinforge.forecast import SignalPath

_DIGITS = 4  # significant ones


class SignalWeights(BaseModel, frozen=True):
    """Each list has an entry for each update while the model traded.

    A weight is the next candle's return that a typical value of the signal forecasts, in standard
    deviations of that return. It is None while the signal plays no part in the forecast.
    """

    times: list[int] = []  # the opens of the candles from which each entry acted, as timestamps
    belief: list[float] = []  # that there is an edge, from 0 to 1
    weights: dict[str, list[float | None]] = {}  # by the signal's name
    errors: dict[str, list[float | None]] = {}  # their posterior standard deviations

    @classmethod
    def of(cls, path: SignalPath, candle_seconds: int, start: int, stop: float) -> Self:
        """Take the entries that act between two timestamps."""
        times = path.candles * candle_seconds
        first = max(int(times.searchsorted(start, "right")) - 1, 0)
        rows = slice(first, times.searchsorted(stop))
        return cls(
            times=times[rows].clip(start).tolist(),
            belief=path.belief[rows].round(_DIGITS).tolist(),
            weights=_by_name(path.names, path.mean[rows]),
            errors=_by_name(path.names, path.error[rows]),
        )

    def followed_by(self, later: "SignalWeights") -> "SignalWeights":
        """Return the entries from before `later` begins, and then those of `later`."""
        if not later.times:
            return self
        kept, added = int(np.searchsorted(self.times, later.times[0])), len(later.times)

        def joined(ours: dict[str, list], theirs: dict[str, list]) -> dict[str, list]:
            return {
                name: ours.get(name, [None] * kept)[:kept] + theirs.get(name, [None] * added)
                for name in ours | theirs
            }

        return SignalWeights(
            times=self.times[:kept] + later.times,
            belief=self.belief[:kept] + later.belief,
            weights=joined(self.weights, later.weights),
            errors=joined(self.errors, later.errors),
        )

    @property
    def dates(self) -> pd.DatetimeIndex:
        return pd.to_datetime(self.times, unit="s", utc=True)

    def table(self) -> pd.DataFrame:
        """Return the columns `date`, `signal`, `weight` and `error`."""
        count = len(self.weights)
        table = pd.DataFrame(
            {
                "date": self.dates[np.tile(np.arange(len(self.times)), count)],
                "signal": np.repeat(np.array(list(self.weights), dtype=str), len(self.times)),
                "weight": np.array(list(self.weights.values()), dtype=float).ravel(),
                "error": np.array(list(self.errors.values()), dtype=float).ravel(),
            }
        )
        return table.dropna()


def _by_name(names: tuple[str, ...], values: np.ndarray) -> dict[str, list[float | None]]:
    return {
        name: [float(f"{value:.{_DIGITS}g}") if value else None for value in own.tolist()]
        for name, own in zip(names, values.T, strict=True)
    }
