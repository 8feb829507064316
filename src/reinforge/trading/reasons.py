"""What a run records of why each decision was made: the largest parts of its forecast."""

from typing import Any, NamedTuple

import numpy as np

from reinforge.data.pair import PairData
from reinforge.data.panel import Panel
from reinforge.models.model import TrainedModel
from reinforge.portfolio.costs import Costs
from reinforge.records.candles import EFFECT_COLUMNS, FEATURE_COLUMNS

_KEPT = len(EFFECT_COLUMNS)
_BLOCK_VALUES = 2**22  # that are split at a time


class Parts(NamedTuple):
    """The largest parts of some forecasts, the largest first. Arrays are (rows, pairs, kept)."""

    names: tuple[str, ...]
    which: np.ndarray  # indices into `names`; -1 where a forecast has fewer parts
    effects: np.ndarray  # expected returns a candle

    @classmethod
    def of(cls, model: TrainedModel, panel: Panel, rows: slice) -> "Parts | None":
        """Return None if the model cannot split its forecast."""
        if not can_split(model):
            return None
        step = max(_BLOCK_VALUES // panel.features[0].size, 1)
        blocks = []
        for first in range(rows.start, rows.stop, step):
            names, split = _split(model, panel, slice(first, min(first + step, rows.stop)))
            blocks.append(_largest(split))
        which, effects = map(np.concatenate, zip(*blocks, strict=True))
        return cls(tuple(names), which, effects)

    def at(self, row: int, pair: int) -> dict[str, Any]:
        """Return the ledger's columns for one decision."""
        names = [self.names[each] if each >= 0 else None for each in self.which[row, pair]]
        values = [*names, *self.effects[row, pair].tolist()]
        return dict(zip([*FEATURE_COLUMNS, *EFFECT_COLUMNS], values, strict=True))


def can_split(model: TrainedModel) -> bool:
    agent = model.agent
    return hasattr(agent.policy, "explain") or bool(agent.forecast and agent.forecast.online)


def risk_and_cost(panel: Panel) -> dict[str, np.ndarray]:
    """Return a lone pair's volatility a candle and the cost of a whole fill, (rows,) each."""
    candles = panel.candles[:, 0]
    return {"risk": candles["volatility"], "cost": Costs.of_pair(panel.rules[0], candles).ratio(1)}


def last_reasons(model: TrainedModel, data: PairData) -> dict[str, Any]:
    """Return the ledger's columns for a lone pair's decision on its last candle."""
    if model.agent.forecast is None:
        return {}
    last = round(data.closes[-1] / 60 / data.rules.candle_minutes) - 1
    panel = model.panel([data], last, last + 1)
    parts = Parts.of(model, panel, slice(0, 1))
    columns = {name: own[0] for name, own in risk_and_cost(panel).items()}
    return columns | (parts.at(0, 0) if parts else {})


def _split(model: TrainedModel, panel: Panel, rows: slice) -> tuple[tuple[str, ...], np.ndarray]:
    agent: Any = model.agent
    if agent.forecast:
        return (*panel.feature_names, "drift"), agent.forecast.online.explain(panel, rows)
    return agent.policy.explain(panel, rows)


def _largest(split: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep the largest of (rows, pairs, parts) along the last axis."""
    used = np.flatnonzero(split.any(axis=(0, 1)))
    which = np.full((*split.shape[:2], _KEPT), -1, np.int16)
    effects = np.zeros(which.shape, np.float32)
    own = split[..., used]
    order = np.argsort(-np.abs(own), axis=2)[..., :_KEPT]
    effects[..., : len(used)] = np.take_along_axis(own, order, axis=2)
    which[..., : len(used)] = used[order]
    return np.where(effects == 0, -1, which), effects
