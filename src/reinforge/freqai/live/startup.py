"""What a bot makes sure of before it trades."""

import logging
import time
from contextlib import suppress
from typing import Any

import numpy as np
from freqtrade.exceptions import ConfigurationError
from freqtrade.exchange import timeframe_to_seconds
from freqtrade.strategy import IStrategy

from reinforge.config import load_settings
from reinforge.data.features import describe_gaps, feature_columns, feature_values, usable_rows
from reinforge.data.impact import IMPACT_CANDLES
from reinforge.data.pair import PairData
from reinforge.data.panel import LOOKBACK, update_period
from reinforge.errors import DataError, SettingsError
from reinforge.freqai.errors import PairError
from reinforge.freqai.strategy.trades import reopen_unbooked_exits
from reinforge.freqai.subclass.adapter import Adapter
from reinforge.learners.job import Job
from reinforge.learners.registry import learner_for
from reinforge.models.model import VOLATILITY_CANDLES, model_name
from reinforge.models.store import newest_model, stored_names
from reinforge.policy.actor import MEMORY_PERIOD
from reinforge.settings.rl import PLANNER
from reinforge.settings.root import Settings
from reinforge.sim.market import CANDLE, Market, make_rules
from reinforge.trading.inference import check_compatible
from reinforge.training.fit import fit

logger = logging.getLogger(__name__)


def prepare_to_trade(adapter: Adapter) -> int:
    """Check the stored models, and have the exchange send enough candles. Return how many."""
    settings, strategy = adapter.settings, adapter.strategy
    if settings.rl.freeze_model and not stored_names(adapter.root):
        raise SettingsError(
            f"freqai.rl_config.freeze_model is on, and {adapter.root.name} has no model. "
            "Give it one with `reinforge promote`, or turn the setting off."
        )
    earlier_rows = _earlier_rows(settings)
    for name in {model_name(pair, settings) for pair in strategy.dp.current_whitelist()}:
        if model := newest_model(adapter.root, name, time.time()):
            earlier_rows = max(
                earlier_rows, model.agent.layout.lookback + model.agent.remembered_rows
            )
            if settings.rl.freeze_model:
                has_env = bool(adapter.trainer.user_code.env)
                check_compatible(model.agent, settings.rl.sized, has_env, settings.rl.executes)
    if not settings.rl.portfolio:  # each of its decisions cancels what still rests
        _warn_of_resting_orders(strategy)
    reopen_unbooked_exits()
    at_least = VOLATILITY_CANDLES * settings.rl.pooled
    if settings.rl.impact:
        at_least = max(at_least, IMPACT_CANDLES + earlier_rows + 1)
    count = _request_history(strategy, max(earlier_rows, settings.rl.order_candles), at_least)
    if settings.rl.has_forecast:  # its updates then need no download, and no second run of features
        period = update_period(timeframe_to_seconds(strategy.config["timeframe"]) / 60)
        with suppress(SettingsError):
            _request_history(strategy, LOOKBACK + period + 1, count)
    return count


def check_history(data: PairData, settings: Settings, strategy: IStrategy, requested: int) -> None:
    """Refuse features that need more candles than the bot is sent, unless the pair is that new."""
    columns = feature_columns(data.frame)
    usable = usable_rows(feature_values(data.frame, columns))
    first_complete = int(usable.argmax()) if usable.any() else len(usable)
    if len(usable) < requested or first_complete + _earlier_rows(settings) < len(usable):
        return
    needed = f"at least {first_complete}" if usable.any() else f"more than {len(usable)}"
    raise PairError(
        f"{data.pair}'s features are complete on only {int(usable.sum())} of the {len(usable)} "
        f"candles that the bot has, and the agent reads the last {_earlier_rows(settings) + 1}. "
        f"{describe_gaps(data.frame, columns)} Set startup_candle_count to {needed}, from "
        f"{strategy.startup_candle_count}."
    )


def check_young_pair(data: PairData, settings: Settings) -> None:
    """Have a newly listed pair wait until all the rows that the agent reads have their features."""
    columns, rows = feature_columns(data.frame), data.frame.iloc[-_earlier_rows(settings) - 1 :]
    if not usable_rows(feature_values(rows, columns)).all():
        gaps = describe_gaps(rows, columns)
        raise DataError(f"The exchange has too few candles for the features so far. {gaps}")


def warm_up(settings: Settings) -> None:
    """Compile the kernels now, since compilation holds up every other thread."""
    # A feature that tells the next return, so that a forecast comes to trade.
    signal = np.random.default_rng(0).standard_normal((10 * 24, 1), np.float32)
    candles = np.zeros(len(signal), dtype=CANDLE)
    prices = np.cumprod(np.r_[1.0, 1.0, 1 + signal[:-1, 0] / 100])
    candles["open"], candles["close"] = prices[:-1], prices[1:]
    candles["high"], candles["low"] = 2 * candles["open"], candles["open"] / 2
    candles["volatility"], candles["usable"] = 0.01, True
    kinds: list[dict[str, Any]] = [{"reward": "pnl", "train_cycles": 1}]
    if settings.rl.has_forecast:
        kinds.append({"model_type": PLANNER, "portfolio": bool(settings.rl.portfolio)})
    for rl in kinds:
        rules = make_rules(fee=0, candle_minutes=60, sized=bool(rl.get("portfolio")))
        markets = (Market(candles, signal, rules, feature_names=("%-signal",)),)
        fit(Job(load_settings({"rl_config": rl}), markets, markets, seed=0))


def _earlier_rows(settings: Settings) -> int:
    """Return how many rows before the latest one bear on an action."""
    if settings.rl.portfolio:
        return LOOKBACK
    return settings.lookback + MEMORY_PERIOD * learner_for(settings).capabilities.is_recurrent


def _request_history(strategy: IStrategy, earlier_rows: int, at_least: int) -> int:
    """freqtrade asks only for `startup_candle_count`, which completes just the last row."""
    config, exchange = strategy.config, strategy.dp._exchange
    periods = config["freqai"]["feature_parameters"].get("indicator_periods_candles", ())
    count = max(max([strategy.startup_candle_count, *periods]) + earlier_rows + 1, at_least)
    if exchange:
        try:
            exchange._set_startup_candle_count(
                {"startup_candle_count": count, "timeframe": config["timeframe"]}
            )
        except ConfigurationError as error:
            raise SettingsError(
                f"The agent reads {earlier_rows} candles before the latest, so a bot needs "
                f"{count}. {error} Lower startup_candle_count, conv_width or frame_stacking."
            ) from error
    return count


def _warn_of_resting_orders(strategy: IStrategy) -> None:
    timeouts = strategy.config.get("unfilledtimeout", {})
    for side in ("entry", "exit"):
        if strategy.order_types.get(side) == "limit" and not timeouts.get(side):
            logger.warning(
                "The %s orders are limit orders without a timeout, so one can rest for ever, and "
                'the agent does not see it. Set unfilledtimeout.%s, or order_types.%s to "market".',
                *[side] * 3,
            )
