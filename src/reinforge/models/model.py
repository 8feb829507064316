"""A trained model: an agent, with the scaling that it was trained on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from reinforge.data.candles import candle_number
from reinforge.data.features import columns_for, feature_values, raw_columns, usable_rows
from reinforge.data.halts import (
    forbid_entries,
    halt,
    is_halted,
    market_returns,
    overdue,
    undecided_limit,
)
from reinforge.data.pair import PairData
from reinforge.data.panel import LOOKBACK, Panel
from reinforge.data.scaling import Scaler, scale_rows
from reinforge.errors import DataError
from reinforge.execution.schedule import SliceSchedule
from reinforge.forecast import SignalPath
from reinforge.models.fingerprint import digest
from reinforge.policy.agent import Agent
from reinforge.settings.root import Settings
from reinforge.sim.market import LEAST_VOLATILITY, Market, Rules

POOLED = "pooled"  # stands in for the pair in the name of a model that all pairs share
VOLATILITY_CANDLES = 256  # for a pair that a pooled model was not trained on


def model_name(pair: str, settings: Settings) -> str:
    """Return the name under which the model that trades `pair` is stored."""
    return POOLED if settings.rl.pooled else pair


@dataclass(frozen=True, eq=False)
class TrainedModel:
    """One object, so that a prediction never mixes one training's agent with another's scaling."""

    agent: Agent
    scaler: Scaler
    features: list[str]  # the scaler's input
    volatilities: Mapping[str, float]  # of each pair's training rows
    rules: Mapping[str, Rules] = field(default_factory=dict)  # that each pair trained under
    recipe: Mapping[str, str] = field(default_factory=dict)
    fingerprint: str = ""  # of the recipe and the candles, in a walk forward
    train_end: int = 0  # a timestamp
    trained_live: bool = False
    first_state: Mapping[str, np.ndarray] | None = None  # as it began to trade, if it has learned

    @property
    def stands_aside(self) -> bool:
        """Whether it opens no trade: `require_edge` forbids it, or its forecast found nothing."""
        return self.agent.stands_aside or bool(self.agent.forecast and self.agent.forecast.is_empty)

    def market(
        self,
        data: PairData,
        start: int,
        stop: int,
        first_row: int,
        last_rows: pd.DataFrame | None = None,
    ) -> Market:
        """Return the pair's rows from `start` up to `stop`, as the agent is to be shown them.

        Rows before the first candle repeat it. `first_row` counts from `start`. `last_rows`, if
        given, replace as many at the end.
        """
        return self.agent.observed(self._scaled(data, start, stop, first_row, last_rows))

    def schedule(self, data: PairData, rows: slice) -> SliceSchedule:
        """Return its pace for the orders on these rows."""
        lookback = self.agent.layout.lookback
        market = self.market(data, rows.start - lookback, rows.stop, lookback)
        return SliceSchedule(self.agent, market, rows.start)

    def panel(
        self, pairs: Sequence[PairData], start: int | None = None, stop: int | None = None
    ) -> Panel:
        """Return the pairs' scaled rows from the candle number `start` up to `stop`."""
        markets = []
        for data in pairs:
            origin, n_rows = _origin(data), len(data.frame)
            # A pair without rows in the period gives one outside it, and so is not listed.
            first = 0 if start is None else min(max(start - origin, 0), n_rows - 1)
            last = n_rows if stop is None else min(max(stop - origin, first + 1), n_rows)
            market = self._scaled(replace(data, first_traded_row=0), first, last, 0)
            forbid_entries(market.candles, slice(max(data.first_traded_row - first, 0)))
            markets.append(market)
        return Panel.of(markets, start, stop)

    @property
    def updated(self) -> int | None:
        """The candle number before which it has learned everything, or None if it is frozen."""
        return self.agent.adaptive.updated

    def partial_fit(self, pairs: Sequence[PairData]) -> "TrainedModel":
        """Learn from the pairs' rows since `updated`: see `policy.protocol.Adaptive`."""
        pairs = [data for data in pairs if len(data.frame)]
        stop = max((_origin(data) + len(data.frame) for data in pairs), default=0)
        if self.updated is None or stop <= self.updated:
            return self
        panel = self.panel(pairs, self.updated - LOOKBACK, stop)
        return self._adapted(lambda part: part.partial_fit(panel))

    def latest(self, since: int | None = None) -> "TrainedModel":
        return self._adapted(lambda part: part.latest(since))

    def continued_from(self, earlier: "TrainedModel") -> "TrainedModel":
        before = earlier.agent.adaptive
        if type(before) is not type(self.agent.adaptive) or before.updated is None:
            return self
        return self._adapted(lambda part: part.continued_from(before))

    @cached_property
    def signal_path(self) -> SignalPath | None:  # every pair's every prediction reads it
        return self.agent.adaptive.signal_path()

    def state(self) -> dict[str, np.ndarray]:
        """Return what it has learned, for `with_state`."""
        return self.agent.adaptive.to_arrays()

    @cached_property
    def state_digest(self) -> str:  # every pair's predictions are stored under it
        return digest(self.updated and self.state())

    def with_state(self, state: Mapping[str, np.ndarray]) -> "TrainedModel":
        return self._adapted(lambda part: part.from_arrays(state))

    def _adapted(self, change: Callable[[Any], Any]) -> "TrainedModel":
        return self if self.updated is None else replace(self, agent=self.agent.adapted(change))

    def _scaled(
        self,
        data: PairData,
        start: int,
        stop: int,
        first_row: int,
        last_rows: pd.DataFrame | None = None,
    ) -> Market:
        columns = self._columns(data)
        rows = np.arange(start, stop).clip(0)
        frame = data.frame.iloc[rows if start < 0 else slice(start, stop)]
        if last_rows is not None:
            frame = pd.concat([frame.iloc[: len(frame) - len(last_rows)], last_rows])
        values, candles = feature_values(frame, columns), data.candles.take(rows)
        complete = usable_rows(values) & candles["usable"]
        candles["usable"] = complete & (rows >= data.first_traded_row)
        if last_rows is not None or not complete.all() or is_halted(candles).any():
            halt(candles, self.halted(data, slice(rows[0], stop))[rows - rows[0]])
        candles["volatility"] = self.volatilities.get(data.pair) or _recent_volatility(data, rows)
        return Market(
            candles,
            scale_rows(self.scaler, values, complete),
            data.rules,
            first_row,
            columns=raw_columns(frame) if self.agent.for_user_env else {},
            feature_names=self.scaler.names,
            origin=candle_number(frame["date"].iloc[-1], data.rules) - (len(rows) - 1),
            pair=data.pair,
        )

    def halted(self, data: PairData, rows: slice) -> np.ndarray:
        """Return at the close of which of `rows` the pair may hold no trade: see `data.halts`."""
        halted = is_halted(data.candles[rows])
        first = max(rows.start - undecided_limit(data.rules), 0)
        values = feature_values(data.frame.iloc[first : rows.stop], self._columns(data))
        return halted | overdue(usable_rows(values), data.rules)[rows.start - first :]

    def _columns(self, data: PairData) -> list[str]:
        """Return the names of its features in the pair's frame, or raise if it cannot trade it."""
        minutes = data.rules.candle_minutes
        if (own := next(iter(self.rules.values()), data.rules).candle_minutes) != minutes:
            raise DataError(
                f"The model was trained on candles of {own:g} minutes, and {data.pair}'s are of "
                f"{minutes:g}. Give it its own timeframe, or train a model on this one."
            )
        columns = columns_for(data.pair, self.features)
        if missing := sorted(set(columns) - set(data.frame.columns.tolist())):
            raise DataError(
                f"The model was trained on features that {data.pair} does not have: {missing}. "
                "Restore them, or use a new freqai.identifier."
            )
        return columns


def _origin(data: PairData) -> int:
    return candle_number(data.frame["date"].iloc[0], data.rules)


def _recent_volatility(data: PairData, rows: np.ndarray) -> np.ndarray:
    """It looks back a fixed number of candles, so that a backtest and a bot find the same."""
    first = max(rows[0] - VOLATILITY_CANDLES, 0)
    returns = pd.Series(np.log1p(market_returns(data.candles[first : rows[-1] + 1])))
    deviations = returns.rolling(VOLATILITY_CANDLES, min_periods=2).std().fillna(1.0)
    return deviations.to_numpy().clip(min=LEAST_VOLATILITY)[rows - first]
