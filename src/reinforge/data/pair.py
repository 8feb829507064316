"""One pair's candles, features and rules."""

import mmap
import tempfile
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from reinforge.data.candles import PRICES, read_candles, timestamps
from reinforge.data.features import feature_columns
from reinforge.data.frame_files import LARGE_BYTES
from reinforge.sim.market import Rules


@dataclass(frozen=True, eq=False)
class PairData:
    pair: str
    frame: pd.DataFrame  # date, prices and unscaled features, oldest first and without gaps
    candles: np.ndarray  # (rows,) of CANDLE
    rules: Rules
    first_traded_row: int = 0  # the backtester keeps earlier ones for indicators and training
    funding_dates: pd.Series | None = None  # when funding is known; None where there is none
    stake: float = 0.0  # a whole position's margin, in the stake currency; 0 if it is unknown
    signals: np.ndarray | None = None  # the strategy's own, for execution: see `data.signals`

    @cached_property
    def closes(self) -> np.ndarray:
        """The timestamp at which each candle closes."""
        return timestamps(self.frame["date"]) + 60 * self.rules.candle_minutes

    def rows_between(self, start: float, stop: float) -> slice:
        """Return the rows from one timestamp up to another, which is left out."""
        seconds = 60 * self.rules.candle_minutes
        first, last = self.closes.searchsorted([start + seconds, stop + seconds])
        return slice(int(first), int(last))

    def take(self, rows: slice) -> "PairData":
        return replace(
            self._with_rows(self.frame.iloc[rows], self.candles[rows], rows), first_traded_row=0
        )

    def with_frame(self, frame: pd.DataFrame) -> "PairData":
        """Return the data for a user's edited copy of the frame, or of some of its rows."""
        rows = self.frame["date"].searchsorted(frame["date"]).clip(max=len(self.candles) - 1)
        candles, own = self.candles[rows], self.frame[PRICES].to_numpy()[rows]
        is_edited = (frame[PRICES].to_numpy() != own).any(axis=1)
        edited = read_candles(frame[is_edited], 0.0, self.pair)
        for name in PRICES:
            candles[name][is_edited] = edited[name]
        return self._with_rows(frame, candles, rows)

    def _with_rows(
        self, frame: pd.DataFrame, candles: np.ndarray, rows: slice | np.ndarray
    ) -> "PairData":
        signals = None if self.signals is None else self.signals[rows]
        return replace(self, frame=frame, candles=candles, signals=signals)

    def paged_out(self) -> "PairData":
        """Return it with large features in a temporary file, which is read as it is needed."""
        names = [
            name for name in feature_columns(self.frame) if self.frame[name].dtype == "float64"
        ]
        if 8 * len(names) * len(self.frame) < LARGE_BYTES or _is_mapped(self.frame[names[0]]):
            return self
        with tempfile.TemporaryFile() as file:
            # Written, and only then mapped, so that a full disk is an error and not a crash.
            for name in names:
                file.write(self.frame[name].to_numpy().tobytes())
            file.flush()
            values = np.memmap(file, np.float64, "r", shape=(len(names), len(self.frame)))
        mapped = pd.DataFrame(values.T, self.frame.index, names, copy=False)
        frame = pd.concat([self.frame.drop(columns=names).copy(), mapped], axis=1)
        return replace(self, frame=frame[self.frame.columns])


def _is_mapped(column: pd.Series) -> bool:
    owner: object = column.to_numpy()
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return isinstance(owner, mmap.mmap)
