"""The check for look-ahead: a value must not change when the candles after it do."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from reinforge.data.candles import RAW_PRICES
from reinforge.data.cuts import Cut, choose_cuts
from reinforge.data.features import listed, without_own_name
from reinforge.data.foresight import DOUBTFUL, LEAKING, foresight

logger = logging.getLogger(__name__)

ROUNDING = 1e-6  # of a feature's size
_CURE = (
    "Their values change with later candles, so the result means nothing. Look for a negative "
    "shift, a centred window, a backfill, or a statistic of the whole column."
)


# Returns a table by date. A column is a feature, or else a signal, named as in "enter_long 1".
Compute = Callable[[Cut], pd.DataFrame]


class Findings(NamedTuple):
    """The fields of a RunInfo."""

    features: list[str] = []
    leaks: list[str] = []
    unchecked: str = ""
    given_features: bool = False
    cautions: list[str] = []


class LookaheadCheck:
    """Checks one pair after another, and warns of each finding once."""

    def __init__(self) -> None:
        self.findings = Findings()
        self._n_pairs = 0
        self._reported: dict[str, set[str]] = defaultdict(set)  # by the kind of finding

    def check(
        self, pair: str, whole: pd.DataFrame, closes: np.ndarray, compute: Compute, first: int = 0
    ) -> list[str]:
        """Compare `whole` with what `compute` makes of fewer candles. Return the unsound columns.

        Its rows before `first` are not traded, so a computation need not work on so few.
        """
        self._n_pairs += 1
        tolerance, reference = _tolerance(whole), None
        leaks, random = set[str](), set[str]()
        for cut in choose_cuts(whole, closes, first, self._n_pairs - 1):
            try:
                known = compute(cut)
                changed = _differing(known, whole, cut.last, tolerance) - leaks - random
                if changed:
                    # `whole` may have been made from other candles than these computations.
                    reference = compute(Cut(whole.index[-1])) if reference is None else reference
                    random |= _differing(compute(cut), known, cut.last, tolerance)
                    leaks |= changed & _differing(known, reference, cut.last, tolerance) - random
            except Exception as error:  # the check must not cost a run its result
                self.give_up(pair, error)

        if names := self._new(pair, [name for name in whole if name in leaks], "leak"):
            logger.warning("These features see the future: %s. %s", listed(names), _CURE)
            self.findings = self.findings._replace(leaks=[*self.findings.leaks, *names])
        if names := self._new(pair, [name for name in whole if name in random], "random"):
            self._bar(
                f"These features are random, so they cannot be checked and a bot would get other "
                f"values: {listed(names)}. Seed them by the date."
            )
        return [*leaks, *random]

    def screen(self, pair: str, candles: pd.DataFrame, table: pd.DataFrame) -> None:
        """Look for what no cut can show: a leak in finished columns, or in data from elsewhere."""
        columns = [name for name in table if name not in RAW_PRICES]
        grades = foresight(candles, table[columns].to_numpy(dtype=np.float64))
        graded = pd.Index(columns)
        if names := self._new(pair, graded[grades == LEAKING].tolist(), "leaking"):
            self._bar(
                f"These features tell more of the next candles than a real one could: "
                f"{listed(names)}. Look for a negative shift or a centred window, and for data "
                "that was not yet known at the candle's close."
            )
        if names := self._new(pair, graded[grades == DOUBTFUL].tolist(), "doubtful"):
            caution = (
                f"These features foretell the next candles far better than real ones do: "
                f"{listed(names)}. Make sure that their data was known at the candle's close."
            )
            logger.warning(caution)
            self.findings = self.findings._replace(cautions=[*self.findings.cautions, caution])

    def give_up(self, pair: str, error: Exception) -> None:
        if (kind := type(error).__name__) not in self._reported["error"]:
            self._reported["error"].add(kind)
            self._bar(
                f"The features could not be checked: on fewer candles of {pair}, your code raises "
                f"{kind}: {str(error).rstrip('.')}. Make it work on them: a bot has fewer too."
            )

    def _bar(self, reason: str) -> None:
        logger.warning(reason)
        unchecked = f"{self.findings.unchecked} {reason}".strip()
        self.findings = self.findings._replace(unchecked=unchecked)

    def _new(self, pair: str, columns: Sequence[str], kind: str) -> list[str]:
        """Return the names of those that are not yet known as a leak, or as of this `kind`."""
        names, known = [], self._reported["leak"]
        for column in columns:
            name = column if "%" in column else f"the signal {column.split()[0]}"
            spellings = {name, without_own_name(name, pair)}
            if spellings.isdisjoint(known | self._reported[kind]):
                self._reported[kind] |= spellings
                names.append(name)
        return names


def finite_sample(frame: pd.DataFrame) -> pd.DataFrame:
    """Return at most 2,000 evenly spaced rows, with NaN in place of infinities."""
    sample = frame.iloc[:: len(frame) // 2000 * 2 + 1].astype(np.float64)
    return sample.where(np.isfinite(sample))


def _tolerance(whole: pd.DataFrame) -> pd.Series:
    return ROUNDING * finite_sample(whole).abs().quantile(0.9).fillna(0.0)


def _differing(
    table: pd.DataFrame, reference: pd.DataFrame, last: pd.Timestamp, tolerance: pd.Series
) -> set[str]:
    """Return the columns that differ up to `last`. A row that `table` lacks at its end is empty."""
    names: Collection[str] = tolerance.index.intersection(table.columns).intersection(
        reference.columns
    )
    theirs = reference.loc[table.index.min() if len(table) else None : last, names]
    ours, true = (
        each.to_numpy(dtype=np.float64, na_value=np.nan)
        for each in (table[names].reindex(theirs.index), theirs)
    )
    return {
        name
        for name, own, other in zip(names, ours.T, true.T, strict=True)
        if not np.array_equal(own, other, equal_nan=True)
        and not np.allclose(own, other, ROUNDING, tolerance[name], equal_nan=True)
    }
