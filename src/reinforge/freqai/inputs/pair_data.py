"""From a strategy's frames to the core's PairData: prices, funding, rules and conditions."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from freqtrade.strategy import IStrategy

from reinforge.data.candles import infer_ticks, read_candles
from reinforge.data.features import feature_columns, feature_values, usable_rows
from reinforge.data.halts import halt, is_halted
from reinforge.data.impact import with_impact
from reinforge.data.pair import PairData
from reinforge.data.signals import signal_bits
from reinforge.errors import DataError
from reinforge.freqai.inputs.frames import add_targets, label_of, with_predictions
from reinforge.freqai.inputs.funding import Funding
from reinforge.freqai.inputs.parameters import at_defaults
from reinforge.freqai.inputs.rules import cooldowns, exchange_tick, full_stake, rules_for
from reinforge.freqai.inputs.signals import (
    SIZED_ACTIONS,
    ActionColumns,
    SignalTable,
    has_own_signals,
    indicators_given,
    made_up_insights,
    signals_of,
)
from reinforge.settings.root import Settings
from reinforge.sim.actions import N_ACTIONS
from reinforge.trading.inference import CONFIDENCE

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class StrategyData:
    """A pair's data, and how the strategy's indicators follow the agent's action."""

    data: PairData
    columns: ActionColumns
    # Its signals depend on earlier actions or on the rl_* columns, so no SignalTable holds.
    reads_earlier_actions: bool = False


def read_pair(
    strategy: IStrategy,
    settings: Settings,
    n_actions: int,
    pair: str,
    candles: pd.DataFrame,
    features_of: Callable[[pd.DataFrame], pd.DataFrame],
    live_since: pd.Timestamp | None = None,
) -> StrategyData:
    """Run the strategy on a pair's `candles`, for training.

    `features_of` adds the features to the frame that the strategy passes to `freqai.start`. A bot
    gives `live_since`, from when on the exchange is asked for funding.
    """
    frames: list[pd.DataFrame] = []

    def answer(passed: pd.DataFrame) -> pd.DataFrame:
        frames.append(features_of(passed))
        frames.append(while_waiting(strategy, frames[0], pair))
        return frames[1].copy()

    waiting = indicators_given(strategy, candles, pair, answer)
    if not frames:
        raise DataError(f"The strategy does not pass {pair} to self.freqai.start.")
    (frame, returned, *_), rules = frames, rules_for(strategy, pair, settings.rl)
    tick = exchange_tick(strategy, pair)
    ticks = tick if live_since else infer_ticks(frame, tick)
    prices = read_candles(frame, ticks, pair, strategy.startup_candle_count, bool(live_since))
    prices["cooldown"] = cooldowns(strategy, frame["date"])
    funding = Funding(strategy, pair, live_since)
    funding.add_to(prices, frame["date"])
    # The backtester drops a fixed number of rows, even from a pair that was listed late.
    first_traded = (
        0 if live_since else strategy.dp.get_required_startup(strategy.config["timeframe"])
    )
    stake = full_stake(strategy.config)
    data = PairData(pair, frame, prices, rules, first_traded, funding.dates, stake)
    data = with_impact(data, settings.rl)

    label = next(name for name in returned if "&" in name)
    actions: Sequence[float] = SIZED_ACTIONS if rules.sized else range(n_actions)
    if settings.rl.executes:
        signals = signal_bits(signals_of(strategy, waiting, pair), rules, first_traded)
        data = replace(data, signals=signals)
    if settings.rl.executes or not has_own_signals(strategy):
        return StrategyData(data, ActionColumns(label, actions, [returned[[]]] * len(actions)))

    columns, table, is_local = find_conditions(
        strategy, settings, pair, candles, returned, waiting, actions
    )
    # A portfolio's conditions restrict each decision instead, since they are no part of its model.
    if is_local and n_actions == N_ACTIONS and not settings.rl.portfolio:
        constraints = table.constraints(rules.can_short, rules.sized)
        halted = is_halted(data.candles)
        data.candles["blocked"], data.candles["forced"] = constraints
        halt(data.candles, halted)
    elif not is_local:
        _warn_of_unknown_conditions(strategy.get_strategy_name())
    if twin := at_defaults(strategy):
        trained = read_pair(twin, settings, n_actions, pair, candles, lambda _: frame, live_since)
        data = replace(data, candles=trained.data.candles)
    return StrategyData(data, columns, reads_earlier_actions=not is_local)


def find_conditions(
    strategy: IStrategy,
    settings: Settings,
    pair: str,
    candles: pd.DataFrame,
    returned: pd.DataFrame,
    waiting: pd.DataFrame,
    actions: Sequence[float],
) -> tuple[ActionColumns, SignalTable, bool]:
    """Return what the strategy makes of each action, and whether that table always holds.

    `waiting` are its indicators if `freqai.start` has `returned` those of an agent that waits.
    """
    label = next(name for name in returned if "&" in name)

    def given(action: Any, **more: np.ndarray) -> pd.DataFrame:
        return indicators_given(
            strategy, candles, pair, lambda _: returned.assign(**{label: action + 0.0}, **more)
        )

    # These are not known before the training, so a condition on them cannot be in the table.
    insights = made_up_insights(len(returned))
    sizes = insights[CONFIDENCE] ** 3 + 1e-6 if settings.rl.portfolio else 1.0

    def noisy(action: np.ndarray) -> pd.DataFrame:
        return given(action * sizes, **insights)

    columns = ActionColumns.find(label, actions, waiting, given)
    table = SignalTable.of(strategy, waiting, pair, columns)
    return columns, table, table.holds_for_any_order(strategy, pair, actions, noisy)


def while_waiting(strategy: IStrategy, frame: pd.DataFrame, pair: str) -> pd.DataFrame:
    """Return what `freqai.start` would for an agent that always waits."""
    label = label_of(add_targets(strategy, frame, pair))
    usable = usable_rows(feature_values(frame, feature_columns(frame)))
    frame = frame.drop(columns=label, errors="ignore")
    return with_predictions(frame, label, 0.0, usable.astype(np.int_), strategy.config)


@cache  # a bot reads its pairs again and again
def _warn_of_unknown_conditions(strategy: str) -> None:
    logger.warning(
        "%s's signals depend on the actions of earlier candles or on the rl_* columns, so training "
        "does not know about its conditions.",
        strategy,
    )
