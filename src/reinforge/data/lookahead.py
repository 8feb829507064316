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


class PairFindings(NamedTuple):
    """One pair's findings, as plain data. The first four are names of columns."""

    leaks: Sequence[str] = ()
    random: Sequence[str] = ()
    leaking: Sequence[str] = ()  # by `foresight`
    doubtful: Sequence[str] = ()
    errors: Sequence[Sequence[str]] = ()  # the type and message of each
    warnings: Sequence[str] = ()

    def with_error(self, error: Exception) -> "PairFindings":
        return self._replace(errors=[*self.errors, (type(error).__name__, str(error))])


def compare_cuts(
    whole: pd.DataFrame, closes: np.ndarray, compute: Compute, first: int, pair_index: int
) -> PairFindings:
    """Compare `whole` with what `compute` makes of fewer candles.

    Its rows before `first` are not traded, so a computation need not work on so few. Each
    `pair_index` has other cuts.
    """
    tolerance, reference, found = _tolerance(whole), None, PairFindings()
    leaks, random = set[str](), set[str]()
    for cut in choose_cuts(whole, closes, first, pair_index):
        try:
            known = compute(cut)
            changed = _differing(known, whole, cut.last, tolerance) - leaks - random
            if changed:
                # `whole` may have been made from other candles than these computations.
                reference = compute(Cut(whole.index[-1])) if reference is None else reference
                random |= _differing(compute(cut), known, cut.last, tolerance)
                leaks |= changed & _differing(known, reference, cut.last, tolerance) - random
        except Exception as error:  # the check must not cost a run its result
            found = found.with_error(error)
    return found._replace(
        leaks=[name for name in whole if name in leaks],
        random=[name for name in whole if name in random],
    )


def screen(found: PairFindings, candles: pd.DataFrame, table: pd.DataFrame) -> PairFindings:
    """Add what no cut can show: a leak in finished columns, or in data from elsewhere."""
    columns = pd.Index([name for name in table if name not in RAW_PRICES])
    grades = foresight(candles, table[columns].to_numpy(dtype=np.float64))
    return found._replace(
        leaking=columns[grades == LEAKING].tolist(), doubtful=columns[grades == DOUBTFUL].tolist()
    )


class LookaheadCheck:
    """Gathers the findings of one pair after another, and warns of each once."""

    def __init__(self) -> None:
        self.findings = Findings()
        self.n_pairs = 0  # that its user has compared
        self._reported: dict[str, set[str]] = defaultdict(set)  # by the kind of finding

    def add(self, pair: str, found: PairFindings) -> None:
        for kind, message in found.errors:
            if kind not in self._reported["error"]:
                self._reported["error"].add(kind)
                self._bar(
                    f"The features could not be checked: on fewer candles of {pair}, your code "
                    f"raises {kind}: {message.rstrip('.')}. Make it work on them: a bot has fewer "
                    "too."
                )
        if names := self._new(pair, found.leaks, "leak"):
            logger.warning("These features see the future: %s. %s", listed(names), _CURE)
            self.findings = self.findings._replace(leaks=[*self.findings.leaks, *names])
        if names := self._new(pair, found.random, "random"):
            self._bar(
                f"These features are random, so they cannot be checked and a bot would get other "
                f"values: {listed(names)}. Seed them by the date."
            )
        if names := self._new(pair, found.leaking, "leaking"):
            self._bar(
                f"These features tell more of the next candles than a real one could: "
                f"{listed(names)}. Look for a negative shift or a centred window, and for data "
                "that was not yet known at the candle's close."
            )
        if names := self._new(pair, found.doubtful, "doubtful"):
            caution = (
                f"These features foretell the next candles far better than real ones do: "
                f"{listed(names)}. Make sure that their data was known at the candle's close."
            )
            logger.warning(caution)
            self.findings = self.findings._replace(cautions=[*self.findings.cautions, caution])
        for warning in found.warnings:
            logger.warning(warning)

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
        (column.to_numpy(dtype=np.float64, na_value=np.nan) for _, column in each.items())
        for each in (table[names].reindex(theirs.index), theirs)
    )
    return {
        name
        for name, own, other in zip(names, ours, true, strict=True)
        if not np.array_equal(own.view(np.int64), other.view(np.int64))  # which is quick
        and not np.allclose(own, other, ROUNDING, tolerance[name], equal_nan=True)
    }
