"""Adding the reasons for each decision to a walk's ledgers."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from reinforge.data.candles import candle_number
from reinforge.data.pair import PairData
from reinforge.data.panel import LOOKBACK
from reinforge.models.model import TrainedModel
from reinforge.records.candles import EFFECT_COLUMNS, FEATURE_COLUMNS
from reinforge.records.ledger import Ledger
from reinforge.trading.inference import EXPECTED
from reinforge.trading.reasons import Parts, can_split, risk_and_cost
from reinforge.walkforward.pair_walk import PredictedWindow

Windows = Mapping[str, Sequence[PredictedWindow]]  # by pair


def forecasts_of(windows: Sequence[PredictedWindow], n_rows: int) -> dict[str, np.ndarray]:
    """Return the column `forecast` of a pair's decisions table."""
    forecast = np.full(n_rows, np.nan)
    for window in windows:
        forecast[window.rows] = window.predictions[EXPECTED]
    return {"forecast": forecast}


def with_reasons(
    ledgers: Mapping[str, Ledger], pairs: Sequence[PairData], windows: Windows
) -> dict[str, Ledger]:
    """Return `ledgers` with each forecast's largest parts, and a lone pair's risk and cost."""
    tables = {data.pair: _Table(ledgers[data.pair], data) for data in pairs if data.pair in ledgers}
    for model, group, start, stop in _stretches(pairs, windows):
        lead = LOOKBACK * model.agent.holds_a_book
        panel = model.panel(group, start - lead, stop)
        parts = Parts.of(model, panel, slice(lead, panel.n_rows))
        for index, pair in enumerate(panel.pairs):
            if pair in tables and parts:
                tables[pair].add_parts(start, parts, index)
            if pair in tables and not model.agent.holds_a_book:
                tables[pair].add(start, risk_and_cost(panel))
    return {pair: tables[pair].ledger() if pair in tables else own for pair, own in ledgers.items()}


def _stretches(
    pairs: Sequence[PairData], windows: Windows
) -> Iterator[tuple[TrainedModel, Sequence[PairData], int, int]]:
    """Yield each forecasting model, the pairs that it sees together, and its candles' numbers."""
    books: dict[int, tuple[TrainedModel, int, int]] = {}
    for data in pairs:
        origin = candle_number(data.frame["date"].iloc[0], data.rules)
        for rows, model, *_ in windows.get(data.pair, ()):
            start, stop = origin + rows.start, origin + rows.stop
            if model.agent.forecast:
                yield model, [data], start, stop
            elif can_split(model):
                _, first, last = books.get(id(model), (model, start, stop))
                books[id(model)] = model, min(first, start), max(last, stop)
    yield from ((model, pairs, start, stop) for model, start, stop in books.values())


class _Table:
    """New columns for a pair's candles, by the number of the candle that decided each."""

    def __init__(self, ledger: Ledger, data: PairData) -> None:
        self._ledger, self._count = ledger, len(ledger.candles)
        self._origin = candle_number(ledger.candles["date"].iloc[0], data.rules) - 1
        self._columns: dict[str, np.ndarray] = {}
        self._codes: dict[str, int] = {}  # of the features' names

    def add(self, start: int, columns: Mapping[str, np.ndarray]) -> None:
        for name, values in columns.items():
            missing = np.nan if values.dtype.kind == "f" else -1
            if name not in self._columns:
                self._columns[name] = np.full(self._count, missing, values.dtype)
            rows = np.arange(len(values)) + start - self._origin
            is_within = (rows >= 0) & (rows < self._count)
            self._columns[name][rows[is_within]] = values[is_within]

    def add_parts(self, start: int, parts: Parts, pair: int) -> None:
        codes = [self._codes.setdefault(name, len(self._codes)) for name in parts.names]
        features = np.array([*codes, -1], np.int16)[parts.which[:, pair]]
        self.add(start, dict(zip(FEATURE_COLUMNS, features.T, strict=True)))
        self.add(start, dict(zip(EFFECT_COLUMNS, parts.effects[:, pair].T, strict=True)))

    def ledger(self) -> Ledger:
        named = {
            name: pd.Categorical.from_codes(self._columns[name], list(self._codes))
            for name in FEATURE_COLUMNS
            if name in self._columns
        }
        return self._ledger._replace(candles=self._ledger.candles.assign(**self._columns | named))
